"""`dga-monitor simulate`, read by the poller and by an independent Modbus client."""

import re
import subprocess
import tomllib

import pytest

from monitor.cli import main
from tests.acquisition.modbus.fake_device import OPT100_ADDRESSES
from tests.acquisition.modbus.helpers import RecordingPoller, get_usable_values
from tests.servers import COMMAND, find_free_port, require_program, wait_until

LINES_PER_TRANSFORMER = 5


@pytest.fixture
def start_simulator(exit_stack):
    """Start the command, and return the `modbus` tables that it prints, by asset, with a short poll period."""

    def start_command(*arguments, monitor_count=1):
        process = subprocess.Popen([*COMMAND, "simulate", *arguments], stdout=subprocess.PIPE, text=True)
        exit_stack.enter_context(process)
        exit_stack.callback(process.terminate)
        config_toml = "".join(process.stdout.readline() for _ in range(LINES_PER_TRANSFORMER * monitor_count))
        transformers = tomllib.loads(config_toml)["transformers"]
        return {table["name"]: table["modbus"] | {"poll_seconds": 0.02} for table in transformers}

    return start_command


@pytest.mark.parametrize("link_type", ["tcp", "serial"])
def test_mbpoll_and_the_poller_read_the_same_values(start_simulator, link_type):
    mbpoll_path = require_program("mbpoll")
    link_arguments = ["--serial"] if link_type == "serial" else ["--listen", f"127.0.0.1:{find_free_port()}"]
    settings = start_simulator("--fault", "arcing", "--cycle-seconds", "3600", *link_arguments)["SIM1"]
    if link_type == "serial":
        target_arguments = ["-m", "rtu", "-b", "19200", "-P", "none", settings["serial"]]
    else:
        target_arguments = ["-m", "tcp", "-p", str(settings["port"]), settings["host"]]
    read_arguments = ["-a", "240", "-0", "-r", "20", "-c", "9", "-t", "4:float", "-1", "-o", "10"]
    output = subprocess.check_output([mbpoll_path, *read_arguments, *target_arguments], text=True)
    mbpoll_values = {int(address): float(value) for address, value in re.findall(r"\[(\d+)\]:\s+(\S+)", output)}
    with RecordingPoller(T1=settings) as poller:
        polled_values = get_usable_values(poller.wait_for_sample())
    assert polled_values == {name: mbpoll_values[address] for name, address in OPT100_ADDRESSES.items()}
    assert polled_values["c2h2"] > 100


def test_each_asset_of_a_file_is_served_as_a_unit(start_simulator, tmp_path):
    csv_path = tmp_path / "recording.csv"
    csv_path.write_text("time,asset,h2,c2h2\n2020-01-02,A,12.5,\n2020-01-01,A,11,1\n2020-01-01,B,7000,<1\n")
    link_arguments = ["--listen", f"127.0.0.1:{find_free_port()}", "--framing", "rtu"]
    tables = start_simulator("--file", str(csv_path), "--cycle-seconds", "0.05", *link_arguments, monitor_count=2)
    with RecordingPoller(**tables) as poller:
        wait_until(lambda: get_usable_values(poller.wait_for_sample("A")) == {"h2": 12.5})
        assert get_usable_values(poller.wait_for_sample("B")) == {"h2": 7000, "c2h2": 0}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--profile", "opt100"], "did you mean"),
        (["--profile", "mr-msense-dga-2-3"], "add --word-order"),
        (["--signal", "fire"], "(alarm, caution, muted, unreliable, warming-up), got 'fire'"),
        (["--unit", "247", "--fault", "d1", "T3"], "do not fit"),
    ],
)
def test_invalid_options_are_rejected_with_the_cause(capsys, arguments, expected_message):
    assert main(["simulate", *arguments]) == 2
    assert expected_message in capsys.readouterr().err
