"""`dga-monitor report`, from a history file and from a site."""

import json
import re
import subprocess
import sys
import time

import pytest

from monitor.cli import main
from monitor.domain.timestamps import DAY_S, format_time, parse_time
from tests.reporting.web.helpers import HTML_UNSAFE_NAME, extract_text, write_history_file

END_S = parse_time("2026-06-01")


@pytest.fixture
def report_command(capsys):
    """A function that runs the command and returns its standard output, or its standard error if it must fail."""

    def run_report(*arguments, exit_status=0):
        capsys.readouterr()
        assert main(["report", *map(str, arguments)]) == exit_status
        output = capsys.readouterr()
        return output.err if exit_status else output.out

    return run_report


@pytest.fixture
def arcing_path(tmp_path):
    return write_history_file(tmp_path / "arcing.csv", END_S, has_arcing=True)


def test_field_record_shows_the_december_2012_fault_and_the_degassings(report_command, data_directory):
    html = report_command(data_directory / "series" / "uk-unit-c.csv")
    summary_text, trends_text = extract_text(html, "summary"), extract_text(html, "trends")
    assert re.search(r"serious[ a-z]*: \d+ Dec 2012, \w+: thermal fault", summary_text)
    assert re.search(r"(Warning|Critical) T\d, Dec 2012", trends_text)
    assert "Degassing, Jul 2011" in trends_text
    assert "Degassing, Jan 2013" in trends_text
    assert "C₂H₄ · peak 69.2 ppm" in trends_text
    assert "7,936 monitor samples" in trends_text
    assert "Dec 2012" in extract_text(html, "alarm-detail")


def test_arcing_report_leads_with_the_alarm_and_is_self_contained(report_command, arcing_path, tmp_path):
    output_path = tmp_path / "report.html"
    assert report_command(arcing_path, "--asset", HTML_UNSAFE_NAME, "-o", output_path) == ""
    html = output_path.read_text()
    assert extract_text(html, "summary").startswith("This transformer needs attention now.")
    assert "discharge" in extract_text(html, "summary")
    assert extract_text(html, "diagnosis").count("Zone D2") == 2
    assert HTML_UNSAFE_NAME in extract_text(html)
    assert HTML_UNSAFE_NAME not in html
    assert not re.search(r"<script|src=|url\(|href=\"(?!data:)", html)


def test_assessment_paragraphs_are_split_between_the_card_and_the_details(report_command, arcing_path):
    html = report_command(arcing_path)
    assert "<b>Agreement.</b>" in html
    headings = set(re.findall("<dt>(.*?)</dt>", re.search('id="methods".*?</section>', html, re.S)[0]))
    assert {"Gases", "Severity", "Methods"} <= headings
    assert not {"Verdict", "Next", "Agreement"} & headings


def test_alarm_that_ended_is_reported_as_history(report_command, arcing_path, tmp_path):
    lines = arcing_path.read_text().splitlines()
    for day_count in 21, 42, 63:
        later_path = write_history_file(tmp_path / "later.csv", END_S + day_count * DAY_S, has_arcing=False)
        lines += later_path.read_text().splitlines()[1:]
    arcing_path.write_text("\n".join(lines))
    summary_text = extract_text(report_command(arcing_path), "summary")
    assert summary_text.startswith("No gas alarm was active")
    assert "May 2026, critical" in summary_text


def test_duval_zone_of_a_healthy_transformer_is_not_a_diagnosis(report_command, tmp_path):
    html = report_command(write_history_file(tmp_path / "healthy.csv", END_S, has_arcing=False))
    assert extract_text(html, "summary").startswith("No gas alarm")
    assert extract_text(html, "diagnosis").count("no diagnosis") == 2


@pytest.mark.parametrize(
    ("options", "expected_titles"),
    [(["--fluid", "silicone"], ["Triangle 3"]), (["--compartment", "tap-changer"], ["Triangle 2"])],
)
def test_only_applicable_duval_figures_are_drawn(report_command, arcing_path, options, expected_titles):
    assert re.findall(r"<h3>Duval (.*?)</h3>", report_command(arcing_path, *options)) == expected_titles


