"""Failures that other Modbus collectors have had in the field, each against a real socket or a pseudo-terminal."""

import importlib.metadata
import itertools
import math
import random
import time

import pytest

from monitor.config.modbus import ModbusSource
from monitor.domain.samples import Quality
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.inference.models.file import load_model
from tests.acquisition.modbus.fake_device import (
    DEVICE_BUSY,
    GAS_PPM,
    OneShotFault,
    append_crc,
    build_opt100_registers,
    pack_registers,
)
from tests.acquisition.modbus.helpers import get_quality, get_usable_values
from tests.servers import wait_until

# Three requests of equal length, whose RTU replies are indistinguishable.
THREE_BLOCK_PROFILE = """unit = 240
[values]
ch4 = { address = 20, type = "float32", word_order = "low-first" }
c2h6 = { address = 26, type = "float32", word_order = "low-first" }
h2 = { address = 34, type = "float32", word_order = "low-first" }
"""
# `continuous` disables the verification reads, which would hide an error in the bus.
CONTINUOUS_PROFILE = "continuous = true\n" + THREE_BLOCK_PROFILE
THREE_BLOCK_PPM = {name: GAS_PPM[name] for name in ("h2", "ch4", "c2h6")}
INT16_PROFILE = "[values]\n" + "".join(
    f'{name} = {{ address = {address}, type = "int16", scale = 0.1, missing = [0x8000] }}\n'
    for address, name in enumerate(GAS_PPM)
)
INT32_PROFILE = """[values]
h2 = { address = 0, type = "int32", missing = [0x7FFFFFFF] }
c2h2 = { address = 2, type = "int32" }
"""
UNIT_IDS = (1, 2, 3)


def build_three_units():
    return {unit_id: build_opt100_registers(h2=10.0 * unit_id) for unit_id in UNIT_IDS}


def assert_late_reply_corrupts_no_sample(device, poller, address, delay_s):
    poller.wait_for_sample()
    device.on_request = late_reply = OneShotFault(delay_s, address)
    wait_until(lambda: late_reply.has_triggered)
    poller.wait_for_sample(sample_count=4)
    assert all(get_usable_values(sample) == THREE_BLOCK_PPM for sample in poller.get_samples())


def test_a_late_tcp_reply_is_not_assigned_to_another_gas(start_device, start_poller, write_profile):
    device = start_device("tcp")
    poller = start_poller(T1=device.get_settings(profile=write_profile(THREE_BLOCK_PROFILE), timeout_seconds=0.1))
    assert_late_reply_corrupts_no_sample(device, poller, 20, 0.15)


@pytest.mark.parametrize("link_type", ["rtu", "pty"])
@pytest.mark.parametrize("delay_s", [0.15, 0.3])
def test_a_late_rtu_reply_is_not_assigned_to_another_gas(start_device, start_poller, write_profile, link_type, delay_s):
    device = start_device(link_type)
    poller = start_poller(T1=device.get_settings(profile=write_profile(CONTINUOUS_PROFILE), timeout_seconds=0.1))
    assert_late_reply_corrupts_no_sample(device, poller, 26, delay_s)


def test_two_consecutive_late_rtu_replies_are_not_assigned_to_another_gas(start_device, start_poller, write_profile):
    device, delays_s = start_device("rtu"), iter([0.3, 0.35])  # the duplicate reply arrives after the wait for it

    def delay_reply(request):
        time.sleep(next(delays_s, 0.02) if request.address == 26 else 0.02)

    device.on_request = delay_reply
    poller = start_poller(T1=device.get_settings(profile=write_profile(CONTINUOUS_PROFILE), timeout_seconds=0.1))
    poller.wait_for_sample()
    assert all(get_usable_values(sample) == THREE_BLOCK_PPM for sample in poller.get_samples())


def test_a_reply_of_the_wrong_length_is_discarded(start_device, start_poller):
    device = start_device("rtu")
    device.on_request = OneShotFault(append_crc(bytes([240, 3, 4, 0, 0, 0x40, 0x40])), address=20)
    poller = start_poller(T1=device.get_settings(timeout_seconds=0.1))
    poller.wait_for_sample()
    assert all(get_usable_values(sample) == GAS_PPM for sample in poller.get_samples())


@pytest.mark.parametrize("link_type", ["tcp", "rtu"])
def test_polls_after_a_late_reply_are_not_one_transaction_behind(start_device, start_poller, link_type):
    device = start_device(link_type)
    device.on_request = late_reply = OneShotFault(0.15, address=20)
    poller = start_poller(T1=device.get_settings(timeout_seconds=0.1))
    poller.wait_for_sample()
    assert late_reply.has_triggered
    for h2_ppm in (30.5, 40.5):
        device.units[240] = build_opt100_registers(h2=h2_ppm)
        assert get_usable_values(poller.wait_for_sample()) == GAS_PPM | {"h2": h2_ppm}
    assert poller.get_condition_states("link") == [False]


