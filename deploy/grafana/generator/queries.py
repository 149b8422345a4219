"""InfluxQL targets, for which the SDK has no builder, and the query fragments that several panels share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.dashboard import DataSourceRef

from monitor.domain.events import DAEMON_ASSET

INFLUXDB_DATASOURCE = DataSourceRef("influxdb", "dga")

# The regex format is explicit because by default the data source does not escape a name that starts with a digit.
SITE_FILTER = '"site" =~ /^${site:regex}$/'
ASSET_FILTER = SITE_FILTER + ' AND "asset" =~ /^${asset:regex}$/'
DAEMON_FILTER = f"\"asset\" = '{DAEMON_ASSET}'"
TRANSFORMER_FILTER = f"\"asset\" != '{DAEMON_ASSET}'"
MONITOR_FILTER = "\"source\" = 'monitor'"
LABORATORY_FILTER = "\"source\" = 'lab'"
FAULT_FILTER = "\"fault\" != 'none'"

SILENCE_TIMEOUT_MINUTES = 5  # a daemon reports every minute
LOOKBACK_DAYS = 30  # how long a transformer that is no longer reported keeps its last state
LOOKBACK_FILTER = f"time > now() - {LOOKBACK_DAYS}d"


@dataclass
class InfluxQlTarget(Dataquery, Builder[Dataquery]):
    """A raw query. It returns one table frame or, if `series_name` is set, one time series per column."""

    ref_id: str
    query: str
    series_name: str = ""

    def build(self) -> Self:
        return self

    def to_json(self) -> dict[str, object]:
        target = {"refId": self.ref_id, "datasource": INFLUXDB_DATASOURCE, "rawQuery": True, "query": self.query}
        if self.series_name:
            return target | {"resultFormat": "time_series", "alias": self.series_name}
        return target | {"resultFormat": "table"}


def format_select(aliases: Mapping[str, str], function: str = "", *expressions: str) -> str:
    """Return a SELECT clause.

    `aliases` maps each field to its column name, `function` is an optional aggregate applied to every field, and
    `expressions` are appended unchanged.
    """
    columns = [
        f'{function}("{field}") AS "{alias}"' if function else f'"{field}" AS "{alias}"'
        for field, alias in aliases.items()
    ]
    return "SELECT " + ", ".join([*columns, *expressions])


def build_interval_query(select_clause: str, measurement: str, condition: str, tags: str = "") -> str:
    """Return a query over the dashboard's time range, grouped by interval and `tags`. Empty intervals give no row."""
    groups = f"time($__interval), {tags}" if tags else "time($__interval)"
    return f'{select_clause} FROM "{measurement}" WHERE {condition} AND $timeFilter GROUP BY {groups} fill(none)'


def build_latest_query(select_clause: str, measurement: str, condition: str, row_count: int = 1) -> str:
    """Return a query for the latest `row_count` points that match `condition`, newest first."""
    return f'{select_clause} FROM "{measurement}" WHERE {condition} ORDER BY time DESC LIMIT {row_count}'


def build_state_query(aliases: Mapping[str, str], condition: str, tags: str) -> str:
    """Return a query for the last health report per value of `tags`, with a `Reporting` column (0 after the timeout).

    InfluxQL cannot compute a point's age, and a query limited to recent points omits silent sites. `Reporting`
    therefore counts the rows of two subqueries, one limited and one not. The fields in `aliases` are read directly
    from the measurement, which is ten times faster than reading them through a subquery.
    """
    subquery = f'SELECT last("level") AS "seen" FROM "dga_health" WHERE {condition}'
    group_clause = 'GROUP BY "site", "asset"'
    recent_filter = f"time > now() - {SILENCE_TIMEOUT_MINUTES}m"
    sources = f'"dga_health", ({subquery} {group_clause}), ({subquery} AND {recent_filter} {group_clause})'
    select_clause = format_select(aliases, "last", 'count("seen") - 1 AS "Reporting"')
    return f"{select_clause} FROM {sources} WHERE {condition} GROUP BY {tags}"
