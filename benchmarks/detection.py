"""Measures the detector's false alarms and delays: `python -m benchmarks.detection [RECORD]`.

The first part compares the engine with level and rate rules like those of a Vaisala OPT100, on synthetic histories
with that monitor's repeatability. The second replays modified copies of RECORD, a file with one transformer's history.
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from monitor.acquisition.files.history import build_samples
from monitor.cli.file_options import add_history_options, read_series
from monitor.domain.arrays import Floats, SampleColumns
from monitor.domain.quantities import FAULT_GASES, H2
from monitor.domain.samples import Sample
from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S, parse_time
from monitor.inference.diagnosis.limits import CIGRE_PPM
from monitor.normalization.quality import assess_quality, mask_unusable_values
from tests.alerting.helpers import (
    ARC_MIX,
    CORONA_MIX,
    OPT100_NOISE_PPM,
    THERMAL_MIX,
    generate_history,
    make_ramp,
    make_step,
    replay_inputs,
    select_callouts,
    to_time_s,
)

CYCLE_HOURS = 1.5
SAMPLES_PER_DAY = round(24 / CYCLE_HOURS)
ONSET_DAY = 40
FOLLOW_UP_DAYS = 30
TRIAL_COUNT = 10
FAULT_FREE_YEAR_COUNT = 10
FAULT_SIGNALS = {
    "arc, 3 ppm a day": make_ramp(ARC_MIX, 3, ONSET_DAY),
    "overheating, 3 ppm a day": make_ramp(THERMAL_MIX, 3, ONSET_DAY),
    "partial discharge, 3 ppm a day": make_ramp(CORONA_MIX, 3, ONSET_DAY),
    "arc, step of 40 ppm": make_step(ARC_MIX, 40, ONSET_DAY),
    "overheating, step of 40 ppm": make_step(THERMAL_MIX, 40, ONSET_DAY),
}
# The reference rules.
RULE_LAGS_DAYS = (1, 7, 30)
RULE_LIMIT_MARGIN = 1.1  # times the largest increase in a separate fault-free year
RULE_CLEAR_FRACTION = 0.9  # of a rate limit
RULE_CONFIRMATION_FRACTION = 0.75  # of a sample above a level; a previous sample this high confirms it
RULE_LEVEL_HOLD_SAMPLE_COUNT = 20


def generate_samples(duration_days: float, seed: int, *signals: object) -> list[Sample]:
    return generate_history(duration_days, *signals, cycle_hours=CYCLE_HOURS, noise=OPT100_NOISE_PPM, seed=seed)


def get_fault_gas_ppm(samples: list[Sample]) -> Floats:
    return np.array([sample.values[: len(FAULT_GASES)] for sample in samples])


def compute_increases_ppm(samples: list[Sample]) -> Floats:
    """Return the increase of each fault gas's 24-hour mean over RULE_LAGS_DAYS; 0 while the history is too short."""
    cumulative_ppm = get_fault_gas_ppm(samples).cumsum(axis=0)
    means_ppm = (cumulative_ppm[SAMPLES_PER_DAY:] - cumulative_ppm[:-SAMPLES_PER_DAY]) / SAMPLES_PER_DAY
    lags = [lag_days * SAMPLES_PER_DAY for lag_days in RULE_LAGS_DAYS]
    return np.hstack([np.pad(means_ppm[lag:] - means_ppm[:-lag], ((lag + SAMPLES_PER_DAY, 0), (0, 0))) for lag in lags])


def find_rule_callouts(samples: list[Sample], increase_limits_ppm: Floats) -> list[float]:
    """Return the Unix times at which the reference rules alarm on a typical level or on `increase_limits_ppm`."""
    ppm = get_fault_gas_ppm(samples)
    is_above_typical = ppm > CIGRE_PPM["typical"][: len(FAULT_GASES)]
    is_confirmed = np.roll(is_above_typical, 1, axis=0) | (np.roll(ppm, 1, axis=0) >= RULE_CONFIRMATION_FRACTION * ppm)
    has_level_alarm = (is_above_typical & is_confirmed).any(axis=1)
    limit_ratios = (compute_increases_ppm(samples) / increase_limits_ppm).max(axis=1)
    callout_times_s, was_active = [], False
    for index, sample in enumerate(samples):
        has_rate_alarm = limit_ratios[index] > (RULE_CLEAR_FRACTION if was_active else 1)
        is_active = (
            has_rate_alarm or has_level_alarm[max(index + 1 - RULE_LEVEL_HOLD_SAMPLE_COUNT, 0) : index + 1].any()
        )
        if is_active and not was_active:
            callout_times_s.append(sample.time_s)
        was_active = is_active
    return callout_times_s


