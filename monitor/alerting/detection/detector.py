"""The test that confirms gassing, or faster gassing during an episode."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.history import FASTEST_SCALE, SCALE_ROW_OFFSET, GasHistory
from monitor.alerting.detection.scoring import (
    MIN_THRESHOLD,
    SCALE_COUNT,
    compute_score_weights,
    measure_scales,
    score_patterns,
    score_single_gases,
    subtract_gain_change,
)
from monitor.domain.arrays import Floats

_ONSET_EVIDENCE = 0.25  # a steady rise reaches it halfway to its confirmation
_MAX_SKIPPED_EVIDENCE = 0.75  # leaves a margin for weights that are out of date
_MAX_SKIPPED_FRACTION = 0.5  # of the samples behind the noise estimate, so that the weights stay current


class Detection(NamedTuple):
    """A confirmed rise."""

    scale: int
    onset_days: float
    is_arc: bool = False  # a clear step of C2H2


class GassingDetector(Struct, array_like=True):
    """Times are on the baseline's axis."""

    quiet_days: float = 0.0  # the time of the latest sample with no sign of gassing
    is_single_gas_rising: bool = False  # in the previous sample
    weights: Floats | None = None  # of the latest full test, by scale and channel
    skipped_sample_count: int = 0  # since that test

    def detect_gassing(
        self,
        baseline: Baseline,
        history: GasHistory,
        channel_mask: Floats,
        known_ppm_per_day: Floats | None = None,
        *,
        is_settling: bool,
    ) -> Detection | None:
        """Test the channels of `channel_mask` in `history` for a rise well above `known_ppm_per_day`, by scale."""
        now_days = baseline.now_days
        if baseline.has_acetylene_step():
            return self._confirm_gassing(baseline, history, FASTEST_SCALE, is_arc=True)
        if self._can_skip_test(baseline, history):
            self.quiet_days = now_days
            return None
        increases = measure_scales(baseline, history, is_settling=is_settling)
        self.weights, self.skipped_sample_count = compute_score_weights(increases, channel_mask), 0
        excess_ppm = subtract_gain_change(increases)
        if known_ppm_per_day is not None:
            excess_ppm -= parameters.ESCALATION_RATE_FACTOR * known_ppm_per_day * increases.lag_days
        # A mean remembers a run of outliers, so a rise counts only as far as the latest readings still show it.
        readings_ppm, levels_ppm = np.array(
            [(channel.reading_ppm, channel.level_ppm) for channel in baseline.channels]
        ).T
        excess_ppm = np.minimum(excess_ppm, np.maximum(readings_ppm, levels_ppm) - increases.start_ppm)
        excess_ppm = np.where(self.weights > 0, excess_ppm[:SCALE_COUNT], 0.0)
        evidence = score_patterns(excess_ppm, self.weights)

        # Monitors give runs of two outliers in one gas, so a single gas needs a third reading.
        lasting_ppm = np.fmin(excess_ppm, readings_ppm - increases.start_ppm[:SCALE_COUNT])
        single_gas_evidence = score_single_gases(lasting_ppm, self.weights)
        if self.is_single_gas_rising:
            evidence = np.maximum(evidence, single_gas_evidence)
        self.is_single_gas_rising = bool(single_gas_evidence.max() > 1)

        scale = int(evidence.argmax())
        if max(evidence[scale], single_gas_evidence.max()) < _ONSET_EVIDENCE:
            self.quiet_days = now_days
        return self._confirm_gassing(baseline, history, scale) if evidence[scale] > 1 else None

    def restart_test(self, now_days: float) -> None:
        """Forget the earlier tests, after a change of the history."""
        self.quiet_days, self.is_single_gas_rising, self.weights = now_days, False, None

    def _confirm_gassing(
        self, baseline: Baseline, history: GasHistory, scale: int, *, is_arc: bool = False
    ) -> Detection:
        now_days, start_row = baseline.now_days, scale + SCALE_ROW_OFFSET
        # The rise may also have begun in a gap or a failure, which makes the mean older than its time constant.
        gap_start_days = float(np.fmax.reduce(history.days[start_row])) + parameters.TIME_CONSTANTS_DAYS[start_row]
        onset_days = max(min(2 * self.quiet_days - now_days, gap_start_days), 0.0)
        self.restart_test(now_days)
        return Detection(scale, onset_days, is_arc)

    def _can_skip_test(self, baseline: Baseline, history: GasHistory) -> bool:
        """Return whether a cheap upper bound, from recent weights, is below every threshold."""
        if self.weights is None or self.is_single_gas_rising:
            return False
        self.skipped_sample_count += 1
        if self.skipped_sample_count > _MAX_SKIPPED_FRACTION * min(
            baseline.sample_count, parameters.NOISE_WINDOW_SAMPLE_COUNT
        ):
            return False
        rises_ppm = np.fmax(
            history.ppm[:SCALE_COUNT] - history.ppm[SCALE_ROW_OFFSET : SCALE_ROW_OFFSET + SCALE_COUNT], 0.0
        )
        return bool(
            max(np.vecdot(rises_ppm * rises_ppm, self.weights).tolist()) < _MAX_SKIPPED_EVIDENCE * MIN_THRESHOLD
        )
