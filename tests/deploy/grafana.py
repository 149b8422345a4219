"""An emulation of the steps by which Grafana 11.6 turns a dashboard's JSON into a panel's data."""

import csv
import json
import re
import time
import urllib.parse
import urllib.request
from pathlib import Path

GRAFANA_DIRECTORY = Path(__file__).resolve().parents[2] / "deploy" / "grafana"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(GRAFANA_DIRECTORY.glob("dashboards/*.json"))}
ALERT_RULES = json.loads((GRAFANA_DIRECTORY / "provisioning/alerting/dga.json").read_text())["groups"][0]["rules"]
DATASOURCE_PATH = GRAFANA_DIRECTORY / "provisioning/datasources/dga.yaml"
ALL_VALUES = sentinel("ALL_VALUES")
_SECONDS_PER_UNIT = {"m": 60, "h": 3600, "d": 86400}


def _parse_duration_s(duration):
    return int(duration[:-1]) * _SECONDS_PER_UNIT[duration[-1]]


def _format_regex(selection):
    """Apply Grafana's `regex` format to a variable's `selection`: one value, a list, or `ALL_VALUES`."""
    if selection is ALL_VALUES:
        return ".*"
    values = [selection] if isinstance(selection, str) else selection
    patterns = [re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value) for value in values]
    return patterns[0] if len(patterns) == 1 else f"({'|'.join(patterns)})"


def _find_only(items, key, expected_value):
    (match,) = [item for item in items if item[key] == expected_value]
    return match


def _run_query(influxdb, database, query):
    """Return the series that `query` gives. The request is a GET, as in Grafana, so it cannot modify data."""
    parameters = urllib.parse.urlencode({"db": database, "q": query, "epoch": "ms"})
    with urllib.request.urlopen(f"{influxdb.url}/query?{parameters}", timeout=60) as response:
        (result,) = json.load(response)["results"]
    assert "error" not in result, (query, result)
    return result.get("series", [])


def _flatten_series(series_list):
    return [
        series.get("tags", {}) | dict(zip(["Time", *series["columns"][1:]], values, strict=True))
        for series in series_list
        for values in series["values"]
    ]


class DashboardView:
    """The dashboard `name`, opened with the given values of its `variables`."""

    def __init__(self, influxdb, database, name, **variables):
        self._influxdb = influxdb
        self._database = database
        self._dashboard = DASHBOARDS[name]
        self._variables = variables
        self._time_range_s = _parse_duration_s(self._dashboard["time"]["from"].removeprefix("now-"))

    def _interpolate_query(self, query, panel):
        now_ms = round(time.time() * 1000)
        min_interval_s = _parse_duration_s(panel.get("interval", "0m"))
        interval_s = max(self._time_range_s // panel.get("maxDataPoints", 500), min_interval_s)
        query = query.replace("$timeFilter", f"time >= {now_ms - self._time_range_s * 1000}ms and time <= {now_ms}ms")
        query = query.replace("$__interval", f"{interval_s}s")
        return re.sub(r"\$\{(\w+):regex}", lambda match: _format_regex(self._variables[match[1]]), query)

    def query_series(self, query, panel=frozendict()):
        """Interpolate the variables and macros in `query`, and return its series."""
        return _run_query(self._influxdb, self._database, self._interpolate_query(query, panel))

    def query_variable_options(self, name):
        variable = _find_only(self._dashboard["templating"]["list"], "name", name)
        return [values[1] for series in self.query_series(variable["query"]["query"]) for values in series["values"]]

    def query_annotations(self, name):
        annotation = _find_only(self._dashboard["annotations"]["list"], "name", name)
        return _flatten_series(self.query_series(annotation["target"]["query"]))

    def find_panel(self, title_prefix):
        (panel,) = [panel for panel in self._dashboard["panels"] if panel["title"].startswith(title_prefix)]
        return panel

    def query_frames(self, title_prefix):
        """Return the rows of each of a panel's targets, keyed by refId."""
        panel = self.find_panel(title_prefix)
        return {
            target["refId"]: list(csv.DictReader(target["csvContent"].splitlines()))
            if "csvContent" in target
            else _flatten_series(self.query_series(target["query"], panel))
            for target in panel["targets"]
        }

    def query_rows(self, title_prefix):
        """Return the rows of a panel's first target, in the table's sort order."""
        rows = self.query_frames(title_prefix)["A"]
        for sort_order in self.find_panel(title_prefix).get("options", {}).get("sortBy", []):
            rows.sort(key=lambda row: row[sort_order["displayName"]] or 0, reverse=sort_order["desc"])
        return rows


def evaluate_alert_rule(influxdb, database, title, now_ms=None):
    """Return whether the rule fires for each (site, asset), at the Unix time `now_ms` if it is given."""
    rule = _find_only(ALERT_RULES, "title", title)
    target, reduction, condition = (step["model"] for step in rule["data"])
    assert (reduction["expression"], reduction["reducer"]) == (target["refId"], "last")
    assert rule["condition"] == condition["refId"]
    variable = f"${reduction['refId']}"
    predicates = {f"{variable} > 0": lambda value: value > 0, f"{variable} == 0": lambda value: value == 0}
    is_firing = predicates[condition["expression"]]
    query = target["query"].replace("now()", f"{now_ms}ms") if now_ms else target["query"]
    return {
        (series["tags"]["site"], series["tags"].get("asset")): is_firing(series["values"][-1][1])
        for series in _run_query(influxdb, database, query)
    }
