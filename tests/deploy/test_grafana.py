"""Static checks of the generated dashboards and alert rules."""

import itertools
import re
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace

from deploy.grafana.generator import generate_files
from deploy.grafana.generator.transformer import build_transformer_dashboard
from monitor.domain.events import AlarmStatus
from monitor.domain.health import AssetHealth
from monitor.domain.quantities import QUANTITY_TABLE, Quantity
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.inference.models.file import load_model
from monitor.outputs.influxdb.line_protocol import format_health_lines
from tests.deploy.grafana import ALERT_RULES, DASHBOARDS, DATASOURCE_PATH, GRAFANA_DIRECTORY

parametrize_dashboards = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def list_grid_cells(x, y, w, h):
    return list(itertools.product(range(y, y + h), range(x, x + w)))


def test_committed_files_match_generator_output():
    generated_files = generate_files()
    assert set(generated_files) == set(GRAFANA_DIRECTORY.rglob("*.json"))
    outdated_names = [path.name for path, text in generated_files.items() if path.read_text() != text]
    assert not outdated_names, "run python -m deploy.grafana.generator"


def test_appended_quantity_gets_a_chart_with_its_label_and_unit(monkeypatch):
    quantity = Quantity("tank_pressure", "Tank pressure", unit="kPa", input_units={})
    extended_table = QUANTITY_TABLE | {quantity.name: quantity}
    monkeypatch.setattr("deploy.grafana.generator.transformer.QUANTITY_TABLE", extended_table)
    (panel,) = [panel for panel in build_transformer_dashboard().panels if panel.title == "Tank pressure"]
    assert panel.field_config.defaults.unit == "suffix: kPa"
    assert 'max("tank_pressure")' in panel.targets[0].query


@parametrize_dashboards
def test_panels_use_built_in_types_and_fill_the_grid_without_overlap(dashboard):
    panels = dashboard["panels"]
    assert {panel["type"] for panel in panels} <= {"table", "timeseries", "state-timeline", "xychart"}
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [*list_grid_cells(**panel["gridPos"]) for panel in panels]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))


def test_every_query_uses_a_provisioned_data_source():
    datasources = yaml.safe_load(DATASOURCE_PATH.read_text())["datasources"]
    targets = [*panel["targets"] for dashboard in DASHBOARDS.values() for panel in dashboard["panels"]]
    targets += [rule["data"][0]["model"] for rule in ALERT_RULES]
    references = {(target["datasource"]["type"], target["datasource"]["uid"]) for target in targets}
    assert references == {(datasource["type"], datasource["uid"]) for datasource in datasources}


@parametrize_dashboards
def test_variables_appear_in_queries_only_as_anchored_escaped_regexes(dashboard):
    queries = [target.get("query", "") for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [variable["query"]["query"] for variable in dashboard["templating"]["list"]]
    queries += [annotation["target"]["query"] for annotation in dashboard["annotations"].get("list", [])]
    variable_pattern = "|".join(variable["name"] for variable in dashboard["templating"]["list"])
    allowed_pattern = rf"/\^\$\{{({variable_pattern}):regex}}\$/|\$timeFilter|\$__interval"
    assert "$" not in re.sub(allowed_pattern, "", " ".join(queries))


def test_fleet_table_links_to_transformer_dashboard():
    overrides = DASHBOARDS["fleet"]["panels"][0]["fieldConfig"]["overrides"]
    properties = [*override["properties"] for override in overrides]
    ((link,),) = [entry["value"] for entry in properties if entry["id"] == "links"]
    dashboard = DASHBOARDS["transformer"]
    variable_names = [variable["name"] for variable in dashboard["templating"]["list"]]
    query_string = "&".join(f"var-{name}=${{__data.fields.{name}:percentencode}}" for name in variable_names)
    assert link["url"] == f"/d/{dashboard['uid']}?{query_string}"


@pytest.mark.parametrize(
    ("alarm_overrides", "in_service", "expected_count"),
    [
        ({}, True, 1),
        ({"acknowledged": True}, True, 1),
        ({"active": False}, True, 1),  # cleared but not acknowledged
        ({"kind": "monitor"}, True, 1),
        ({"severity": "warning"}, True, 0),
        ({"shelved_until": "2027-01-01T00:00:00Z"}, True, 0),
        ({"test": True}, True, 0),
        ({}, False, 0),
    ],
)
def test_critical_alarm_count_excludes_shelved_test_and_out_of_service_alarms(
    alarm_overrides, in_service, expected_count
):
    alarm_fields = {
        "alarm": "gas",
        "kind": "gas",
        "severity": "critical",
        "fault": "D2",
        "message": "",
        "action": "",
        "since": "",
        "active": True,
        "acknowledged": False,
        "shelved_until": None,
    }
    alarm = AlarmStatus(**alarm_fields | alarm_overrides)
    transformer = Transformer("T1")
    status = replace(Engine([transformer], load_model()).get_status("T1"), alarms=[alarm], in_service=in_service)
    health = SimpleNamespace(assets={"T1": AssetHealth(None, 0, 0, 0)})
    (line,) = format_health_lines("north", health, [status], {"T1": transformer})
    assert f",critical_alarms={expected_count}.0," in line
