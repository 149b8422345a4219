"""The `diagnose` command, from its arguments to its output."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from monitor import api
from monitor.cli import main
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.timestamps import DAY_S, format_time

pytestmark = pytest.mark.filterwarnings("error")

TYPED_ARGUMENTS = ["--h2", "305", "--ch4", "100", "--c2h6", "33", "--c2h4", "161", "--c2h2", "541"]
HEADER = "h2,ch4,c2h6,c2h4,c2h2"
ARCING_ROW = "2850,1115,138,1987,3675"


@pytest.fixture
def run_diagnose(capsys, tmp_path):
    def run_command(*arguments, lines=None, expected_status=0):
        if lines:
            (tmp_path / "samples.csv").write_text("\n".join(lines) + "\n")
            arguments = (tmp_path / "samples.csv", *arguments)
        assert main(["diagnose", *map(str, arguments)]) == expected_status
        return capsys.readouterr()

    return run_command


@pytest.fixture
def diagnose_as_json(run_diagnose):
    def parse_output(*arguments, **options):
        lines = run_diagnose(*arguments, "--format", "jsonl", **options).out.splitlines()
        return [json.loads(line, parse_constant=pytest.fail) for line in lines]

    return parse_output


def test_three_gas_discharge_has_its_family_in_every_format(run_diagnose, diagnose_as_json):
    arguments = ("--h2", 160, "--c2h4", 71, "--c2h2", 118)
    (record,) = diagnose_as_json(*arguments)
    assert (record["fault"], record["family"]) == (None, "discharge")
    assert record["action"].startswith("Confirm with a laboratory sample at once")
    assert "Verdict        Discharge: H2, C2H4 and C2H2 are above typical." in run_diagnose(*arguments).out

    # The first two rows differ only in their family, so they must not share a cached reason or note.
    lines = ["h2,c2h4,c2h2", *["160,71,118", "160,900,6", "10,1,0"] * 2]
    rows = list(csv.DictReader(io.StringIO(run_diagnose("--format", "csv", lines=lines).out)))
    assert [row["family"] for row in rows[:3]] == ["discharge", "thermal", ""]
    assert [row["reason"].split(":")[0] for row in rows[:3]] == ["Discharge", "Thermal fault", "No fault"]
    table_lines = run_diagnose(lines=lines).out.splitlines()
    assert table_lines[1].endswith("discharge, no type; confirm at once")
    assert "thermal fault, no type" in table_lines[2]


def test_json_object_has_the_documented_fields(diagnose_as_json):
    (record,) = diagnose_as_json(*TYPED_ARGUMENTS)
    assert (record["h2"], record["co"], record["fault"]) == (305, None, "D1")
    assert not {"row", "asset", "time"} & record.keys()
    assert tuple(record["probabilities"]) == FAULTS
    assert sum(record["probabilities"].values()) == pytest.approx(1, abs=1e-12)
    assert "D1" in record["candidates"]
    assert (record["methods"]["duval_triangle_1"], record["methods"]["rogers"]) == ("D1", None)
    assert record["method_reasons"].keys() == {name for name, code in record["methods"].items() if code is None}
    assert record["centroids"]["triangle"] == pytest.approx([13.678, -10.433], abs=1e-3)
    assert record["severity"]["ieee_status"] == 3


def test_typed_values_and_file_rows_give_equal_results(diagnose_as_json):
    rows = [
        ARCING_ROW,
        "12,4,3,2,<1",
        "0,0,0,0,0",
        "500,,,,",
        "-5,40,ND,90,3",
        "1e300,9,9,9,1",
        ">5000,900,80,1500,2000",
    ]
    file_records = diagnose_as_json(lines=[HEADER, *rows])
    assert [record.pop("row") for record in file_records] == list(range(2, 9))
    for row, record in zip(rows, file_records, strict=True):
        typed_arguments = [
            f"--{gas}={cell}" for gas, cell in zip(HEADER.split(","), row.split(","), strict=True) if cell
        ]
        assert diagnose_as_json(*typed_arguments) == [record]
    assert [record["fault"] for record in file_records] == ["D2", None, None, None, "T3", None, "D2"]
    assert (file_records[1]["c2h2"], file_records[1]["quality"]) == (1, {"c2h2": "below_detection"})
    assert (file_records[4]["h2"], file_records[4]["quality"]["h2"]) == (-5, "impossible")


def test_long_shuffled_file_matches_the_api(diagnose_as_json):
    rng = np.random.default_rng(0)
    row_count = 12_000  # several chunks
    gases, assets = rng.lognormal(3, 1.5, (row_count, 7)).round(1) + 0.1, rng.integers(0, 700, row_count)
    time_s = rng.integers(15_000, 17_000, row_count) * DAY_S
    rows = [
        f"{format_time(row_time_s)},T{asset},{','.join(map(str, ppm))}"
        for row_time_s, asset, ppm in zip(time_s, assets, gases.tolist(), strict=True)
    ]
    records = diagnose_as_json(lines=[f"time,asset,{HEADER},co,co2", *rows])
    expected = api.assess(api.gases(**dict(zip(TRENDED_GASES, gases.T, strict=True))), time_s=time_s, assets=assets)

    assert [(record["asset"], record["time"]) for record in records] == [
        (f"T{asset}", format_time(row_time_s)) for asset, row_time_s in zip(assets, time_s, strict=True)
    ]
    assert [record["reason"] for record in records] == [expected.diagnoses.reason(index) for index in range(row_count)]
    assert [record["zones_within_error"] for record in records] == [
        expected.zones_within_error(index) for index in range(row_count)
    ]
    expected_statuses = expected.severity["ieee_status"].codes.tolist()
    assert [str(record["severity"]["ieee_status"]) for record in records] == expected_statuses
    for name in "deltas_ppm", "rates_ppm_per_year":
        actual = np.array([list(record[name].values()) if record[name] else [None] * 7 for record in records], float)
        np.testing.assert_allclose(actual, getattr(expected.trend, name), atol=1e-4)


@pytest.mark.parametrize("row_count", [30, 2100])
def test_monitor_history_gets_no_deltas(run_diagnose, row_count):
    rows = [f"{format_time(1.7e9 + hour * 3600)},9,4,3,2,0.{hour % 7}" for hour in range(row_count)]
    output = run_diagnose("--format", "csv", lines=[f"time,{HEADER}", *rows])
    assert {(row["ieee_status"], row["c2h2_delta"]) for row in csv.DictReader(io.StringIO(output.out))} == {("1", "")}
    assert "no IEEE deltas" in output.err


def test_trend_uses_only_laboratory_rows(diagnose_as_json):
    rows = ["2025-01-01,lab,10,4,3,2,0", "2025-03-01,monitor,30,4,3,2,0", "2025-06-01,lab,15,4,3,2,0"]
    records = diagnose_as_json(lines=[f"time,source,{HEADER}", *rows])
    assert [record["deltas_ppm"] and record["deltas_ppm"]["h2"] for record in records] == [None, None, 5]


def test_fluid_column_overrides_the_option_and_the_default_is_reported(run_diagnose, diagnose_as_json):
    assert "Mineral oil is assumed" in run_diagnose(*TYPED_ARGUMENTS).err
    assert run_diagnose(*TYPED_ARGUMENTS, "--fluid", "mineral").err == ""
    lines = [
        f"Oil type,{HEADER}",
        *(f"{fluid},{ARCING_ROW}" for fluid in ("FR3", "Mineral Oil", "", "MIDEL 7131", "fr3")),
    ]
    records = diagnose_as_json("--fluid", "silicone", lines=lines)
    fluids = ["soybean-ester", "mineral", "silicone", "synthetic-ester", "soybean-ester"]
    assert [(record["row"], record["fluid"]) for record in records] == list(enumerate(fluids, 2))
    assert [record["methods"]["network"] for record in records] == [None, "D2", None, None, None]
    assert (
        "row 7: unknown fluid 'askarel'" in run_diagnose(lines=[*lines, f"askarel,{ARCING_ROW}"], expected_status=2).err
    )


def test_csv_matches_json_and_round_trips(run_diagnose, diagnose_as_json):
    lines = [f"time,asset,{HEADER},co,co2", f'2025-01-01,"=T1,""a""",{ARCING_ROW},9,90', "2025-07-01,T2,12,4,3,2,<1,,"]
    text = run_diagnose("--format", "csv", lines=lines).out
    rows, records = list(csv.DictReader(io.StringIO(text))), diagnose_as_json(lines=lines)
    assert (rows[0]["asset"], rows[1]["c2h2"], rows[1]["co"]) == ('\'=T1,"a"', "<1.0", "")
    for row, record in zip(rows, records, strict=True):
        assert (row["fault"] or None, row["reason"], row["action"]) == (
            record["fault"],
            record["reason"],
            record["action"],
        )
        assert {name: row[name] or None for name in record["methods"]} == record["methods"]
        assert {fault: float(row[f"p_{fault}"]) for fault in FAULTS} == record["probabilities"]
    assert diagnose_as_json(lines=text.splitlines()) == records


