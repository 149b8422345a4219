"""`dga-monitor probe` against a fake device."""

import json
import re

import pytest

from monitor.cli import main
from tests.acquisition.modbus.fake_device import FakeDevice, build_opt100_registers, pack_registers
from tests.acquisition.modbus.helpers import write_profile


@pytest.fixture
def run_probe(tmp_path, capsys):
    """Run `probe` on one transformer with the given `modbus` table, and return the exit status and the output."""

    def run_command(settings, *arguments):
        entries = ", ".join(f"{key} = {json.dumps(value)}" for key, value in settings.items())
        config_path = tmp_path / "config.toml"
        config_path.write_text(f'[[transformers]]\nname = "T1"\nfluid = "mineral"\nmodbus = {{ {entries} }}\n')
        exit_status = main(["probe", "--config", str(config_path), *arguments])
        return exit_status, "".join(capsys.readouterr())

    return run_command


def test_the_report_shows_raw_words_values_and_the_profile_grade_and_nothing_is_stored(run_probe, tmp_path):
    with FakeDevice() as device:
        exit_status, output = run_probe(device.get_settings(), "t1")
    assert exit_status == 0
    assert re.search(r"c2h2 +FC3 22 +0000 4040 +3 ppm +good", output)
    assert "(vendor manual)" in output
    assert "not tried on hardware" in output
    assert [path.name for path in tmp_path.iterdir()] == ["config.toml"]


def test_each_value_is_shown_in_the_unit_of_its_quantity(run_probe, tmp_path):
    profile_path = write_profile(tmp_path, 'values.oil_temperature = { address = 0, type = "int16", unit = "degF" }')
    with FakeDevice(units={1: {0: 104}}) as device:
        _, output = run_probe(device.get_settings(profile=profile_path))
    assert re.search(r"oil_temperature +FC3 0 +0068 +40 °C +good", output)


def test_a_wrong_word_order_is_reported_with_the_correct_setting(run_probe):
    with FakeDevice(units={240: build_opt100_registers(low_first=False)}) as device:
        exit_status, output = run_probe(device.get_settings())
    assert exit_status == 1
    assert 'Set word_order = "high-first"' in output
    assert re.search(r'3 ppm +with word_order = "high-first" \(plausible\)', output)


def test_a_connection_failure_is_reported_with_its_cause(run_probe):
    exit_status, output = run_probe(FakeDevice().get_settings())  # never started
    assert exit_status == 1
    assert "Connection refused" in output


def test_an_unknown_asset_is_rejected_with_the_valid_names(run_probe):
    expected_output = "dga-monitor: ASSET must be a transformer with a Modbus monitor (T1), got 'T9'\n"
    assert run_probe(FakeDevice().get_settings(), "T9") == (2, expected_output)


@pytest.mark.parametrize(
    ("point_keys", "expected_pattern"),
    [
        ('address = 4, type = "uint32"', r'239\.1 ppm +with type = "float32" \(plausible\)'),
        (
            'address = 4, type = "float32", word_order = "low-first"',
            r'239\.1 ppm +with word_order = "high-first" \(plausible\)',
        ),
        ('address = 5, type = "float32"', r"239\.1 ppm +with address -1, as with a wrong base \(plausible\)"),
        ('address = 7, type = "float32"', "8 ppm +with address -1"),
    ],
)
def test_a_wrong_type_word_order_or_base_is_reported_with_a_plausible_decoding(
    run_probe, tmp_path, point_keys, expected_pattern
):
    profile_path = write_profile(tmp_path, f"values.h2 = {{ {point_keys} }}")
    with FakeDevice(units={1: pack_registers(4, ">f", 239.1) | pack_registers(6, ">f", 8.0)}) as device:
        exit_status, output = run_probe(device.get_settings(profile=profile_path))
    assert exit_status == 1
    assert "PROBLEM" in output
    assert re.search(expected_pattern, output), output


@pytest.mark.parametrize(
    ("gas_overrides", "expected_warning"),
    [
        ({"co": 6.2, "water": 310.5}, "is it swapped with another channel"),
        ({"co": 2750.0, "co2": 310.5}, "co is above co2"),
    ],
)
def test_swapped_channels_produce_a_warning(run_probe, gas_overrides, expected_warning):
    with FakeDevice(units={240: build_opt100_registers(**gas_overrides)}) as device:
        _, output = run_probe(device.get_settings())
    assert expected_warning in output
