"""Decoding of registers, and the planning of requests."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.acquisition.modbus.decode import decode_measurement, decode_value
from monitor.acquisition.modbus.identity import find_mismatch, score_word_order
from monitor.acquisition.modbus.registers import Block, get_words, plan_blocks
from monitor.config.modbus_profile import (
    TEMPLATE_PATH,
    WORD_COUNT_BY_TYPE,
    AddressRange,
    ValuePoint,
    list_shipped_profiles,
    load_profile,
)
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE, Quantity
from monitor.domain.samples import Quality
from monitor.domain.units import Unit
from monitor.simulation.encode import encode_registers

HYDROGEN, OIL_TEMPERATURE = QUANTITY_TABLE["h2"], QUANTITY_TABLE["oil_temperature"]
WORD_ORDERS = ["high-first", "low-first"]
PROFILE_NAMES = [*list_shipped_profiles(), str(TEMPLATE_PATH)]
SCALED_INT16 = {"type": "int16", "scale": 0.1, "missing": [0x8000], "clipped_high": [0x7FFF], "clipped_low": [0x8001]}
BOUNDARY_WORDS = [0, 1, 0x7F80, 0x7FC0, 0x7FFF, 0x8000, 0x8001, 0xFF80, 0xFFFF]

profile_strategy = st.sampled_from([load_profile(name, order) for name in PROFILE_NAMES for order in WORD_ORDERS])
word_strategy = st.integers(0, 0xFFFF) | st.sampled_from(BOUNDARY_WORDS)


def create_point_strategy(quantity):
    return st.builds(
        ValuePoint,
        address=st.just(0),
        type=st.sampled_from(list(WORD_COUNT_BY_TYPE)),
        word_order=st.sampled_from(WORD_ORDERS),
        swap_bytes=st.booleans(),
        scale=st.floats(1e-300, 1e300) | st.sampled_from([0.1, 1.0]),
        unit=st.sampled_from([None, *quantity.input_units]),
        maximum=st.none() | st.floats(1e-3, 1e6),
        detection_limit=st.floats(0, 10),
        clipped_high=st.tuples(word_strategy),
        clipped_low=st.tuples(word_strategy),
    )


@pytest.mark.parametrize("quantity", [HYDROGEN, OIL_TEMPERATURE], ids=lambda quantity: quantity.name)
@given(st.data(), st.lists(word_strategy, min_size=4, max_size=4))
def test_any_words_decode_to_a_bounded_value_or_an_unusable_quality(quantity, data, words):
    point = data.draw(create_point_strategy(quantity))
    value, quality = decode_value(quantity, point, words[: point.address_count])
    assert not math.isinf(value)
    assert quality >= Quality.MISSING or -1000 <= value <= 1e6


@settings(max_examples=50)
@given(profile_strategy, st.data())
def test_any_registers_decode_without_a_usable_denormal(profile, data):
    registers = {key: data.draw(word_strategy) for key in encode_registers(profile, {})}
    measurement = decode_measurement(profile, registers)
    for name, value, quality in zip(QUANTITIES, measurement.values, measurement.quality, strict=True):
        assert quality >= Quality.MISSING or (name in profile.values and (value == 0 or abs(value) >= 1e-4))
    assert abs(score_word_order(profile, registers)) <= len(profile.values)
    for check in profile.checks:
        error = find_mismatch(profile, check, get_words(check, registers))
        assert error is None or (str(error) and error.hint)


@given(profile_strategy, st.data())
def test_encoded_values_round_trip_and_never_indicate_the_opposite_word_order(profile, data):
    values = {name: data.draw(st.integers(51, 30000)) / 10 for name in profile.values}
    registers = encode_registers(profile, values)
    measurement = decode_measurement(profile, registers)
    assert {name: measurement.values[QUANTITIES.index(name)] for name in values} == values
    assert all(measurement.quality[QUANTITIES.index(name)] < Quality.MISSING for name in values)
    assert score_word_order(profile, registers) >= 0


@given(st.lists(st.integers(0, 200), min_size=1), st.integers(0, 400), st.integers(1, 400))
def test_requests_split_no_point_and_read_only_defined_addresses(float_indices, range_start, range_length):
    points = [ValuePoint(address=2 * index, type="float32") for index in float_indices]
    defined_range = AddressRange(address=range_start, count=range_length)
    blocks = plan_blocks(points, [defined_range])
    defined_keys = {*Block.from_point(point).register_keys for point in (*points, defined_range)}
    assert all(block.address_count <= 125 and set(block.register_keys) <= defined_keys for block in blocks)
    assert all(any(block.address <= point.address <= block.end_address - 2 for block in blocks) for point in points)


@pytest.mark.parametrize(
    ("point_fields", "words", "expected_value", "expected_quality"),
    [
        ({"type": "float32"}, [0x4040, 0], 3.0, Quality.GOOD),  # the worked example in the OPT100's guide
        ({"type": "float32", "word_order": "low-first"}, [0x4040, 0], 2.3049e-41, Quality.IMPOSSIBLE),
        ({"type": "float32", "swap_bytes": True}, [0x8340, 0x3333], 4.1, Quality.GOOD),
        ({"type": "float32", "detection_limit": 5}, [0x4040, 0], 5, Quality.BELOW_DETECTION),
        ({"type": "uint32"}, [12, 0], 786432, Quality.IMPOSSIBLE),
        ({"type": "uint16", "unit": "percent", "scale": 0.01}, [210], 21000, Quality.GOOD),
        (SCALED_INT16, [123], 12.3, Quality.GOOD),
        (SCALED_INT16, [0x8001], 0, Quality.BELOW_DETECTION),
        (SCALED_INT16 | {"maximum": 5000}, [0x7FFF], 3276.7, Quality.ABOVE_RANGE),
        (SCALED_INT16 | {"maximum": 2000}, [0x7FFF], 2000, Quality.ABOVE_RANGE),
    ],
)
def test_words_decode_to_the_expected_value_and_quality(point_fields, words, expected_value, expected_quality):
    value, quality = decode_value(HYDROGEN, ValuePoint(address=0, **point_fields), words)
    assert (value, quality) == (pytest.approx(expected_value, rel=1e-4, abs=0), expected_quality)


def test_fahrenheit_is_converted_to_celsius():
    assert decode_value(OIL_TEMPERATURE, ValuePoint(address=0, type="int16", unit="degF"), [104]) == (40, Quality.GOOD)


def test_a_quantity_supplies_its_own_units_and_range():
    power = Quantity("power", "Power", unit="W", input_units={"MW": Unit(1e6)}, minimum=-1e9, maximum=1e9)
    point = ValuePoint(address=0, type="int16", unit="MW")
    assert decode_value(power, point, [40]) == (40e6, Quality.GOOD)
    assert decode_value(power, point, [0x10000 - 40]) == (-40e6, Quality.GOOD)
    assert decode_value(power, point, [4000]) == (4e9, Quality.IMPOSSIBLE)


def test_a_signed_quantity_below_detection_is_missing_instead_of_zero(write_profile):
    path = write_profile(
        '[values]\nh2 = { address = 0, type = "int16", clipped_low = [0x8001] }\n'
        'oil_temperature = { address = 1, type = "int16", clipped_low = [0x8001] }'
    )
    quality = decode_measurement(load_profile(path), {(3, 0): 0x8001, (3, 1): 0x8001}).quality
    assert quality[QUANTITIES.index("h2")] == Quality.BELOW_DETECTION
    assert quality[QUANTITIES.index("oil_temperature")] == Quality.MISSING


def get_active_alarms(measurement):
    return [(alarm.flag.kind, alarm.details) for alarm in measurement.alarms if alarm.is_active]


def test_the_mht410_hydrogen_alarm_does_not_invalidate_the_hydrogen_value():
    profile = load_profile("vaisala-mht410")
    registers = {(3, 0): 0, (3, 1): 0x4348, (3, 16): 0, (3, 17): 0x4040, (3, 26): 0, (3, 27): 0x4220}
    alarm_measurement = decode_measurement(profile, registers | {(3, 512): 0x40})
    fault_measurement = decode_measurement(profile, registers | {(3, 512): 0x10})
    assert [value for value in alarm_measurement.values if not math.isnan(value)] == [200, 3, 40]
    assert (alarm_measurement.quality[0], fault_measurement.quality[0]) == (Quality.GOOD, Quality.UNRELIABLE)
    assert get_active_alarms(alarm_measurement) == [("gas", ("H2",))]
    assert get_active_alarms(fault_measurement) == [("monitor", ("hydrogen measurement",))]
