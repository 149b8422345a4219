"""A model of a monitor's clock: sample order, clock steps, the measuring cycle and the silence deadline."""

from math import inf

from msgspec import Struct

from monitor.alerting.observation import Observation
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S

UNSET_CLOCK_S = 10 * YEAR_S  # a Unix time before 1980 comes from a clock that was never set
MAX_CLOCK_SKEW_S = DAY_S  # covers any wrong time zone
MAX_GAP_S = YEAR_S  # a sample after a longer gap is out of order
MAX_GAP_CYCLE_COUNT = 20  # unless the gap is within this many cycles
MAX_FIRST_GAP_S = 10 * YEAR_S  # the same while the cycle is unknown
BACKWARD_STEP_SAMPLE_COUNT = 3  # consecutive late samples that can show a backward step of the clock
FORWARD_STEP_SAMPLE_COUNT = 2  # consecutive early samples that show a forward step
MIN_BACKWARD_STEP_S = 30 * DAY_S  # for a step that is inferred from unchanged gas, with no evidence from arrival times
UNCHANGED_GAS_TOLERANCE_PPM = 3  # the absolute part of the tolerance for unchanged gas
UNCHANGED_GAS_TOLERANCE_FRACTION = 0.15  # and the relative part
CLOCK_RECOVERY_SAMPLE_COUNT = 12  # samples in order that clear the clock alarm
MAX_MISDATED_RANGE_COUNT = 16  # bounds the state; the oldest range is dropped
SILENCE_CYCLE_COUNT = 3  # missed cycles that raise the silence alarm
DEFAULT_CYCLE_S = 12 * HOUR_S  # until two samples show the cycle; a daily monitor then raises no silence alarm
MIN_LEARNED_CYCLE_S = 20 * 60.0  # a burst of messages does not show the cycle
CYCLE_HALF_LIFE_S = 7 * DAY_S  # the learned cycle shrinks slowly, as monitors sample faster only while gas rises
SHORT_GAP_CYCLE_COUNT = 8  # a shorter gap lengthens the learned cycle, so that lost polls cause no chatter


