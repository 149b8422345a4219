"""Validation of a transformer's `modbus` table."""

import subprocess
import sys

import pytest

from monitor.config.modbus import ModbusSource, check_buses
from tests.acquisition.modbus.helpers import write_profile

TCP_SETTINGS = {"host": "127.0.0.1", "profile": "vaisala-opt100"}


def get_effective_settings(source):
    return source.unit_id, source.cycle_s, source.link.baud, source.link.parity


def test_defaults_come_from_the_profile_and_the_table_overrides_them(tmp_path):
    port_path = str(tmp_path / "tty")
    opt100_source = ModbusSource(profile="Vaisala-OPT100", serial=port_path)
    assert get_effective_settings(opt100_source) == (240, 5400, 19200, "even")
    mht410_link = ModbusSource(profile="vaisala-mht410", serial=port_path).link
    assert (mht410_link.framing, mht410_link.parity) == ("rtu", "none")
    overrides = {"unit": 3, "cycle_seconds": 60, "baud": 9600, "parity": "N"}
    overridden_source = ModbusSource(profile="vaisala-opt100", serial=port_path, **overrides)
    assert get_effective_settings(overridden_source) == (3, 60, 9600, "none")


def test_a_profile_path_is_relative_to_the_configuration_file(tmp_path):
    write_profile(tmp_path, 'values.h2 = { address = 40003, type = "uint16" }', header="base = 40001\n")
    source = ModbusSource.model_validate(TCP_SETTINGS | {"profile": "custom.toml"}, context={"directory": tmp_path})
    assert source.resolved_profile.values["h2"].address == 2


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"profile": "opt100"}, "did you mean 'vaisala-opt100'"),
        ({"profile": "template"}, "unknown profile 'template'"),
        ({"profile": "absent.toml"}, "cannot read"),
        ({"profile": "mr-msense-dga-2-3"}, "add word_order"),
        ({"host": None}, "exactly one of host"),
        ({"serial": "tty"}, "exactly one of host"),
        ({"host": "127.0.0.1:502"}, "no scheme, port or path"),
        ({"host": None, "serial": "tty", "framing": "tcp"}, "remove `framing`"),
        ({"baud": 9600}, "require `serial`"),
        ({"framing": "rtu", "unit": 0}, "broadcast"),
        ({"address_offset": -1}, "maps to protocol address -1"),
    ],
)
def test_an_invalid_table_is_rejected_with_the_cause(overrides, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        ModbusSource(**TCP_SETTINGS | overrides)


def test_sources_on_one_bus_must_have_equal_link_settings(tmp_path):
    check_buses({"T1": ModbusSource(**TCP_SETTINGS), "T2": ModbusSource(**TCP_SETTINGS, unit=2, timeout_seconds=9)})
    with pytest.raises(ValueError, match=r"T1 and T2 share .* `framing`"):
        check_buses({"T1": ModbusSource(**TCP_SETTINGS), "T2": ModbusSource(**TCP_SETTINGS, framing="rtu")})
    port_path, symlink_path = tmp_path / "tty", tmp_path / "by-id"
    symlink_path.symlink_to(port_path)
    first_source = ModbusSource(serial=str(port_path), profile="vaisala-opt100")
    with pytest.raises(ValueError, match="`parity` is even and none"):
        check_buses({"T1": first_source, "T2": ModbusSource(serial=str(port_path), profile="vaisala-mht410")})
    with pytest.raises(ValueError, match="same `serial`"):
        check_buses({"T1": first_source, "T2": ModbusSource(serial=str(symlink_path), profile="vaisala-opt100")})


def test_validating_a_table_loads_neither_pymodbus_nor_numpy():
    script = (
        f"import sys; from monitor.config.modbus import ModbusSource; ModbusSource(**{TCP_SETTINGS});"
        "print({'pymodbus', 'numpy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