@pytest.mark.parametrize(
    "csv_text",
    [
        "time,h2,ch4,c2h6,c2h4,c2h2\n2026-01-01,305,100,33,161,541",
        "time,h2\n2026-01-01,5\n2026-01-02,6",
        "time,h2,ch4,c2h6,c2h4,c2h2\n2026-01-01,<1,<1,<1,<1,<1\n2026-01-01,<1,<1,<1,<1,<1",
        "time,h2,ch4,c2h6,c2h4,c2h2\n2026-01-01,5,5,5,5,0\n2026-01-02,-1,-1,-1,-1,-1",
    ],
)
@pytest.mark.parametrize("origin", ["monitor", "lab"])
def test_minimal_history_produces_a_report(report_command, tmp_path, csv_text, origin):
    path = tmp_path / "minimal.csv"
    path.write_text(csv_text)
    text = extract_text(report_command(path, "--source", origin))
    assert "Hydrogen" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_samples_months_apart_default_to_laboratory_origin(report_command, tmp_path):
    path = tmp_path / "lab.csv"
    path.write_text("time,h2\n2026-01-01,5\n2026-04-01,6\n2026-09-01,6")
    assert "3 laboratory samples" in extract_text(report_command(path), "trends")
    assert "3 monitor samples" in extract_text(report_command(path, "--source", "monitor"), "trends")


def test_output_does_not_overwrite_the_input(report_command, arcing_path):
    original_text = arcing_path.read_text()
    assert "overwrite" in report_command(arcing_path, "-o", arcing_path, exit_status=2)
    assert arcing_path.read_text() == original_text


def test_unwritable_output_is_a_user_error(report_command, arcing_path, tmp_path):
    assert "cannot write" in report_command(arcing_path, "-o", tmp_path / "missing" / "report.html", exit_status=2)


def test_since_after_the_last_sample_is_a_user_error(report_command, arcing_path):
    assert re.search("2030-01-01.*1 Jun 2026", report_command(arcing_path, "--since", "2030-01-01", exit_status=2))


def test_file_with_several_transformers_requires_the_asset_option(report_command, tmp_path):
    path = tmp_path / "fleet.csv"
    path.write_text("time,asset,h2\n2026-01-01,North,5\n2026-01-01,South,777\n")
    assert "--asset: North, South" in report_command(path, exit_status=2)
    assert "777" in extract_text(report_command(path, "--asset", "south"))


def test_file_report_does_not_import_the_web_server_or_pydantic(arcing_path, tmp_path):
    script = "import sys; from monitor.cli import main; assert main(sys.argv[1:]) == 0; print(*sys.modules)"
    command = [sys.executable, "-c", script, "report", arcing_path, "-o", tmp_path / "report.html"]
    module_names = subprocess.check_output(command, text=True).split()
    assert not {"flask", "waitress", "pydantic"} & set(module_names)


def test_site_report_needs_no_daemon_and_flags_stale_data(report_command, tmp_path):
    config_path = tmp_path / "site.toml"
    table_template = '[[transformers]]\nname = {}\nfluid = "mineral"\nmqtt = {{ topic = "{}" }}\n'
    config_path.write_text(
        'state_dir = "state"\n'
        + table_template.format(json.dumps(HTML_UNSAFE_NAME), "a")
        + table_template.format('"B"', "b")
    )
    assert "Has the daemon run" in report_command("B", "--config", config_path, exit_status=2)

    until_s = time.time() // 1 - 10 * DAY_S
    monitor_path = write_history_file(tmp_path / "healthy.csv", until_s, has_arcing=False)
    lab_path = tmp_path / "lab.csv"
    lab_path.write_text(f"time,source,h2,ch4\n{format_time(until_s - DAY_S)},lab,21,10")
    for path in monitor_path, lab_path:
        assert main(["import", str(path), "--asset", HTML_UNSAFE_NAME, "--config", str(config_path)]) == 0
    html = report_command(HTML_UNSAFE_NAME, "--config", config_path)
    assert "was imported" in extract_text(html, "summary")
    assert "is not known" in extract_text(html, "summary")
    assert "the last sample came 10 days ago" in extract_text(html, "summary")
    assert "121 monitor samples and 1 laboratory sample" in extract_text(html, "trends")
    assert "omit --fluid" in report_command("B", "--config", config_path, "--fluid", "silicone", exit_status=2)
    assert "nothing to report" in report_command("--asset", "B", "--config", config_path, exit_status=2)


def test_three_gas_record_shows_the_family(report_command, tmp_path):
    path = tmp_path / "three-gases.csv"
    rows = [f"{format_time(END_S + day * DAY_S)},{160 + day},71,118" for day in range(5)]
    path.write_text("\n".join(["time,h2,c2h4,c2h2", *rows]))
    assert "Verdict on the gas in the oil Discharge Discharge: H2, C2H4 and C2H2" in extract_text(report_command(path))