class MonitorClock(Struct, array_like=True):
    """Times are Unix times on the monitor's clock, unless noted."""

    last_sample_s: float | None = None  # of the latest accepted sample
    offset_s: float = 0.0  # the monitor's clock minus the daemon's
    cycle_s: float = 0.0  # learned from the samples; 0 while unknown
    last_interval_s: float = inf  # between the last two samples
    silence_deadline_s: float = inf  # inf while the silence alarm is active, or before the timer is first started
    stale_at_s: float | None = None  # on the daemon's clock
    is_stale: bool = True
    is_gap_ignored: bool = False  # the daemon was stopped, so the gap before the next sample is not silence
    is_unreliable: bool = False  # this clock stepped back or the daemon's stepped, so a forward leap is also a step
    out_of_order_samples: list[Observation] = []  # the latest consecutive ones
    max_valid_time_s: float = -inf  # of the live samples that were not misdated
    # The first and last time of each run of misdated live samples. The store cannot tell them from valid ones.
    misdated_ranges_s: list[tuple[float, float]] = []

    def is_in_order(self, time_s: float, received_s: float | None) -> bool:
        """Return whether `time_s` plausibly follows the last sample. `received_s` is None for a sample from a file."""
        if self.last_sample_s is None:
            return True
        if time_s <= self.last_sample_s:
            return False
        if received_s is not None:
            if time_s - received_s > max(self.offset_s, 0.0) + MAX_CLOCK_SKEW_S:
                return False
            if time_s - received_s > -MAX_CLOCK_SKEW_S:
                return True
        gap_s = time_s - self.last_sample_s
        if not self.cycle_s:
            return gap_s < MAX_FIRST_GAP_S
        return gap_s < MAX_GAP_S or gap_s < MAX_GAP_CYCLE_COUNT * self.cycle_s

    def buffer_out_of_order(self, observation: Observation, latest: Observation) -> list[Observation]:
        """Buffer `observation`, which does not follow the `latest` accepted one.

        Return the buffered samples once they show that the clock has stepped, and an empty list until then.
        """
        is_late = observation.time_s <= latest.time_s
        if self.out_of_order_samples:
            previous_s = self.out_of_order_samples[-1].time_s
            if observation.time_s == previous_s:
                return []
            if observation.time_s < previous_s or is_late != (previous_s <= latest.time_s):
                self.out_of_order_samples = []
        samples = [*self.out_of_order_samples, observation][-BACKWARD_STEP_SAMPLE_COUNT:]
        if is_late:
            has_stepped = len(samples) >= BACKWARD_STEP_SAMPLE_COUNT and _is_backward_step(samples, latest)
        else:
            has_stepped = len(samples) >= FORWARD_STEP_SAMPLE_COUNT
        self.out_of_order_samples = [] if has_stepped else samples
        return samples if has_stepped else []

    def has_stepped(self, observation: Observation) -> bool:
        """Return whether the clock was set between the last sample and the accepted `observation`."""
        if self.last_sample_s is None:
            return False
        time_s = observation.time_s
        if time_s <= self.last_sample_s or self.last_sample_s < UNSET_CLOCK_S < time_s - YEAR_S:
            return True
        if observation.received_s is None:
            return False
        expected_offset_s = self.offset_s if self.is_unreliable else max(self.offset_s, 0.0)
        return time_s - observation.received_s > expected_offset_s + MAX_CLOCK_SKEW_S

    def update_cycle(self, interval_s: float) -> None:
        """Learn the cycle from `interval_s`. One long interval is a gap; two in a row are a new cycle."""
        if interval_s == self.cycle_s == self.last_interval_s:
            return
        if interval_s < SHORT_GAP_CYCLE_COUNT * self.cycle_s:
            self.cycle_s = max(self.cycle_s, interval_s / 2)
        decayed_cycle_s = self.cycle_s * 0.5 ** (min(interval_s, self.cycle_s) / CYCLE_HALF_LIFE_S)
        self.cycle_s = max(min(interval_s, self.last_interval_s), decayed_cycle_s)
        self.last_interval_s = interval_s

    def get_silence_timeout_s(self, configured_cycle_s: float | None) -> float:
        """Return the time with no sample that raises the silence alarm."""
        if configured_cycle_s is not None:
            cycle_s = max(configured_cycle_s, self.cycle_s)
        else:
            cycle_s = max(self.cycle_s or DEFAULT_CYCLE_S, MIN_LEARNED_CYCLE_S)
        return SILENCE_CYCLE_COUNT * cycle_s

    def record_sample(self, observation: Observation, configured_cycle_s: float | None) -> None:
        """Advance to the accepted `observation`, and restart the silence timer."""
        self._track_misdated_ranges(observation)
        self.last_sample_s = time_s = observation.time_s
        self.offset_s = 0.0 if observation.received_s is None else time_s - observation.received_s
        self.silence_deadline_s = time_s + self.get_silence_timeout_s(configured_cycle_s)
        self.stale_at_s = self.silence_deadline_s - self.offset_s
        self.is_stale = self.is_gap_ignored = False

    def is_misdated(self, time_s: float) -> bool:
        """Return whether a stored sample at `time_s` may have been measured at another time."""
        return any(first_s <= time_s <= last_s for first_s, last_s in self.misdated_ranges_s)

    def _track_misdated_ranges(self, observation: Observation) -> None:
        """Record the time of `observation` if it is invalid, or if the clock has stepped back and is repeating it."""
        time_s, received_s, ranges_s = observation.time_s, observation.received_s, self.misdated_ranges_s
        if received_s is None:
            return
        # A maximum that is now in the future came from a wrong clock of the daemon.
        is_repeated = time_s <= self.max_valid_time_s <= received_s + MAX_CLOCK_SKEW_S
        if not (is_repeated or has_invalid_time(observation)):
            self.max_valid_time_s = time_s
        elif ranges_s and ranges_s[-1][1] == self.last_sample_s and not self.has_stepped(observation):
            ranges_s[-1] = ranges_s[-1][0], time_s
        else:
            self.misdated_ranges_s = [*ranges_s, (time_s, time_s)][-MAX_MISDATED_RANGE_COUNT:]


def has_invalid_time(observation: Observation) -> bool:
    """Return whether a live `observation` is dated in the future, or by a clock that was never set."""
    received_s = observation.received_s
    return received_s is not None and not UNSET_CLOCK_S < observation.time_s <= received_s + MAX_CLOCK_SKEW_S


def _is_backward_step(late_samples: list[Observation], latest: Observation) -> bool:
    """Distinguish a clock that was set back from a backfill of old samples."""
    first, last = late_samples[0], late_samples[-1]
    if first.received_s is not None and last.received_s is not None:
        is_real_time = last.received_s - first.received_s >= (last.time_s - first.time_s) / 2
        if is_real_time or first.time_s < UNSET_CLOCK_S:
            return True
    has_gas_changed = any(
        abs(first.ppm[channel] - latest_ppm)
        > UNCHANGED_GAS_TOLERANCE_PPM + UNCHANGED_GAS_TOLERANCE_FRACTION * latest_ppm
        for channel, latest_ppm in enumerate(latest.ppm[: len(TRENDED_GASES)])
    )
    return not has_gas_changed and latest.time_s - last.time_s > MIN_BACKWARD_STEP_S
