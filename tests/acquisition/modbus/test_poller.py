"""The samples and conditions that ModbusPoller emits for a fake device."""

import itertools
import math
import random
import time

import pytest

from monitor.acquisition.modbus.poller import ModbusPoller
from monitor.config.modbus import ModbusSource
from monitor.domain.samples import Quality, Sample
from tests.acquisition.modbus.fake_device import (
    DEVICE_FAILURE,
    GAS_PPM,
    OneShotFault,
    build_opt100_registers,
    pack_registers,
)
from tests.acquisition.modbus.helpers import get_quality, get_usable_values
from tests.servers import wait_until

TWO_BLOCK_PROFILE = '[values]\nh2 = { address = 0, type = "uint16" }\nc2h2 = { address = 9, type = "uint16" }\n'


@pytest.mark.parametrize("link_type", ["tcp", "rtu", "pty"])
def test_the_opt100_is_read_only_at_documented_addresses(start_device, start_poller, link_type):
    device = start_device(link_type)
    poller = start_poller(T1=device.get_settings())
    sample = poller.wait_for_sample()
    assert get_usable_values(sample) == GAS_PPM  # as shortest decimals, and without the chamber temperature
    assert not sample.has_source_time
    assert {request.function_code for request in device.requests} == {3}
    assert {*request.addresses for request in device.requests} <= build_opt100_registers().keys()
    for name in ("link", "identity", "device-alarm"):
        assert poller.get_condition_states(name) == [False]


def test_the_opt100_alarm_detail_registers_are_optional(start_device, start_poller):
    registers = {address: word for address, word in build_opt100_registers().items() if address not in (10, 14)}
    poller = start_poller(T1=start_device(units={240: registers | {5: 1}}).get_settings())
    assert get_usable_values(poller.wait_for_sample()) == GAS_PPM
    assert poller.get_condition_states("device-alarm") == [True]


def test_status_flags_and_the_range_determine_the_quality(start_device, start_poller):
    device = start_device(units={240: build_opt100_registers(h2=92600.0) | {0: 0xFF00}})  # the mask is bit 0
    poller = start_poller(T1=device.get_settings())
    sample = poller.wait_for_sample()
    assert get_usable_values(sample)["h2"] == 92600
    assert (get_quality(sample, "h2"), get_quality(sample, "ch4")) == (Quality.ABOVE_RANGE, Quality.GOOD)
    for status_registers, expected_quality in (({0: 1}, Quality.WARMING_UP), ({2: 0}, Quality.UNRELIABLE)):
        device.units[240] = build_opt100_registers() | status_registers
        sample = poller.wait_for_sample()
        assert {get_quality(sample, name) for name in GAS_PPM} == {expected_quality}


def test_a_wrong_word_order_blocks_samples_until_the_hinted_setting_is_applied(start_device, start_poller):
    device = start_device(units={240: build_opt100_registers(low_first=False)})
    poller = start_poller(T1=device.get_settings(), T2=device.get_settings(word_order="high-first"))
    condition = poller.wait_for_condition("identity")
    assert (condition.kind, condition.severity) == ("monitor", "warning")
    assert condition.message.endswith("holding registers 201-202 has the opposite word order.")
    assert 'word_order = "high-first"' in condition.hint
    assert get_usable_values(poller.wait_for_sample("T2")) == GAS_PPM
    assert not poller.get_samples()
    assert poller.get_condition_states("link") == [False]


@pytest.mark.parametrize("constant_registers", [{201: 7, 202: 7}, {201: None}], ids=["different", "rejected"])
def test_a_device_replaced_on_an_open_connection_yields_no_sample(start_device, start_poller, constant_registers):
    device = start_device()
    poller = start_poller(T1=device.get_settings())
    poller.wait_for_sample()
    device.units[240] = build_opt100_registers(h2=77.0) | constant_registers
    assert "Correct the profile, unit or address_offset" in poller.wait_for_condition("identity").hint
    device.units[240] = build_opt100_registers()
    poller.wait_for_sample()
    assert all(get_usable_values(sample) == GAS_PPM for sample in poller.get_samples())
    assert poller.get_condition_states("identity") == [False, True, False]


