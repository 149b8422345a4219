"""Synthetic gas histories, and helpers that replay them through an engine and select its events."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from monitor.domain.events import Mark
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import ALL_GOOD, Sample
from monitor.domain.timestamps import DAY_S, HOUR_S, parse_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.inference.models.file import load_model

START_S = parse_time("2026-01-01")
HEALTHY_PPM = {"h2": 30.0, "ch4": 20.0, "c2h6": 15.0, "c2h4": 10.0, "c2h2": 0.3, "co": 300.0, "co2": 2500.0}
NOISE_PPM = {"h2": 0.8, "ch4": 0.7, "c2h6": 0.9, "c2h4": 0.4, "c2h2": 0.1, "co": 2.0, "co2": 15.0, "composite": 1.0}
# Half of the repeatability that Vaisala states for the OPT100, taken as one standard deviation.
OPT100_NOISE_PPM = {"h2": 7.5, "ch4": 5, "c2h6": 5, "c2h4": 5, "c2h2": 0.5, "co": 7.5, "co2": 62}
# The fraction of each gas in the total that a fault generates.
ARC_MIX = {"h2": 0.35, "ch4": 0.07, "c2h6": 0.01, "c2h4": 0.17, "c2h2": 0.4}
THERMAL_MIX = {"h2": 0.12, "ch4": 0.3, "c2h6": 0.08, "c2h4": 0.5}
CORONA_MIX = {"h2": 0.94, "ch4": 0.055, "c2h6": 0.005}
STRAY_GASSING_MIX = {"h2": 0.6, "ch4": 0.15, "c2h6": 0.25}
# Inspected faults of IEC TC 10 (Duval and dePablo, IEEE Electrical Insulation Magazine 17(2), 2001).
INSPECTED_D1_PPM = {"h2": 305, "ch4": 100, "c2h6": 33, "c2h4": 161, "c2h2": 541}
INSPECTED_T3_PPM = {"h2": 6709, "ch4": 10500, "c2h6": 1400, "c2h4": 17700, "c2h2": 750}

get_model = cache(load_model)


def to_time_s(day):
    """Convert days since START_S to a Unix time."""
    return START_S + day * DAY_S


def get_event_day(event):
    return (parse_time(event.time) - START_S) / DAY_S


def make_sample(day, ppm_by_gas, quality=None, asset="T1", **sample_fields):
    """Build a sample. `quality` is one Quality for all of `ppm_by_gas`, or a dict of Quality by gas."""
    quality_by_gas = quality if isinstance(quality, dict) else dict.fromkeys(ppm_by_gas, quality or 0)
    quality_codes = bytes(quality_by_gas.get(name, 0) for name in QUANTITIES) if quality else ALL_GOOD
    values = tuple(float(ppm_by_gas.get(name, np.nan)) for name in QUANTITIES)
    return Sample(asset, to_time_s(day), values, quality_codes, **sample_fields)


def make_laboratory_sample(day, ppm_by_gas):
    return make_sample(day, ppm_by_gas, source="lab")


def make_mark(day, maintenance, performed_day=None):
    """Build a Mark that is entered on `day`, optionally back-dated to `performed_day`."""
    performed_at_s = to_time_s(day if performed_day is None else performed_day)
    return Mark(asset="T1", time_s=to_time_s(day), by="ann", maintenance=maintenance, performed_at_s=performed_at_s)


def make_ramp(mix, ppm_per_day, start_day, end_day=np.inf):
    """Return a signal that rises linearly from `start_day` to `end_day`, and is constant afterwards."""
    return lambda day, gas: mix.get(gas, 0) * ppm_per_day * (min(max(day, start_day), end_day) - start_day)


def make_step(mix, ppm, start_day, end_day=np.inf):
    """Return a signal that adds `ppm` from `start_day` until `end_day`."""
    return lambda day, gas: mix.get(gas, 0) * ppm * (start_day <= day < end_day)


def generate_history(
    duration_days, *signals, base_ppm=HEALTHY_PPM, cycle_hours=4.0, noise=1.0, gain=None, quality=None, digits=1, seed=0
):
    """Generate evenly spaced samples of the gases in `base_ppm`, rounded to `digits` decimals.

    Each of `signals` maps a day and a gas to the ppm to add. `gain` and `quality` are functions of the day. `noise` is
    a factor on NOISE_PPM, or a dict of standard deviations in ppm.
    """
    rng, samples = np.random.default_rng(seed), []
    sigmas_ppm = [noise[gas] if isinstance(noise, dict) else noise * NOISE_PPM[gas] for gas in base_ppm]
    sample_count = round(duration_days * DAY_S / HOUR_S / cycle_hours)
    for index, errors_ppm in enumerate(rng.normal(0, sigmas_ppm, (sample_count, len(base_ppm))).tolist()):
        day = index * cycle_hours / 24
        gain_factor = gain(day) if gain else 1.0
        measured_ppm = {}
        for (gas, ppm), error_ppm in zip(base_ppm.items(), errors_ppm, strict=True):
            true_ppm = ppm + sum([signal(day, gas) for signal in signals])
            measured_ppm[gas] = round(max(gain_factor * true_ppm + error_ppm, 0), digits)
        samples.append(make_sample(day, measured_ppm, quality(day) if quality else None))
    return samples


def overwrite_samples(samples, ppm_by_gas, start_day, end_day):
    """Return `samples` with the values of `ppm_by_gas` from `start_day` until `end_day`. Each varies by a few percent.

    The values of a placeholder, which are all equal, do not vary.
    """
    rng = np.random.default_rng(len(samples))
    relative_sigma = 0.03 if len(set(ppm_by_gas.values())) > 1 else 0.0

    def overwrite_values(sample):
        new_ppm = {gas: round(ppm * rng.normal(1, relative_sigma), 1) for gas, ppm in ppm_by_gas.items()}
        values = tuple(float(new_ppm.get(name, value)) for name, value in zip(QUANTITIES, sample.values, strict=True))
        return replace(sample, values=values)

    start_s, end_s = to_time_s(start_day), to_time_s(end_day)
    return [overwrite_values(sample) if start_s <= sample.time_s < end_s else sample for sample in samples]


def to_live_samples(samples, clock_error_s=0.0):
    """Receive each sample at its true time, from a monitor whose clock is `clock_error_s` ahead."""
    return [replace(sample, time_s=sample.time_s + clock_error_s, received_s=sample.time_s) for sample in samples]


def merge_by_time(*input_lists):
    return sorted([*inputs for inputs in input_lists], key=lambda engine_input: engine_input.time_s)


def create_engine(saved_state=None, **transformer_fields):
    """Create an engine with the single transformer T1."""
    saved_states = {"T1": saved_state} if saved_state else {}
    return Engine([Transformer("T1", **transformer_fields)], get_model(), "configuration-1", saved_states, "north")


def replay_inputs(inputs, **transformer_fields):
    """Return the events that a new engine emits for `inputs`."""
    return create_engine(**transformer_fields).process_batch(inputs).events


def select_callouts(events, kind="gas"):
    """Return the events that require a response: a warning or critical alarm that is raised or escalated."""
    return [
        event
        for event in events
        if event.kind == kind and event.event in ("raised", "escalated") and event.severity != "advisory"
    ]


def select_events(events, alarm, *event_names):
    """Return the events of `alarm` that have one of `event_names`; by default all but reminders."""
    return [
        event
        for event in events
        if event.alarm == alarm and (event.event in event_names if event_names else event.event != "reminder")
    ]


def get_transitions(events, alarm="gas"):
    """Return (event name, severity) for each event of `alarm` except reminders."""
    return [(event.event, event.severity) for event in select_events(events, alarm)]