@pytest.mark.parametrize(("link_type", "action"), [("tcp", "drop"), ("pty", "drop"), ("tcp", DEVICE_BUSY)])
def test_an_unresponsive_or_busy_unit_does_not_starve_the_others(start_device, start_poller, link_type, action):
    device = start_device(link_type, build_three_units())
    device.on_request = lambda request: action if request.unit_id == 2 else None
    settings = device.get_settings(timeout_seconds=0.1, poll_seconds=0.05)
    poller = start_poller(**{f"T{unit_id}": settings | {"unit": unit_id} for unit_id in UNIT_IDS})
    poller.wait_for_sample("T1", 12)
    poller.wait_for_sample("T3")
    assert {get_usable_values(sample)["h2"] for sample in poller.get_samples("T3")} == {30.0}
    assert not poller.get_samples("T2")
    counters = poller.get_poll_counters()["T2"]
    assert counters["poll_failures"] == counters["polls"] > 0
    if action == "drop":  # without the backoff, every round of polls would include a timeout
        assert counters["polls_skipped"] > counters["polls"]
    assert poller.get_condition_states("link", "T1") == poller.get_condition_states("link", "T3") == [False]


@pytest.mark.parametrize("link_type", ["tcp", "pty"])
def test_units_on_one_bus_share_a_connection_and_requests_never_overlap(start_device, start_poller, link_type):
    device = start_device(link_type, build_three_units())
    device.on_request = lambda _: time.sleep(0.002)
    settings = device.get_settings(poll_seconds=0.001)
    poller = start_poller(**{f"T{unit_id}": settings | {"unit": unit_id} for unit_id in UNIT_IDS})
    for unit_id in UNIT_IDS:
        assert get_usable_values(poller.wait_for_sample(f"T{unit_id}"))["h2"] == 10.0 * unit_id
    assert device.overlap_count == 0
    assert device.connection_count == (1 if link_type == "tcp" else 0)


def test_requests_to_the_mht410_are_one_second_apart(start_device, start_poller):
    device = start_device("pty", {240: pack_registers(0, ">f", 21.9, low_first=True) | {512: 0}})
    request_times_s = []
    device.on_request = lambda _: request_times_s.append(time.monotonic())
    start_poller(T1=device.get_settings(profile="vaisala-mht410"))
    wait_until(lambda: len(request_times_s) == 2)
    assert request_times_s[1] - request_times_s[0] >= 1


def test_a_monitor_that_requires_a_request_gap_is_read(start_device, start_poller, write_profile):
    device, request_times_s = start_device("pty"), [0.0]

    def drop_early_request(_):
        request_times_s.append(time.monotonic())
        return "drop" if request_times_s[-1] - request_times_s[-2] < 0.05 else None

    device.on_request = drop_early_request
    profile_path = write_profile("request_gap_seconds = 0.05\n" + THREE_BLOCK_PROFILE)
    poller = start_poller(T1=device.get_settings(profile=profile_path))
    assert get_usable_values(poller.wait_for_sample()) == THREE_BLOCK_PPM
    assert min(later_s - earlier_s for earlier_s, later_s in itertools.pairwise(request_times_s)) >= 0.05


def test_a_nan_or_sentinel_at_any_address_invalidates_only_that_gas(start_device, start_poller, write_profile):
    int16_registers = {address: round(value * 10) for address, value in enumerate(GAS_PPM.values())}
    device = start_device(units={240: build_opt100_registers(), 1: int16_registers})
    poller = start_poller(T1=device.get_settings(), T2=device.get_settings(profile=write_profile(INT16_PROFILE)))
    for address, missing_gas in enumerate(GAS_PPM):
        device.units = {240: build_opt100_registers(**{missing_gas: math.nan}), 1: int16_registers | {address: 0x8000}}
        for sample in (poller.wait_for_sample("T1"), poller.wait_for_sample("T2")):
            assert get_usable_values(sample) == {name: ppm for name, ppm in GAS_PPM.items() if name != missing_gas}
            assert get_quality(sample, missing_gas) == Quality.MISSING


