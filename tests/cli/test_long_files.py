"""`diagnose` and `replay` process a long file in batches, whose size must not affect the output."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from monitor.cli import main
from monitor.domain.timestamps import format_time
from tests.servers import COMMAND

FLUIDS = ("mineral", "", "FR3", "silicone")


def write_sample_file(path, row_count, last_line=""):
    ppm = np.random.default_rng(1).lognormal(3, 1.5, (row_count, 5)).round(1).tolist()
    lines = (f"T{index % 7},{FLUIDS[index % 11 % 4]},{','.join(map(str, gases))}\n" for index, gases in enumerate(ppm))
    path.write_text("asset,fluid,h2,ch4,c2h6,c2h4,c2h2\n" + "".join(lines) + last_line)
    return str(path)


@pytest.fixture
def diagnose_in_batches(monkeypatch, capsys):
    monkeypatch.setattr("monitor.acquisition.files.tables.BLOCK_CHARACTER_COUNT", 2000)

    def run_diagnose(batch_row_count, *arguments):
        monkeypatch.setattr("monitor.cli.diagnose.MAX_BATCH_ROW_COUNT", batch_row_count)
        return main(["diagnose", *arguments]), capsys.readouterr().out.splitlines()

    return run_diagnose


@pytest.mark.parametrize("output_format", ["table", "csv", "jsonl"])
def test_diagnose_output_is_independent_of_batch_size(diagnose_in_batches, tmp_path, output_format):
    arguments = write_sample_file(tmp_path / "long.csv", 600), "--format", output_format
    exit_status, lines = diagnose_in_batches(40, *arguments)
    assert (exit_status, lines) == diagnose_in_batches(1000, *arguments)
    assert (exit_status, len(lines)) == (0, 600 + (output_format != "jsonl"))


def test_blocks_before_an_invalid_row_are_printed(diagnose_in_batches, tmp_path):
    path = write_sample_file(tmp_path / "long.csv", 600, "T1,treacle,1,2,3,4,5\n")
    exit_status, lines = diagnose_in_batches(40, path)
    assert (exit_status, lines) == diagnose_in_batches(1000, path)
    assert exit_status == 2
    assert len(lines) > 500


@pytest.mark.parametrize(("interruption", "expected_status"), [("closed pipe", 141), ("SIGINT", 130)])
def test_interrupted_diagnose_exits_without_a_traceback(tmp_path, interruption, expected_status):
    command = [*COMMAND, "diagnose", write_sample_file(tmp_path / "long.csv", 30_000), "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True) as process:
        for _ in range(10_000):
            process.stdout.readline()
        if interruption == "SIGINT":
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        else:
            process.stdout.close()
        _, stderr = process.communicate(timeout=60)
    assert process.returncode == expected_status
    assert b"Traceback" not in stderr


def test_replay_output_is_independent_of_batch_size(monkeypatch, capsys, tmp_path):
    lines = ["time,asset,h2,ch4,c2h6,c2h4,c2h2\n"]
    for hour in range(60):
        for asset_index in range(12):
            fault_hours = max(hour - 30 - asset_index, 0)
            time_text = format_time(1.6e9 + 3600 * hour)
            lines.append(f"{time_text},T{asset_index},{20 + fault_hours * 9},9,5,4,{fault_hours * 8}\n")
    (tmp_path / "fleet.csv").write_text("".join(lines))
    outputs = []
    for batch_sample_count in 4000, 50:
        monkeypatch.setattr("monitor.cli.replay.MAX_BATCH_SAMPLE_COUNT", batch_sample_count)
        assert main(["replay", str(tmp_path / "fleet.csv")]) == 0
        outputs.append(capsys.readouterr())
    assert outputs[0] == outputs[1]
    assert all(f" T{asset_index} " in outputs[0].out for asset_index in range(12))
    assert "Samples: 720." in outputs[0].err


def test_replay_summary_counts_discarded_samples(capsys, tmp_path):
    lines = [f"{format_time(1.6e9 + 3600 * hour)},{20 + index}\n" for index, hour in enumerate([0, 1, 1, 2])]
    (tmp_path / "history.csv").write_text("time,h2\n" + "".join(lines))
    assert main(["replay", str(tmp_path / "history.csv")]) == 0
    assert "; 1 discarded as duplicates" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_output_disk_is_reported_in_one_message(tmp_path):
    with Path("/dev/full").open("wb") as full_device:
        command = [*COMMAND, "diagnose", write_sample_file(tmp_path / "short.csv", 10), "--fluid", "mineral"]
        result = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert result.stderr.endswith(": No space left on device\n")
    assert "Traceback" not in result.stderr
