"""The daemon health dashboard: whether each daemon is running, polling its monitors and delivering."""

from grafana_foundation_sdk.builders import table, timeseries
from grafana_foundation_sdk.models.dashboard import Dashboard

from . import components
from .components import REPORTING_STYLE, SITE_STYLE, Column, build_chart, build_table, get_column_titles, sort_table
from .fleet import build_event_table
from .queries import (
    DAEMON_FILTER,
    LOOKBACK_FILTER,
    SITE_FILTER,
    TRANSFORMER_FILTER,
    InfluxQlTarget,
    build_interval_query,
    build_state_query,
    format_select,
)

_SITE_DAEMON_FILTER = f"{SITE_FILTER} AND {DAEMON_FILTER}"
_SITE_TRANSFORMER_FILTER = f"{SITE_FILTER} AND {TRANSFORMER_FILTER}"
_BACKLOG_LABELS = {"backlog_influxdb": "InfluxDB", "backlog_mqtt": "MQTT", "backlog_sparkplug": "Sparkplug"}
_SITE_COLUMNS = {
    "monitor_level": Column("Alarm", components.LEVEL_STYLE),
    "uptime_s": Column("Uptime", {"unit": "s"}),
    "samples": Column("Samples", {"unit": "locale"}),
    "rejects": Column("Rejected", {"unit": "locale"}),
    "free_mb": Column("Free disk", {"unit": "decmbytes"}),
    "database_mb": Column("State database", {"unit": "decmbytes"}),
    "message": Column("Worst alarm", components.MESSAGE_STYLE),
}
_MONITOR_COLUMNS = {
    "sample_age_s": Column("Sample age", {"unit": "s"}),
    "polls": Column("Polls", {"unit": "locale"}),
    "poll_failures": Column("Failed polls", {"unit": "locale"}),
    "rejects": Column("Rejected", {"unit": "locale"}),
}


def _build_site_table() -> table.Panel:
    query = build_state_query(get_column_titles(_SITE_COLUMNS), _SITE_DAEMON_FILTER, '"site"')
    column_styles = {"site": SITE_STYLE, "Reporting": REPORTING_STYLE} | dict(_SITE_COLUMNS.values())
    description = "The last report of every site that has ever reported."
    panel = build_table("Sites", description, [InfluxQlTarget("A", query)], column_styles)
    return sort_table(panel, "Reporting", descending=False)


def _build_monitor_table() -> table.Panel:
    condition = f"{_SITE_TRANSFORMER_FILTER} AND {LOOKBACK_FILTER}"
    query = build_state_query(get_column_titles(_MONITOR_COLUMNS), condition, '"site", "asset"')
    column_styles = {"site": SITE_STYLE, "asset": components.TRANSFORMER_LINK_STYLE, "Reporting": REPORTING_STYLE}
    column_styles |= dict(_MONITOR_COLUMNS.values())
    description = "The last report. Polls are counted since the daemon started, for Modbus monitors only."
    return sort_table(build_table("Monitors", description, [InfluxQlTarget("A", query)], column_styles), "Sample age")


def _build_site_chart(
    title: str, description: str, unit: str, select_clause: str, series_name: str = "$tag_site"
) -> timeseries.Panel:
    query = build_interval_query(select_clause, "dga_health", _SITE_DAEMON_FILTER, '"site"')
    return build_chart(title, description, unit, InfluxQlTarget("A", query, series_name)).interval("1m")


def _format_hourly_rate_select(counter: str) -> str:
    return f'SELECT non_negative_derivative(last("{counter}"), 1h)'


def _build_failed_poll_chart() -> timeseries.Panel:
    condition = f'{_SITE_TRANSFORMER_FILTER} AND "poll_failures" > 0'
    select_clause = _format_hourly_rate_select("poll_failures")
    query = build_interval_query(select_clause, "dga_health", condition, '"site", "asset"')
    target = InfluxQlTarget("A", query, "$tag_site $tag_asset")
    panel = build_chart("Failed polls per hour", "Only monitors with a failed poll are shown.", "short", target)
    return panel.interval("1m").no_value("None")


def build_health_dashboard() -> Dashboard:
    """Return the dashboard of each site's throughput, backlog, disk space and monitors."""
    builder = components.create_dashboard_builder("dga-health", "DGA daemon health", "24h")
    return components.build_dashboard(
        builder.with_variable(components.build_multi_site_variable()),
        [
            _build_site_table(),
            _build_site_chart(
                "Samples per hour", "New samples stored.", "short", _format_hourly_rate_select("samples")
            ),
            _build_site_chart(
                "Backlog",
                "Entries queued in the outbox for each output.",
                "short",
                format_select(_BACKLOG_LABELS, "max"),
                "$tag_site $col",
            ),
            _build_site_chart(
                "Rejected per hour",
                "`dga-monitor export rejects` lists the reasons.",
                "short",
                _format_hourly_rate_select("rejects"),
            ),
            _build_failed_poll_chart(),
            _build_site_chart("Free disk", "In the state directory.", "decmbytes", 'SELECT min("free_mb")'),
            _build_site_chart("Uptime", "A drop indicates a restart or a reload.", "s", 'SELECT min("uptime_s")'),
            _build_monitor_table(),
            build_event_table("Daemon alarm events", _SITE_DAEMON_FILTER, {"site": SITE_STYLE}),
        ],
    )
