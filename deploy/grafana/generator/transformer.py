"""The transformer dashboard: measured quantities, gas rates, and the result of each diagnostic method."""

from grafana_foundation_sdk.builders import common, dashboard, statetimeline, table, timeseries
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import GraphDrawStyle, StackingMode, TimelineValueAlignment, VisibilityMode

from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES, GASES, QUANTITY_TABLE, TRENDED_GASES, Quantity
from monitor.inference.diagnosis.selection import CLASSIC_METHODS
from monitor.inference.methods.pentagons import PENTAGON_1
from monitor.inference.methods.triangles import TRIANGLE_1

from . import components
from .components import Style, build_chart, build_colour_style, build_overrides
from .duval import build_duval_panel
from .fleet import build_event_table, build_state_table
from .queries import (
    ASSET_FILTER,
    FAULT_FILTER,
    INFLUXDB_DATASOURCE,
    LABORATORY_FILTER,
    LOOKBACK_FILTER,
    MONITOR_FILTER,
    SITE_FILTER,
    TRANSFORMER_FILTER,
    InfluxQlTarget,
    build_interval_query,
    build_latest_query,
    format_select,
)

_MAX_LABORATORY_SAMPLE_COUNT = 100
_MAX_ANNOTATION_COUNT = 500
_ANNOTATED_EVENTS = ("raised", "escalated", "cleared")
_MAXIMUM_DESCRIPTION = "The maximum reading in each interval."

_QUANTITIES_WITH_LIMITS = (*TRENDED_GASES, "composite")
_OIL_QUANTITIES = ("water", "oil_temperature")
# Each other row of the quantity table gets a chart of its own.
_QUANTITIES_IN_FIXED_LAYOUT = {*GASES, *_QUANTITIES_WITH_LIMITS, *_OIL_QUANTITIES}
_GRAFANA_UNIT_IDS = {"ppm": "ppm", "°C": "celsius", "%": "percent"}
_SUBSCRIPT_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")

_LIMIT_COLOURS = {"typical": components.GREY, "warning": "orange", "critical": "red"}
_LIMIT_LINE_STYLE: Style = {
    "custom.transform": "constant",  # extends the single value across the time range
    "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
    "custom.showPoints": "never",
}
_LABORATORY_STYLE: Style = {"custom.drawStyle": "points", "custom.pointSize": 9, **build_colour_style("purple")}


def _format_short_label(quantity: Quantity) -> str:
    """Return the chemical formula of a gas, such as "C₂H₄", or the label of any other quantity."""
    return quantity.name.upper().translate(_SUBSCRIPT_DIGITS) if quantity.is_gas else quantity.label


def _format_title(quantity: Quantity) -> str:
    return f"{quantity.label} {_format_short_label(quantity)}" if quantity.is_gas else quantity.label


def _get_unit_id(quantity: Quantity) -> str:
    return _GRAFANA_UNIT_IDS.get(quantity.unit, f"suffix: {quantity.unit}")


def _build_maximum_target(aliases: dict[str, str], measurement: str = "dga_gas") -> InfluxQlTarget:
    query = build_interval_query(format_select(aliases, "max"), measurement, f"{ASSET_FILTER} AND {MONITOR_FILTER}")
    return InfluxQlTarget("A", query)