def find_engine_callouts(samples: list[Sample]) -> list[float]:
    """Return the Unix times of the engine's call-outs."""
    return [parse_time(event.time) for event in select_callouts(replay_inputs(samples))]


def print_synthetic_comparison() -> None:
    increase_limits_ppm = RULE_LIMIT_MARGIN * compute_increases_ppm(generate_samples(365, seed=1000)).max(axis=0)
    methods = {
        "engine": find_engine_callouts,
        "rules": partial(find_rule_callouts, increase_limits_ppm=increase_limits_ppm),
    }
    onset_s = to_time_s(ONSET_DAY)
    for method_name, find_callouts in methods.items():
        false_alarm_count = sum(
            len(find_callouts(generate_samples(365, seed))) for seed in range(FAULT_FREE_YEAR_COUNT)
        )
        print(f"{method_name}: {false_alarm_count / FAULT_FREE_YEAR_COUNT:.1f} false alarms a year")
        for fault_name, signal in FAULT_SIGNALS.items():
            delays_s = []
            for trial_index in range(TRIAL_COUNT):
                times_s = find_callouts(generate_samples(ONSET_DAY + FOLLOW_UP_DAYS, 100 + trial_index, signal))
                delays_s.append(min((time_s - onset_s for time_s in times_s if time_s >= onset_s), default=np.inf))
            print(f"  {fault_name}: median delay {np.median(delays_s) / HOUR_S:.1f} h")


def generate_variants(record: SampleColumns) -> Iterator[tuple[str, SampleColumns]]:
    """Yield copies of `record` with other gas levels, noise and sampling intervals, each with its name."""
    rng = np.random.default_rng(0)
    yield "unmodified", record
    for factor in 0.3, 3, 10:
        yield f"every gas × {factor}", replace(record, values=(factor * record.values).round(1))
    daily_indices = np.unique(record.time_s // DAY_S, return_index=True)[1]
    daily_record = SampleColumns(
        record.time_s[daily_indices], record.values[daily_indices], record.quality[daily_indices]
    )
    yield "one sample a day", daily_record
    yield "5 % more noise", replace(record, values=(record.values * rng.normal(1, 0.05, record.values.shape)).round(1))
    yield "every 10 minutes", upsample_record(record, 600.0, rng)


def upsample_record(record: SampleColumns, interval_s: float, rng: np.random.Generator) -> SampleColumns:
    """Interpolate `record` every `interval_s`, except in gaps of a day or more, and add noise like its own."""
    ppm = mask_unusable_values(record.values, assess_quality(record.values, record.quality))
    is_valid = ~np.isnan(ppm[:, H2])
    valid_times_s, valid_ppm = record.time_s[is_valid], ppm[is_valid]
    times_s = np.arange(valid_times_s[0], valid_times_s[-1], interval_s)
    times_s = times_s[np.diff(valid_times_s)[valid_times_s.searchsorted(times_s, "right") - 1] < DAY_S]
    # A five-sample median filter, so that interpolation does not spread each outlier over hours.
    smoothed_ppm = np.median([np.roll(valid_ppm, shift, axis=0) for shift in range(-2, 3)], axis=0)
    dense_ppm = np.column_stack([np.interp(times_s, valid_times_s, column) for column in smoothed_ppm.T])
    dense_ppm += rng.normal(0, 1, dense_ppm.shape) * np.median(np.abs(np.diff(valid_ppm, axis=0)), axis=0)
    return SampleColumns(times_s, dense_ppm.clip(0).round(1), np.zeros(dense_ppm.shape, np.uint8))


def print_variant_results(record: SampleColumns) -> None:
    duration_s = record.time_s[-1] - record.time_s[0]
    for variant_name, variant in generate_variants(record):
        events = [event for event in replay_inputs(build_samples("T1", variant)) if event.kind == "gas"]
        boundaries_s = [*(parse_time(event.time) for event in events), record.time_s[-1]]
        is_in_alarm = [event.event != "cleared" and event.severity != "advisory" for event in events]
        actionable_alarm_dates = {event.time[:10] for event in select_callouts(events)}
        callouts_per_year = len(actionable_alarm_dates) / duration_s * YEAR_S
        alarm_fraction = np.diff(boundaries_s) @ is_in_alarm / duration_s
        print(f"{variant_name}: {callouts_per_year:.1f} call-outs a year, {alarm_fraction:.0%} of the time in alarm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", nargs="?", metavar="RECORD", help="a file with one transformer's history")
    add_history_options(parser)
    args = parser.parse_args()
    print_synthetic_comparison()
    if args.record:
        print_variant_results(*read_series(args.record, args).values())