def test_few_samples_get_full_reports_and_many_get_a_table(run_diagnose):
    assert "Verdict        D1, low-energy discharge" in run_diagnose(*TYPED_ARGUMENTS).out
    lines = [f"asset,{HEADER}", *[f"T1,{ARCING_ROW}", "T2,12.34,4,-3,,<1"] * 3]
    header, arcing_line, healthy_line, *other_lines = run_diagnose(lines=lines).out.splitlines()
    assert len(other_lines) == 4
    assert arcing_line.split()[:8] == ["2", "T1", *ARCING_ROW.split(","), "D2"]
    assert arcing_line.index("D2") == header.index("Fault")
    assert healthy_line.split() == ["3", "T2", "12.3", "4", "bad", "-", "<1", "-", "1"]
    assert run_diagnose("--full", lines=lines).out.count("Verdict") == 6


def test_saturation_of_a_non_mineral_fluid_requires_solubility(diagnose_as_json):
    typed_arguments = ["--h2", "5", "--water", "100", "--oil-temperature", "26.85", "--fluid", "silicone"]
    assert diagnose_as_json(*typed_arguments)[0]["figures"]["saturation_percent"] is None
    assert diagnose_as_json(*typed_arguments, "--solubility", "5", "600")[0]["figures"]["saturation_percent"] == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a file, or the gases"),
        (["x.csv", "--h2", "1"], "not both"),
        (["--h2", "lots"], "--h2 must be a number"),
        (["--h2", "1,234"], "is ambiguous"),
        (["--h2", "1", "--commissioned", "22"], "--commissioned must be a year"),
        (["--h2", "1", "--solubility", "nan", "1"], "--solubility must"),
        (["--h2", "1", "--model", "absent.json"], "absent.json"),
        (["absent.csv"], "absent.csv"),
    ],
)
def test_invalid_arguments_exit_with_status_2_and_no_output(run_diagnose, arguments, message):
    output = run_diagnose(*arguments, expected_status=2)
    assert message in output.err
    assert output.out == ""


