"""Converts the detector state of engine state format 1, which stays in use until it is rebuilt from the samples."""

from math import pi, sqrt
from typing import Any

import msgspec
import numpy as np

from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.channel import Channel
from monitor.alerting.detection.history import LAST_WEEK_ROW, GasHistory
from monitor.alerting.detection.instrument import Drop
from monitor.alerting.detection.parameters import QUANTIZATION_FRACTION
from monitor.alerting.gas_state import GasState
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.rules.instrument import InstrumentRule
from monitor.alerting.rules.levels import LevelRule
from monitor.domain.arrays import Floats
from monitor.domain.events import Maintenance
from monitor.domain.timestamps import DAY_S

_SECOND_DIFFERENCE_PER_SIGMA = sqrt(6 * 2 / pi)  # the mean absolute second difference of white noise
type _EncodedArray = tuple[list[int], bytes]


# The structs below declare the leading fields of format 1 that are still of use. msgspec ignores the rest.
class _Channel(msgspec.Struct, array_like=True):
    level_ppm: float
    step_ppm: float
    second_difference_ppm: float
    jump_threshold_ppm: float
    resolution_ppm: float
    decrease_fraction: float
    sample_count: int
    is_suspect: bool
    jump_ppm: float
    jump_count: int
    drop_sample_count: int
    drop_days: float
    drop_level_ppm: float
    absent_days: float
    repeat_count: int


class _OutlierFilter(msgspec.Struct, array_like=True):
    channels: list[_Channel]


class _FilterBank(msgspec.Struct, array_like=True):
    now_days: float
    weighted_sums: _EncodedArray  # by time constant: each channel, the time, and the weight
    variance: Any
    variance_window_days: float
    noise_ppm: Any
    score_weights: Any
    expected_increase: Any
    last_refresh_days: float
    monitor_start_days: float
    removed_ppm: _EncodedArray | None
    degassing_days: float


class _Baseline(msgspec.Struct, array_like=True):
    start_days: float
    sample_count: int
    last_audit_days: float
    pending_marks: list[tuple[Maintenance, float]]


class _GasState(msgspec.Struct, array_like=True):
    outlier_filter: _OutlierFilter
    filter_bank: _FilterBank
    baseline: _Baseline
    detector: Any
    long_term_rate_rule: Any
    level_rule: LevelRule
    instrument_rule: InstrumentRule
    sample_count: int
    skipped_duration_s: float


def convert_gas_state(fields: list[Any], registry: AlarmRegistry, last_sample_s: float | None) -> GasState:
    """Convert the positional `fields` of a format 1 GasState, whose findings are in `registry`."""
    if last_sample_s is None:
        return GasState()
    old_state = msgspec.convert(fields, _GasState)
    baseline = _convert_baseline(old_state)
    state = GasState(baseline, level_rule=old_state.level_rule, instrument_rule=old_state.instrument_rule)
    state.instrument.drops = {
        index: Drop(
            baseline.now_days - channel.drop_days,
            channel.drop_level_ppm,
            channel.drop_level_ppm,
            channel.drop_sample_count,
        )
        for index, channel in enumerate(old_state.outlier_filter.channels)
        if channel.drop_sample_count
    }
    for maintenance, performed_at_s in old_state.baseline.pending_marks:
        state.add_mark(maintenance, performed_at_s - last_sample_s)
    state.adopt_findings(state, registry, last_sample_s)
    return state


def _convert_baseline(old_state: _GasState) -> Baseline:
    filter_bank = old_state.filter_bank
    baseline = Baseline(
        now_days=filter_bank.now_days + old_state.skipped_duration_s / DAY_S,
        start_days=old_state.baseline.start_days,
        sample_count=old_state.baseline.sample_count,
    )
    if not old_state.sample_count:
        return baseline
    if filter_bank.removed_ppm is not None:
        baseline.removed_ppm, baseline.drop_days = _decode_array(filter_bank.removed_ppm), filter_bank.degassing_days
    sums = _decode_array(filter_bank.weighted_sums)
    ppm_sums, day_sums, weights = np.broadcast_arrays(sums[:, :-2], sums[:, -2:-1], sums[:, -1:])
    baseline.history = GasHistory(np.array([ppm_sums, day_sums]) / weights, weights.copy())
    for index, old_channel in enumerate(old_state.outlier_filter.channels):
        if old_channel.sample_count:
            channel = baseline.channels[index] = Channel(baseline.channels[index].min_sigma_ppm, prior_noise_ppm=0.0)
            channel.learned_noise_ppm = old_channel.second_difference_ppm / _SECOND_DIFFERENCE_PER_SIGMA
            channel.noise_sample_count = old_channel.sample_count
            channel.learned_level_ppm = baseline.history.ppm.item(LAST_WEEK_ROW, index)
            channel.rounding_ppm = QUANTIZATION_FRACTION * old_channel.resolution_ppm
            channel.restart_level(old_channel.level_ppm, filter_bank.now_days - old_channel.absent_days)
            channel.repeat_count = old_channel.repeat_count
        else:
            baseline.restart_channel(index)
    return baseline


def _decode_array(encoded_array: _EncodedArray) -> Floats:
    shape, buffer = encoded_array
    return np.frombuffer(buffer, "<f8").reshape(shape).astype(np.float64)
