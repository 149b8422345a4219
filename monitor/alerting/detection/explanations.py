"""Tests for the explanations of a sample that compete with gassing. Lists are by channel, with NaN where unmeasured.

CO and CO2 come from the ageing of paper. They are abundant and change slowly, so they show what the analyser is doing.
"""

from math import hypot, isnan
from typing import NamedTuple

from monitor.alerting.asset_limits import COMPOSITE_CHANNEL, TYPICAL_PPM_PER_DAY
from monitor.alerting.detection import parameters
from monitor.alerting.detection.parameters import DROP_RATIO, GAIN_RATIO
from monitor.domain.quantities import C2H2, C2H4, C2H6, CH4, CO, CO2, H2
from monitor.inference.diagnosis.limits import RELATIVE_ACCURACY

_HYDROCARBONS = (CH4, C2H6, C2H4)  # C2H2 is judged separately
_OXIDES = (CO, CO2)
_SLOW_PPM_PER_DAY = (parameters.SLOW_RATE_FRACTION * TYPICAL_PPM_PER_DAY).tolist()


class Comparison(NamedTuple):
    """One sample beside a baseline."""

    ppm: list[float]
    baseline_ppm: list[float]
    margins_ppm: list[float]  # the smallest significant change

    def find_drops(self) -> list[int]:
        """Return the channels that have fallen further than dissolved gas does by itself."""
        return [
            channel
            for channel, (ppm, baseline_ppm, margin_ppm) in enumerate(zip(*self, strict=True))
            if ppm < DROP_RATIO * baseline_ppm - margin_ppm
        ]

    def is_collapse(self, dropped_channels: list[int]) -> bool:
        """Return whether CO has dropped and the hydrocarbons have not clearly stayed: a degassing, or no oil."""
        if CO not in dropped_channels:
            return False
        ppm, baseline_ppm, margin_ppm = self._sum_channels(_HYDROCARBONS)
        if not margin_ppm:  # the monitor measures none
            ppm, baseline_ppm, margin_ppm = self._sum_channels((H2, COMPOSITE_CHANNEL))
        return ppm <= DROP_RATIO * baseline_ppm + margin_ppm

    def is_degassing(self, dropped_channels: list[int]) -> bool:
        """Return whether `dropped_channels` are a collapse, or most of the gases that are high enough to drop."""
        zero_ppm = [0.0 * ppm for ppm in self.ppm]  # keeps NaN
        high_channels = self._replace(ppm=zero_ppm).find_drops()
        return self.is_collapse(dropped_channels) or 2 * len(dropped_channels) > len(high_channels)

    def is_without_oil(self) -> bool:
        """Return whether a collapse is due to air in place of oil. Degassing removes CO2 too, but air contains it."""
        (co_ppm, co2_ppm), (co_baseline_ppm, co2_baseline_ppm) = self.ppm[CO : CO2 + 1], self.baseline_ppm[CO : CO2 + 1]
        if isnan(co2_ppm + co2_baseline_ppm):
            return co_ppm < parameters.AIR_CO_PPM
        has_ratio_halved = 2 * co_ppm * co2_baseline_ppm < co_baseline_ppm * co2_ppm
        return has_ratio_halved and co2_ppm >= max(parameters.AIR_CO2_PPM, co_ppm / parameters.NO_OIL_CO_FRACTION)

    def is_first_with_oil(self) -> bool:
        """Return whether the baseline was measured on air, and this sample on oil."""
        air_ppm = parameters.AIR_CO_PPM
        return self.baseline_ppm[CO] < air_ppm and self.ppm[CO] > GAIN_RATIO * air_ppm + self.margins_ppm[CO]

    def is_gain_error(self, baseline_age_days: float) -> bool:
        """Return whether the gases have been multiplied, by more than ageing over `baseline_age_days` explains."""
        ppm, baseline_ppm, margins_ppm = self
        for channel in _OXIDES:
            explained_ppm = _SLOW_PPM_PER_DAY[channel] * baseline_age_days + margins_ppm[channel]
            if not ppm[channel] - explained_ppm > GAIN_RATIO * baseline_ppm[channel] > 0:
                return False
        hydrocarbon_ppm, hydrocarbon_baseline_ppm, margin_ppm = self._sum_channels(_HYDROCARBONS)
        have_hydrocarbons_risen = hydrocarbon_ppm + margin_ppm >= GAIN_RATIO * hydrocarbon_baseline_ppm
        return have_hydrocarbons_risen and self.is_within_gain(parameters.GAIN_SPREAD_FACTOR)

    def is_within_gain(self, spread_factor: float, channels: tuple[int, ...] = _HYDROCARBONS) -> bool:
        """Return whether none of `channels` has risen by more than `spread_factor` times the gain of the oxides."""
        max_gain = spread_factor * self._compute_gain()
        return not any(
            self.ppm[channel] > max_gain * (self.baseline_ppm[channel] + self.margins_ppm[channel])
            for channel in channels
        )

    def does_hydrogen_refute_gain(self, baseline_age_days: float) -> bool:
        """Return whether H2, which has its own sensor, has risen, and not by the same factor as every other gas."""
        max_ppm = (1 + RELATIVE_ACCURACY) * self.baseline_ppm[H2] + _SLOW_PPM_PER_DAY[H2] * baseline_age_days
        has_risen = self.ppm[H2] > max_ppm + self.margins_ppm[H2]
        return has_risen and not self.is_within_gain(1 + RELATIVE_ACCURACY, (H2, *_HYDROCARBONS))

    def shows_arc(self, *, has_gain_error: bool) -> bool:
        """Return whether C2H2 has risen clearly, and by more than any gain error explains."""
        gain = self._compute_gain() if has_gain_error else 1.0
        return is_clear_arc(self.ppm[C2H2] / gain - self.baseline_ppm[C2H2], self.baseline_ppm[C2H2])

    def does_hydrogen_refute_arc(self) -> bool:
        """Return whether H2, which every arc generates, has risen by less than half as much as the corrected C2H2."""
        acetylene_ppm = self.ppm[C2H2] / self._compute_gain() - self.baseline_ppm[C2H2]
        return 2 * (self.ppm[H2] - self.baseline_ppm[H2] + self.margins_ppm[H2]) < acetylene_ppm

    def shows_hydrogen_fault(self, *, has_gain_error: bool) -> bool:
        """Return whether H2 has doubled, which no failed oil supply has caused, and exceeds any gain error."""
        has_doubled = self.ppm[H2] > 2 * self.baseline_ppm[H2] + self.margins_ppm[H2]
        return has_doubled and not (has_gain_error and self.is_within_gain(1 + RELATIVE_ACCURACY, (H2,)))

    def _compute_gain(self) -> float:
        return max(self.ppm[channel] / self.baseline_ppm[channel] for channel in _OXIDES)

    def _sum_channels(self, candidates: tuple[int, ...]) -> tuple[float, float, float]:
        """Return the total reading, baseline and margin of those of `candidates` that are measured."""
        channels = [channel for channel in candidates if self.ppm[channel] + self.baseline_ppm[channel] >= 0]
        ppm, baseline_ppm, margins_ppm = ([values[channel] for channel in channels] for values in self)
        return sum(ppm), sum(baseline_ppm), hypot(*margins_ppm)


def is_clear_arc(increase_ppm: float, baseline_ppm: float) -> bool:
    """Return whether an `increase_ppm` of C2H2 over `baseline_ppm` is an arc, whatever the monitor's past noise."""
    return increase_ppm >= parameters.CLEAR_ARC_PPM + RELATIVE_ACCURACY * baseline_ppm


def is_placeholder(ppm: list[float]) -> bool:
    """Return whether three or more gases are measured and all are identical, such as the 65535 of a failed read."""
    values = [value for value in ppm if value == value]  # not NaN
    return len(values) > 2 and min(values) == max(values)