def test_laboratory_fleet_export_is_diagnosed_with_rates(diagnose_as_json, data_directory):
    records = diagnose_as_json(data_directory / "exports/lab-fleet.csv")
    assert (records[0]["asset"], records[0]["time"], records[0]["h2"]) == ("TX-076", "2019-03-14T00:00:00Z", 18)
    assert all(record["fault"] is None for record in records if record["severity"]["ieee_2008_condition"] == 1)
    assert any(record["rates_ppm_per_year"] for record in records)


def test_command_does_not_import_pydantic():
    arguments = ["diagnose", *TYPED_ARGUMENTS]
    script = f"from monitor.cli import main; import sys; main({arguments}); sys.exit('pydantic' in sys.modules)"
    assert b"D1" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout


def test_fault_with_rising_gas_is_reported_as_active(tmp_path, capsys):
    rows = ["time,h2,ch4,c2h6,c2h4,c2h2", "2026-01-15,50,150,40,200,0", "2026-03-15,52,155,41,204,0"]
    (tmp_path / "lab.csv").write_text("\n".join([*rows, "2026-05-15,90,300,80,520,1"]))
    assert main(["diagnose", str(tmp_path / "lab.csv"), "--format", "jsonl"]) == 0
    actions = [json.loads(line)["action"] for line in capsys.readouterr().out.splitlines()]
    assert ["treat the fault as active" in action for action in actions] == [False, False, True]
