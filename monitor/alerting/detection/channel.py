"""The readings of one gas: outlier rejection, noise, and repeated values."""

from math import exp, hypot, nan, pi, remainder, sqrt

from msgspec import Struct

from monitor.alerting.detection import parameters
from monitor.alerting.detection.parameters import (
    DEBOUNCE_SAMPLE_COUNT,
    NOISE_WINDOW_SAMPLE_COUNT,
    PRIOR_NOISE_FRACTION,
    QUANTIZATION_FRACTION,
    SIGNIFICANT_SIGMAS,
)

_SIGMA_PER_MEAN_DEVIATION = sqrt(pi / 2)  # of a normal distribution
_PRIOR_DECAY_FACTOR = exp(-1 / parameters.PRIOR_SAMPLE_COUNT)
_MIN_INTERVAL_DAYS = 1e-9  # samples can share a time after a clock step


class Channel(Struct, array_like=True, gc=False):
    """The statistics of the trusted readings of one gas. Times are on the baseline's axis."""

    min_sigma_ppm: float
    prior_noise_ppm: float  # decays with each reading
    learned_noise_ppm: float = 0.0
    learned_level_ppm: float = 0.0  # the mean level at which it was learned
    noise_ppm: float = 0.0  # the sigma of one reading at the present level
    noise_sample_count: int = 0  # saturates at NOISE_WINDOW_SAMPLE_COUNT
    rounding_ppm: float = QUANTIZATION_FRACTION  # that fraction of the resolution, which is at most 1 ppm
    margin_ppm: float = 0.0  # the smallest significant change of one reading
    level_ppm: float = nan  # confirmed by two consecutive readings; NaN before the first
    reading_ppm: float = nan  # the latest one
    reading_days: float = 0.0
    step_ppm: float = 0.0  # from the previous reading to the latest
    step_days: float = nan  # NaN until there are two
    rise_ppm: float = 0.0  # the latest increase of the level, or 0
    previous_rise_ppm: float = 0.0
    is_jump: bool = False  # that step is significant, and does not continue a confirmed rise
    repeat_count: int = 0  # consecutive readings equal to the one before
    change_days: float = 0.0  # the time of the latest reading that was not

    @classmethod
    def from_index(cls, index: int) -> Channel:
        """Create the state of the unread channel `index`."""
        return cls(parameters.MIN_SIGMA_PPM[index], parameters.PRIOR_NOISE_PPM[index])

    @property
    def floor_ppm(self) -> float:
        """The sigma that remains after averaging."""
        return max(self.min_sigma_ppm, self.rounding_ppm)

    @property
    def is_repeating(self) -> bool:
        """Whether readings that varied by more than rounding explains have become constant."""
        return self.repeat_count >= DEBOUNCE_SAMPLE_COUNT and self.learned_noise_ppm > self.rounding_ppm

    @property
    def has_been_read(self) -> bool:
        """Whether the monitor has ever measured this gas."""
        return self.noise_sample_count > 0 or self.level_ppm >= 0

    @property
    def min_step_ppm(self) -> float:
        """The smallest step of C2H2 that is not noise. Past noise cannot make it exceed the level plus a clear arc."""
        return min(2 * self.margin_ppm, self.level_ppm - self.rise_ppm + parameters.CLEAR_ARC_PPM)

    def is_absent(self, now_days: float) -> bool:
        """Return whether the latest reading is too old to describe the time `now_days`."""
        return now_days - self.reading_days > parameters.MAX_ABSENCE_DAYS

    def restart_level(self, ppm: float, now_days: float) -> None:
        """Accept the level `ppm` without confirmation. The noise is kept."""
        self.level_ppm = self.reading_ppm = ppm
        self.reading_days = self.change_days = now_days
        self.step_ppm, self.step_days, self.is_jump, self.repeat_count = 0.0, nan, False, 0
        self.rise_ppm = self.previous_rise_ppm = 0.0
        if ppm >= 0:
            if not self.noise_sample_count:
                self.prior_noise_ppm = max(self.prior_noise_ppm, PRIOR_NOISE_FRACTION * ppm)
            self._update_margin()

    def discard_unconfirmed_reading(self) -> None:
        """Prevent the latest reading from confirming the next."""
        self.reading_ppm = self.level_ppm

    def add_reading(self, ppm: float, now_days: float) -> float:
        """Add the reading `ppm`, and return the value to trend, which one outlier cannot move.

        The level is the median of itself and the last two readings, so it trails a ramp by one sample. To recover that
        delay, a reading counts as far as it continues the rise that it has just confirmed. This method runs for every
        reading, so it uses comparisons, which are several times faster than `min` and `max`.
        """
        previous_ppm, previous_level_ppm, margin_ppm = self.reading_ppm, self.level_ppm, self.margin_ppm
        step_ppm, step_days = ppm - previous_ppm, now_days - self.reading_days or _MIN_INTERVAL_DAYS
        magnitude_ppm = abs(step_ppm)
        if step_ppm:
            self.repeat_count, self.change_days = 0, now_days
            if self.rounding_ppm > self.min_sigma_ppm or QUANTIZATION_FRACTION * magnitude_ppm < self.rounding_ppm:
                resolution_ppm = min(magnitude_ppm, abs(remainder(ppm, 1.0)) or 1.0)
                self.rounding_ppm = min(self.rounding_ppm, QUANTIZATION_FRACTION * resolution_ppm)
        else:
            self.repeat_count += 1
        if step_ppm or not self.is_repeating:
            self._update_noise(step_ppm, step_days)
        self.reading_ppm, self.reading_days, self.step_ppm, self.step_days = ppm, now_days, step_ppm, step_days

        low_ppm, high_ppm = (previous_ppm, ppm) if step_ppm > 0 else (ppm, previous_ppm)
        level_ppm = low_ppm if previous_level_ppm < low_ppm else previous_level_ppm
        self.level_ppm = level_ppm = high_ppm if level_ppm > high_ppm else level_ppm
        rise_ppm = level_ppm - previous_level_ppm if level_ppm > previous_level_ppm else 0.0
        self.previous_rise_ppm, self.rise_ppm = self.rise_ppm, rise_ppm
        self.is_jump = magnitude_ppm > margin_ppm and not (step_ppm > 0 and rise_ppm > margin_ppm)
        self._update_margin()
        if rise_ppm and ppm > level_ppm:
            return min(ppm, level_ppm + parameters.EXTRAPOLATION_FACTOR * rise_ppm)
        return level_ppm

    def _update_noise(self, step_ppm: float, step_days: float) -> None:
        """Learn from the error of a linear extrapolation, to which a steady rise adds nothing."""
        ratio = step_days / self.step_days if self.step_days > 0 else 0.0
        sigma_ppm = abs(step_ppm - ratio * self.step_ppm) * _SIGMA_PER_MEAN_DEVIATION / hypot(1.0, 1.0 + ratio, ratio)
        if sigma_ppm > self.margin_ppm:  # bounds the effect of an outlier
            sigma_ppm = self.margin_ppm
        if self.noise_sample_count < NOISE_WINDOW_SAMPLE_COUNT:
            self.noise_sample_count += 1
        self.learned_noise_ppm += (sigma_ppm - self.learned_noise_ppm) / self.noise_sample_count
        self.learned_level_ppm += (self.level_ppm - self.learned_level_ppm) / self.noise_sample_count
        self.prior_noise_ppm *= _PRIOR_DECAY_FACTOR

    def _update_margin(self) -> None:
        """Extrapolate the noise to the present level, to which it may be proportional."""
        noise_ppm, level_ppm = self.learned_noise_ppm, self.level_ppm
        if (
            self.noise_sample_count
            and level_ppm > self.learned_level_ppm
            and noise_ppm < PRIOR_NOISE_FRACTION * level_ppm
        ):
            is_proportional = noise_ppm < PRIOR_NOISE_FRACTION * self.learned_level_ppm
            noise_ppm = level_ppm * (noise_ppm / self.learned_level_ppm if is_proportional else PRIOR_NOISE_FRACTION)
        self.noise_ppm = noise_ppm = noise_ppm + self.prior_noise_ppm
        floor_ppm = self.min_sigma_ppm if self.min_sigma_ppm > self.rounding_ppm else self.rounding_ppm
        self.margin_ppm = SIGNIFICANT_SIGMAS * hypot(noise_ppm, floor_ppm)
