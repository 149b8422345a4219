"""Components that the dashboards share: colours, column styles, tables, charts, variables and the dashboard frame."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import LegendDisplayMode, LegendPlacement, TooltipDisplayMode, VisibilityMode

from .queries import INFLUXDB_DATASOURCE, InfluxQlTarget

GRAFANA_VERSION = "11.6.0"
TRANSFORMER_DASHBOARD_UID = "dga-transformer"
_DASHBOARD_TAG = "dga-monitor"

GREY = "#8e8e8e"
SEVERITY_COLOURS = {"advisory": "blue", "warning": "orange", "critical": "red"}
FAULT_COLOURS = {
    "PD": "#56b4e9",
    "D1": "#3274d9",
    "D2": "#a352cc",
    "DT": "#cc79a7",
    "T1": "#e0b400",
    "T2": "#ff780a",
    "T3": "#e02f44",
    "S": "#009e73",
}

type Style = Mapping[str, object]  # Grafana field override properties, by property id
type ValueMappings = Mapping[str, tuple[str, str]]  # the text and the colour that display each value


class Column(NamedTuple):
    """A table column."""

    title: str
    style: Style = frozendict()


def get_column_titles(columns: Mapping[str, Column]) -> dict[str, str]:
    """Return the title of each of `columns`, keyed by its InfluxDB field."""
    return {field: column.title for field, column in columns.items()}


def build_overrides(style: Style) -> list[model.DynamicConfigValue]:
    """Convert `style` to the SDK's override properties."""
    return [model.DynamicConfigValue(key, value) for key, value in style.items()]


def build_colour_style(colour: str) -> Style:
    """Return the style for a fixed `colour`: a Grafana colour name or a hex code."""
    return {"color": model.FieldColor(model.FieldColorModeId.FIXED, colour)}


def build_value_map(mappings: ValueMappings) -> model.ValueMap:
    """Convert `mappings` to the SDK's value map."""
    return model.ValueMap({value: model.ValueMappingResult(*display) for value, display in mappings.items()})


def build_badge_style(mappings: ValueMappings) -> Style:
    """Return a column style that shows the values in `mappings` on a coloured background, and others unstyled."""
    return {
        "mappings": [build_value_map(mappings)],
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "custom.align": "center",
        **build_colour_style("transparent"),
    }


FAULT_MAPPINGS = {code: (code, colour) for code, colour in FAULT_COLOURS.items()} | {"none": ("–", "transparent")}
FAULT_STYLE = build_badge_style(FAULT_MAPPINGS)
LEVEL_STYLE = build_badge_style(
    {"0": ("none", "transparent")} | {str(level): display for level, display in enumerate(SEVERITY_COLOURS.items(), 1)}
)
REPORTING_STYLE = build_badge_style({"0": ("SILENT", "red"), "1": ("yes", "transparent")})
HIDDEN_STYLE: Style = {"custom.hideFrom": {"legend": True, "tooltip": True, "viz": True}}
MESSAGE_STYLE: Style = {"custom.minWidth": 400, "custom.inspect": True}
TIME_STYLE: Style = {"custom.width": 180}
SITE_STYLE: Style = {"displayName": "Site"}
TRANSFORMER_LINK_STYLE: Style = {
    "displayName": "Transformer",
    "links": [
        {
            "title": "Open this transformer",
            "url": f"/d/{TRANSFORMER_DASHBOARD_UID}?var-site=${{__data.fields.site:percentencode}}"
            "&var-asset=${__data.fields.asset:percentencode}",
        }
    ],
}
_EMPTY_SERIES_MATCHER = model.MatcherConfig("byValue", {"reducer": "allIsNull", "op": "gte", "value": 0})