def test_a_wrong_word_order_is_detected_from_the_values_alone(start_device, start_poller, write_profile):
    device = start_device(units={1: pack_registers(0, ">f", 3.0, low_first=True)})
    profile_path = write_profile('values.c2h2 = { address = 0, type = "float32" }')
    poller = start_poller(T1=device.get_settings(profile=profile_path))
    assert 'word_order = "low-first"' in poller.wait_for_condition("identity").hint
    device.units[1] = {0: 0x4120, 1: 0x4220}  # plausible in both word orders, so the condition must stay active
    request_count = len(device.requests)
    wait_until(lambda: len(device.requests) > request_count + 3)
    assert not poller.get_samples()


def test_an_impossible_float_invalidates_only_that_gas(start_device, start_poller):
    device = start_device(units={240: build_opt100_registers(c2h2=2.3e-41, co=math.inf)})
    sample = start_poller(T1=device.get_settings()).wait_for_sample()
    assert get_quality(sample, "c2h2") == get_quality(sample, "co") == Quality.IMPOSSIBLE
    assert get_usable_values(sample)["h2"] == GAS_PPM["h2"]


def test_a_sample_never_mixes_the_blocks_of_two_measurements(start_device, start_poller, write_profile):
    device, request_counter = start_device(units={1: {0: 0, 9: 0}}), itertools.count()

    def change_values_every_seventh_request(_):
        device.units[1] = dict.fromkeys((0, 9), next(request_counter) // 7)

    device.on_request = change_values_every_seventh_request
    poller = start_poller(T1=device.get_settings(profile=write_profile(TWO_BLOCK_PROFILE), poll_seconds=0.001))
    poller.wait_for_sample(sample_count=40)
    value_pairs = {(values["h2"], values["c2h2"]) for values in map(get_usable_values, poller.get_samples())}
    assert len(value_pairs) > 10
    assert all(h2_ppm == c2h2_ppm for h2_ppm, c2h2_ppm in value_pairs)


def test_values_are_not_accepted_under_an_outdated_status(start_device, start_poller):
    device = start_device()
    poller = start_poller(T1=device.get_settings())
    poller.wait_for_sample()

    def start_warm_up_before_gas_block(request):
        if request.address == 20:
            device.units[240] = build_opt100_registers(c2h2=500.0) | {0: 1}

    device.on_request = start_warm_up_before_gas_block
    poller.wait_for_sample(sample_count=3)
    assert all(get_usable_values(sample) in (GAS_PPM, {}) for sample in poller.get_samples())


def test_a_device_alarm_keeps_the_values_and_persists_through_failed_or_invalid_polls(start_device, start_poller):
    device = start_device(units={240: build_opt100_registers() | {5: 1, 14: 0x8082}})
    poller = start_poller(T1=device.get_settings(timeout_seconds=1))
    condition = poller.wait_for_condition("device-alarm")
    assert (condition.kind, condition.severity) == ("gas", "advisory")
    assert condition.message.endswith("on: C2H2, H2.")
    assert "limits that are set in the monitor" in condition.hint
    assert get_usable_values(poller.wait_for_sample()) == GAS_PPM
    device.on_request = lambda _: DEVICE_FAILURE
    assert "exception 4" in poller.wait_for_condition("link").message
    device.units[240] = build_opt100_registers() | {0: 1}  # restarted: warming up, with its alarms cleared
    device.on_request = lambda _: None
    poller.wait_for_sample()
    device.units[240] = build_opt100_registers(**dict.fromkeys(GAS_PPM, math.nan))
    poller.wait_for_sample()
    assert poller.get_condition_states("device-alarm") == [True]
    device.units[240] = build_opt100_registers()
    poller.wait_for_sample()
    assert poller.get_condition_states("device-alarm") == [True, False]


def test_address_offset_selects_each_transformers_registers_on_one_monitor(start_device, start_poller, write_profile):
    device = start_device(units={1: {0: 11, 9: 12, 100: 21, 109: 22, 50: 0}})
    profile_path = write_profile(TWO_BLOCK_PROFILE + '[[status]]\naddress = 50\nmeans = "unreliable"\nshared = true')
    settings = device.get_settings(profile=profile_path)
    poller = start_poller(T1=settings, T2=settings | {"address_offset": 100})
    assert get_usable_values(poller.wait_for_sample("T1")) == {"h2": 11, "c2h2": 12}
    assert get_usable_values(poller.wait_for_sample("T2")) == {"h2": 21, "c2h2": 22}


def test_the_monitors_timestamp_is_used_once_its_clock_is_set(start_device, start_poller, write_profile):
    device = start_device(units={1: {0: 5, 9: 6} | pack_registers(20, ">Q", 0)})
    profile_path = write_profile(TWO_BLOCK_PROFILE + '[timestamp]\naddress = 20\ntype = "uint64"\nscale = 0.001')
    poller = start_poller(T1=device.get_settings(profile=profile_path))
    assert not poller.wait_for_sample().has_source_time
    device.units[1] = {0: 5, 9: 6} | pack_registers(20, ">Q", 1_700_000_000_000)
    sample = poller.wait_for_sample()
    assert (sample.has_source_time, sample.time_s) == (True, 1_700_000_000)
    assert sample.received_s > sample.time_s


def test_warm_up_seconds_extends_the_warm_up_after_the_status_clears(start_device, start_poller, write_profile):
    device = start_device(units={1: {0: 5, 9: 6, 20: 1}})
    status_table = '[[status]]\naddress = 20\nmeans = "warming-up"'
    profile_path = write_profile(f"warm_up_seconds = 3600\n{TWO_BLOCK_PROFILE}{status_table}")
    poller = start_poller(T1=device.get_settings(profile=profile_path))
    poller.wait_for_sample()
    device.units[1][20] = 0
    assert get_quality(poller.wait_for_sample(), "h2") == Quality.WARMING_UP


@pytest.mark.parametrize("link_type", ["tcp", "rtu", "pty"])
def test_a_corrupt_frame_affects_no_value(start_device, start_poller, link_type):
    device = start_device(link_type)
    corrupt_frame = bytes([0, 2, 0, 0, 0, 3, 240, 99, 1]) + random.Random(0).randbytes(40)
    device.on_request = OneShotFault(corrupt_frame, address=20)
    poller = start_poller(T1=device.get_settings(timeout_seconds=0.1))
    poller.wait_for_sample()
    assert all(get_usable_values(sample) == GAS_PPM for sample in poller.get_samples())


def test_the_link_condition_states_the_cause_in_its_message_and_the_fix_in_its_hint(start_poller, tmp_path):
    port_path = tmp_path / "ttyUSB0"
    poller = start_poller(T1={"serial": str(port_path), "profile": "vaisala-opt100", "poll_seconds": 0.01})
    condition = poller.wait_for_condition("link")
    assert condition.message == (
        f"The monitor at {port_path}, unit 240 cannot be read: cannot connect: No such file or directory."
    )
    assert "baud, parity" in condition.hint


def test_the_clock_sets_sample_times_but_does_not_affect_the_schedule(start_device):
    emitted_items, decreasing_times_s = [], itertools.count(time.time(), -3e7)

    def stop_after_three_samples(new_item):
        emitted_items.append(new_item)
        if sum(isinstance(item, Sample) for item in emitted_items) == 3:
            poller.stop()

    sources = {"T1": ModbusSource(**start_device().get_settings())}
    poller = ModbusPoller(sources, stop_after_three_samples, clock=lambda: next(decreasing_times_s))
    poller.run()
    assert emitted_items[-1].time_s < emitted_items[0].time_s - 1e8


def test_an_exception_in_emit_propagates_from_run(start_device):
    def raise_disk_full(_):
        raise OSError("disk full")

    poller = ModbusPoller({"T1": ModbusSource(**start_device().get_settings())}, raise_disk_full)
    with pytest.raises(OSError, match="disk full"):
        poller.run()
    assert not poller.is_alive()
