"""The fleet dashboard, and the state and event tables that the other dashboards reuse with narrower filters."""

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.models.dashboard import Dashboard

from . import components
from .components import LEVEL_STYLE, MESSAGE_STYLE, Column, Style, build_badge_style, build_table, get_column_titles
from .queries import (
    LOOKBACK_FILTER,
    SITE_FILTER,
    TRANSFORMER_FILTER,
    InfluxQlTarget,
    build_latest_query,
    build_state_query,
    format_select,
)

_MAX_EVENT_COUNT = 200
_SEVERITY_MAPPINGS = {severity: (severity, colour) for severity, colour in components.SEVERITY_COLOURS.items()}
_STATE_COLUMNS = {
    "risk": Column("Risk", {"decimals": 2}),
    "level": Column("Gas alarm", LEVEL_STYLE),
    "fault": Column("Fault", components.FAULT_STYLE),
    "unacknowledged": Column("Unacknowledged"),
    "monitor_level": Column("Monitor alarm", LEVEL_STYLE),
    "stale": Column("Data", build_badge_style({"0": ("current", "transparent"), "1": ("STALE", "orange")})),
    "in_service": Column("In service", build_badge_style({"0": ("NO", components.GREY), "1": ("yes", "transparent")})),
    "message": Column("Worst alarm", MESSAGE_STYLE),
}
_EVENT_COLUMNS = {
    "severity": Column("Severity", build_badge_style(_SEVERITY_MAPPINGS)),
    "event": Column("Event"),
    "alarm": Column("Alarm"),
    "by": Column("By"),
    "message": Column("Message", MESSAGE_STYLE),
}


def build_state_table(title: str, condition: str, tag_styles: dict[str, Style]) -> table.Panel:
    """Return a table of the last state of each transformer that matches `condition`, after the `tag_styles` columns."""
    query = build_state_query(
        get_column_titles(_STATE_COLUMNS), f"{condition} AND {LOOKBACK_FILTER}", '"site", "asset"'
    )
    return build_table(
        title,
        "The last report, regardless of the time range. The values in a SILENT row are out of date.",
        [InfluxQlTarget("A", query)],
        tag_styles | {"Reporting": components.REPORTING_STYLE} | dict(_STATE_COLUMNS.values()),
    )


def build_event_table(title: str, condition: str, tag_styles: dict[str, Style]) -> table.Panel:
    """Return a table of the latest alarm events that match `condition`, with a column per tag in `tag_styles`."""
    select_clause = format_select({tag: tag for tag in tag_styles} | get_column_titles(_EVENT_COLUMNS))
    query = build_latest_query(select_clause, "dga_alarm", f"{condition} AND $timeFilter", _MAX_EVENT_COUNT)
    return build_table(
        title,
        f"The latest {_MAX_EVENT_COUNT} events in the time range, including test alarms.",
        [InfluxQlTarget("A", query)],
        {"Time": components.TIME_STYLE} | tag_styles | dict(_EVENT_COLUMNS.values()),
    )


def build_fleet_dashboard() -> Dashboard:
    """Return the dashboard of all transformers, sorted by risk, and their alarm events."""
    condition = f"{SITE_FILTER} AND {TRANSFORMER_FILTER}"
    tag_styles = {"site": components.SITE_STYLE, "asset": components.TRANSFORMER_LINK_STYLE}
    builder = components.create_dashboard_builder("dga-fleet", "DGA fleet", "7d")
    return components.build_dashboard(
        builder.with_variable(components.build_multi_site_variable()),
        [
            components.sort_table(build_state_table("Transformers by risk", condition, tag_styles), "Risk").height(16),
            build_event_table("Alarm events", condition, tag_styles).height(12),
        ],
    )
