"""Alert rules in Grafana's provisioning file format. The SDK's rule builder targets the HTTP API, which differs."""

from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.models.alerting import Query, RelativeTimeRange

from monitor.domain.timestamps import DAY_S

from .queries import (
    DAEMON_FILTER,
    LOOKBACK_DAYS,
    LOOKBACK_FILTER,
    SILENCE_TIMEOUT_MINUTES,
    InfluxQlTarget,
    build_state_query,
)

_EXPRESSION_DATASOURCE_UID = "__expr__"


def _build_rule_steps(query: str, comparison: str) -> list[Query]:
    """Apply `comparison` to the last value of each series of `query`, giving one alert per site or transformer."""
    target = InfluxQlTarget("Query", query, "$col")
    time_range = RelativeTimeRange(int(LOOKBACK_DAYS * DAY_S), 0)  # mandatory, although each query sets its own
    reduction = expr.TypeReduce().ref_id("Value").expression("Query").reducer("last")
    condition = expr.TypeMath().ref_id("Firing").expression(f"$Value {comparison}")
    return [
        alerting.Query("Query").datasource_uid("dga").model(target).relative_time_range(time_range).build(),
        alerting.Query("Value").datasource_uid(_EXPRESSION_DATASOURCE_UID).model(reduction).build(),
        alerting.Query("Firing").datasource_uid(_EXPRESSION_DATASOURCE_UID).model(condition).build(),
    ]


def build_alert_rules() -> dict[str, object]:
    """Return the provisioning document with the "Critical alarm" and "Silent site" rules."""
    critical_query = (
        f'SELECT last("critical_alarms") FROM "dga_health" WHERE {LOOKBACK_FILTER} GROUP BY "site", "asset"'
    )
    reporting_query = build_state_query({}, DAEMON_FILTER, '"site"')
    rules: list[dict[str, object]] = [
        {
            "uid": "dga-critical-alarm",
            "title": "Critical alarm",
            "data": _build_rule_steps(critical_query, "> 0"),
            "labels": {"severity": "critical"},
            "annotations": {"summary": "{{ $labels.asset }} at {{ $labels.site }} has a critical alarm."},
            # A database outage must not resolve this alert. The "Silent site" rule reports the outage.
            "noDataState": "KeepLast",
            "execErrState": "KeepLast",
            "for": "0s",
        },
        {
            "uid": "dga-silent-site",
            "title": "Silent site",
            "data": _build_rule_steps(reporting_query, "== 0"),
            "labels": {"severity": "warning"},
            "annotations": {
                "summary": f"{{{{ $labels.site }}}} has not reported for {SILENCE_TIMEOUT_MINUTES} minutes, so its "
                "alarms cannot reach Grafana. Check its gateway and its network connection."
            },
            "noDataState": "NoData",
            "execErrState": "Error",
            "for": "2m",  # gives the sites time to reconnect after a server outage
        },
    ]
    group = {"orgId": 1, "name": "dga-monitor", "folder": "DGA", "interval": "30s"}
    return {"apiVersion": 1, "groups": [group | {"rules": [rule | {"condition": "Firing"} for rule in rules]}]}