def build_table(
    title: str, description: str, targets: Sequence[InfluxQlTarget], column_styles: Mapping[str, Style]
) -> table.Panel:
    """Return a full-width table of the columns in `column_styles`, in that order. Several `targets` are merged."""
    panel = table.Panel().title(title).description(description).datasource(INFLUXDB_DATASOURCE).targets(list(targets))
    if len(targets) > 1:
        panel.with_transformation(model.DataTransformerConfig("merge", options={}))
    # The data source returns tags in no fixed order.
    organize_options = {
        "indexByName": {name: index for index, name in enumerate(column_styles)},
        "includeByName": dict.fromkeys(column_styles, True),
    }
    panel.with_transformation(model.DataTransformerConfig("organize", options=organize_options))
    for name, style in column_styles.items():
        if style:
            panel.override_by_name(name, build_overrides(style))
    return panel.show_header(True).min_width(90).filterable(True).no_value("–").span(24).height(8)


def sort_table(panel: table.Panel, column_title: str, *, descending: bool = True) -> table.Panel:
    """Set the default sort order of `panel`, and return it."""
    return panel.sort_by([common.TableSortByFieldState().display_name(column_title).desc(descending)])


def build_legend(placement: LegendPlacement = LegendPlacement.BOTTOM) -> common.VizLegendOptions:
    """Return the options for a visible list legend at `placement`."""
    return common.VizLegendOptions().show_legend(True).display_mode(LegendDisplayMode.LIST).placement(placement)


def build_chart(title: str, description: str, unit: str, *targets: InfluxQlTarget) -> timeseries.Panel:
    """Return a time series panel, a third of the page wide. `unit` is a Grafana unit id."""
    return (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(INFLUXDB_DATASOURCE)
        .targets(list(targets))
        .unit(unit)
        .axis_soft_min(0)
        .show_points(VisibilityMode.ALWAYS)  # distinguishes samples from a line interpolated across a gap
        .point_size(3)
        .with_override(_EMPTY_SERIES_MATCHER, build_overrides(HIDDEN_STYLE))
        .legend(build_legend())
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.MULTI))
        .span(8)
        .height(8)
    )


def build_tag_variable(tag: str, label: str, condition: str = "") -> dashboard.QueryVariable:
    """Return a variable that lists the values of `tag` in the `dga_health` points that match `condition`."""
    query = f'SHOW TAG VALUES FROM "dga_health" WITH KEY = "{tag}"'
    if condition:
        query += f" WHERE {condition}"
    return (
        dashboard.QueryVariable(tag)
        .label(label)
        .datasource(INFLUXDB_DATASOURCE)
        .query({"refId": tag, "query": query})
        .refresh(model.VariableRefresh.ON_DASHBOARD_LOAD)
        .sort(model.VariableSort.NATURAL_ASC)
        .allow_custom_value(False)
    )


def build_multi_site_variable() -> dashboard.QueryVariable:
    """Return a `site` variable that accepts several values and defaults to all sites."""
    all_option = model.VariableOption(text="All", value="$__all")
    return build_tag_variable("site", "Site").multi(True).include_all(True).all_value(".*").current(all_option)


def create_dashboard_builder(uid: str, title: str, time_range: str) -> dashboard.Dashboard:
    """Return an empty dashboard that links to the others. `time_range` is a Grafana duration, such as "7d"."""
    link = dashboard.DashboardLink("DGA").type(model.DashboardLinkType.DASHBOARDS).tags([_DASHBOARD_TAG])
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags([_DASHBOARD_TAG])
        .link(link)
        .timezone("utc")
        .time(f"now-{time_range}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
    )


def build_dashboard(builder: dashboard.Dashboard, panels: Iterable[Builder[model.Panel]]) -> model.Dashboard:
    """Add `panels` to `builder` with sequential ids, and return the finished dashboard."""
    for panel_id, panel in enumerate(panels, 1):
        panel_model = panel.build()
        panel_model.id_val = panel_id
        panel_model.plugin_version = GRAFANA_VERSION  # otherwise XY chart options are read in Grafana 10's format
        builder.with_panel(panel)
    return builder.build()