def test_values_during_warm_up_raise_no_gas_alarm_and_affect_no_rate(start_device, start_poller, write_profile):
    sentinel_registers = pack_registers(0, ">I", 0x7FFFFFFF) | pack_registers(2, ">I", 0x7FFFFFFF)
    device = start_device(units={240: build_opt100_registers(c2h2=900.0, h2=math.nan) | {0: 1}, 1: sentinel_registers})
    poller = start_poller(T1=device.get_settings(), T2=device.get_settings(profile=write_profile(INT32_PROFILE)))
    assert get_quality(poller.wait_for_sample("T1", 10), "c2h2") == Quality.WARMING_UP
    sample = poller.wait_for_sample("T2")
    assert (get_quality(sample, "h2"), get_quality(sample, "c2h2")) == (Quality.MISSING, Quality.IMPOSSIBLE)

    engine = Engine([Transformer("T1"), Transformer("T2")], load_model())
    assert [event for event in engine.process_batch(poller.emitted_items[:]).events if event.kind == "gas"] == []
    for asset in ("T1", "T2"):
        assert engine.get_status(asset).reading == engine.get_status(asset).rates_ppm_per_day == {}


@pytest.mark.parametrize("link_type", ["tcp", "rtu"])
def test_polling_recovers_from_an_outage_at_start_up_and_from_a_power_cycle(start_device, start_poller, link_type):
    device = start_device(link_type)
    device.stop()
    poller = start_poller(T1=device.get_settings(timeout_seconds=0.1))
    for h2_ppm in (30.5, 40.5):
        device.stop()
        assert "Connection refused" in poller.wait_for_condition("link").message
        device.units[240], device.requests = build_opt100_registers(h2=h2_ppm), []
        device.start()
        assert get_usable_values(poller.wait_for_sample())["h2"] == h2_ppm
        assert (240, 3, 201, 2) in device.requests  # the identity check
    assert poller.get_condition_states("link") == [True, False, True, False]


def test_a_monitor_that_accepts_connections_but_never_replies_does_not_block_the_poller(start_device, start_poller):
    hung_device, healthy_device = start_device(), start_device()
    hung_device.on_request = lambda _: "drop"
    poller = start_poller(T1=hung_device.get_settings(timeout_seconds=0.05), T2=healthy_device.get_settings())
    assert "no reply within 0.05 s" in poller.wait_for_condition("link").message
    assert poller.is_alive()
    assert get_usable_values(poller.wait_for_sample("T2")) == GAS_PPM
    hung_device.on_request = lambda _: None
    assert get_usable_values(poller.wait_for_sample()) == GAS_PPM


def test_stop_does_not_wait_for_a_pending_request(start_device, start_poller):
    device = start_device()
    device.on_request = lambda _: "drop"
    poller = start_poller(T1=device.get_settings(timeout_seconds=600))
    wait_until(lambda: device.requests)
    poller.stop_and_join()
    assert not poller.is_alive()


def test_pymodbus_is_pinned_to_the_installed_minor_version_which_reads_a_monitor(start_device, start_poller):
    major, minor = map(int, importlib.metadata.version("pymodbus").split(".")[:2])
    (requirement,) = [line for line in importlib.metadata.requires("dga-monitor") if line.startswith("pymodbus")]
    assert f">={major}.{minor}" in requirement
    assert f"<{major}.{minor + 1}" in requirement
    assert get_usable_values(start_poller(T1=start_device().get_settings()).wait_for_sample()) == GAS_PPM


def test_losing_40_percent_of_requests_raises_no_link_alarm(start_device, start_poller):
    device, rng = start_device(), random.Random(1)
    device.on_request = lambda _: "close" if rng.random() < 0.4 else None
    poller = start_poller(T1=device.get_settings())
    poller.wait_for_sample(sample_count=8)
    assert poller.get_condition_states("link") == [False]
    assert all(get_usable_values(sample) == GAS_PPM for sample in poller.get_samples())


def test_a_stale_value_is_unreliable_while_its_valid_bit_is_clear(start_device, start_poller):
    values = {"co": 310.5, "h2": 21.9, "water": 6.2, "oil_temperature": -12.5}
    registers = {**pack_registers(2 * index, ">f", value) for index, value in enumerate(values.values())}
    device = start_device("pty", {1: registers}, dict.fromkeys(range(18), 0) | {14: 1, 15: 1, 16: 1})
    settings = device.get_settings(profile="mr-msense-dga-2-3", word_order="high-first")
    assert ModbusSource(**settings).cycle_s is None
    poller = start_poller(T1=settings)
    assert get_usable_values(poller.wait_for_sample()) == values
    device.discrete_inputs = device.discrete_inputs | {3: 1}
    assert poller.wait_for_condition("device-alarm").message.endswith("on: H2.")
    device.discrete_inputs = device.discrete_inputs | {3: 0, 15: 0, 17: 1}
    sample = poller.wait_for_sample()
    assert get_usable_values(sample) == {"co": 310.5, "oil_temperature": -12.5}
    assert (get_quality(sample, "h2"), get_quality(sample, "water")) == (Quality.UNRELIABLE, Quality.MISSING)
    assert poller.get_condition_states("device-alarm") == [False, True]