def _build_gas_chart(gas: Quantity) -> timeseries.Panel:
    laboratory_select = format_select({gas.name: "Laboratory"})
    laboratory_query = (
        f'{laboratory_select} FROM "dga_gas" WHERE {ASSET_FILTER} AND {LABORATORY_FILTER} AND $timeFilter'
    )
    # Every report has a level. Selecting it returns the latest report even if the limits have since been removed.
    limit_select = format_select({f"{kind}_{gas.name}": kind.title() for kind in _LIMIT_COLOURS} | {"level": "level"})
    panel = build_chart(
        _format_title(gas),
        f"{_MAXIMUM_DESCRIPTION} The limits are the current ones: the gas is abnormal above the typical level; "
        "warning and critical are the site's configured limits, if any.",
        _get_unit_id(gas),
        _build_maximum_target({gas.name: "Monitor"}),
        InfluxQlTarget("B", laboratory_query),
        InfluxQlTarget("C", build_latest_query(limit_select, "dga_health", f"{ASSET_FILTER} AND {LOOKBACK_FILTER}")),
    )
    styles = {"Monitor": build_colour_style("blue"), "Laboratory": _LABORATORY_STYLE, "level": components.HIDDEN_STYLE}
    for kind, colour in _LIMIT_COLOURS.items():
        styles[kind.title()] = {**_LIMIT_LINE_STYLE, **build_colour_style(colour)}
    for series_name, style in styles.items():
        panel.override_by_name(series_name, build_overrides(style))
    return panel.span(6)


def _build_rate_chart(title: str, gas_names: tuple[str, ...]) -> timeseries.Panel:
    aliases = {f"rate_{name}": _format_short_label(QUANTITY_TABLE[name]) for name in gas_names}
    target = _build_maximum_target(aliases, "dga_diagnosis")
    return build_chart(title, "The maximum rate in each interval.", "suffix: ppm/day", target)


def _build_oil_chart() -> timeseries.Panel:
    water, temperature = (QUANTITY_TABLE[name] for name in _OIL_QUANTITIES)
    target = _build_maximum_target({water.name: water.label, temperature.name: temperature.label})
    panel = build_chart(
        f"{water.label} and {temperature.short_label}", _MAXIMUM_DESCRIPTION, _get_unit_id(water), target
    )
    temperature_style = {"unit": _get_unit_id(temperature), "custom.axisPlacement": "right"}
    return panel.override_by_name(temperature.label, build_overrides(temperature_style))


def _build_quantity_chart(quantity: Quantity) -> timeseries.Panel:
    target = _build_maximum_target({quantity.name: quantity.label})
    return build_chart(_format_title(quantity), _MAXIMUM_DESCRIPTION, _get_unit_id(quantity), target).span(24)


def _build_probability_chart() -> timeseries.Panel:
    select_clause = format_select({f"p_{fault.lower()}": fault for fault in FAULTS}, "mean")
    query = build_interval_query(select_clause, "dga_diagnosis", f"{ASSET_FILTER} AND {FAULT_FILTER}")
    description = "The probability of each fault type, given a fault. Shown only where the verdict is a fault."
    panel = build_chart("Fault probabilities", description, "percentunit", InfluxQlTarget("A", query))
    for fault in FAULTS:
        panel.override_by_name(fault, build_overrides(build_colour_style(components.FAULT_COLOURS[fault])))
    return (
        panel.draw_style(GraphDrawStyle.BARS)
        .stacking(common.StackingConfig().mode(StackingMode.NORMAL))
        .show_points(VisibilityMode.NEVER)
        .fill_opacity(90)
        .min(0)
        .max(1)
        .max_data_points(200)
        .no_value("No fault diagnosed in this time range")
        .span(24)
    )


def _format_method_label(method: str) -> str:
    return " ".join("IEC" if word == "iec" else word.title() for word in method.split("_"))


def _build_method_timeline() -> statetimeline.Panel:
    aliases = {"fault": "Verdict"} | {method: _format_method_label(method) for method in ("network", *CLASSIC_METHODS)}
    query = build_interval_query(format_select(aliases, "last"), "dga_diagnosis", ASSET_FILTER)
    return (
        statetimeline.Panel()
        .title("Method comparison")
        .description(
            "Each method's code for the last sample in each interval; blank where it gives none or does not apply. "
            "A method returns a fault code for any gas, so without a fault verdict only the Duval zones are stored."
        )
        .datasource(INFLUXDB_DATASOURCE)
        .with_target(InfluxQlTarget("A", query))
        .max_data_points(200)
        .mappings([components.build_value_map(components.FAULT_MAPPINGS)])
        .color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color(components.GREY))
        .merge_values(True)
        .show_value(VisibilityMode.AUTO)
        .align_value(TimelineValueAlignment.CENTER)
        .legend(common.VizLegendOptions().show_legend(False))
        .span(24)
        .height(13)
    )


def _build_laboratory_table() -> table.Panel:
    def build_target(ref_id: str, aliases: dict[str, str], measurement: str) -> InfluxQlTarget:
        condition = f"{ASSET_FILTER} AND {LABORATORY_FILTER}"
        query = build_latest_query(format_select(aliases), measurement, condition, _MAX_LABORATORY_SAMPLE_COUNT)
        return InfluxQlTarget(ref_id, query)

    labels = {name: _format_short_label(QUANTITY_TABLE[name]) for name in (*GASES, "water")}
    return components.build_table(
        "Laboratory samples",
        f"The latest {_MAX_LABORATORY_SAMPLE_COUNT} samples in ppm, regardless of the time range.",
        [build_target("A", labels, "dga_gas"), build_target("B", {"fault": "Verdict"}, "dga_diagnosis")],
        {"Time": components.TIME_STYLE, "Verdict": components.FAULT_STYLE} | {label: {} for label in labels.values()},
    )


def _build_annotation_query(name: str, alarm_kind: str, colour: str) -> dashboard.AnnotationQuery:
    # Grafana creates one annotation per row, from the columns named title, text and tags.
    select_clause = format_select({"event": "title", "message": "text", "severity": "tags"})
    event_filter = " OR ".join(f"\"event\" = '{event}'" for event in _ANNOTATED_EVENTS)
    condition = f'{ASSET_FILTER} AND "kind" = \'{alarm_kind}\' AND ({event_filter}) AND "test" = false AND $timeFilter'
    target = InfluxQlTarget("Anno", build_latest_query(select_clause, "dga_alarm", condition, _MAX_ANNOTATION_COUNT))
    builder = dashboard.AnnotationQuery().name(name).icon_color(colour).datasource(INFLUXDB_DATASOURCE).enable(True)
    builder.build().target = target  # type: ignore[assignment]  # the SDK types only Grafana's built-in annotations
    return builder


def build_transformer_dashboard() -> model.Dashboard:
    """Return the dashboard of the transformer that the `site` and `asset` variables select."""
    builder = (
        components.create_dashboard_builder(components.TRANSFORMER_DASHBOARD_UID, "DGA transformer", "90d")
        .refresh("5m")
        .with_variable(components.build_tag_variable("site", "Site"))
        .with_variable(components.build_tag_variable("asset", "Transformer", f"{SITE_FILTER} AND {TRANSFORMER_FILTER}"))
        .annotation(_build_annotation_query("Gas alarms", "gas", "red"))
        .annotation(_build_annotation_query("Monitor alarms", "monitor", components.GREY))
    )
    other_quantities = [
        quantity for quantity in QUANTITY_TABLE.values() if quantity.name not in _QUANTITIES_IN_FIXED_LAYOUT
    ]
    return components.build_dashboard(
        builder,
        [
            build_state_table("Current state", ASSET_FILTER, {}).height(4),
            *(_build_gas_chart(QUANTITY_TABLE[name]) for name in _QUANTITIES_WITH_LIMITS),
            _build_rate_chart("Rates of the fault gases", FAULT_GASES),
            _build_rate_chart("Rates of the carbon oxides", ("co", "co2")),
            _build_oil_chart(),
            *map(_build_quantity_chart, other_quantities),
            build_duval_panel("Duval Triangle 1: CH₄ top, C₂H₄ right, C₂H₂ left", TRIANGLE_1, "duval_triangle_1"),
            build_duval_panel(
                "Duval Pentagon 1: H₂ top, then clockwise C₂H₂, C₂H₄, CH₄, C₂H₆", PENTAGON_1, "duval_pentagon_1"
            ),
            _build_probability_chart(),
            _build_method_timeline(),
            _build_laboratory_table(),
            build_event_table("Alarm events", ASSET_FILTER, {}),
        ],
    )
