"""The rule for the alarms about a monitor's readings."""

from msgspec import Struct

from monitor.alerting.asset_limits import CHANNEL_COLUMNS
from monitor.alerting.detection import parameters
from monitor.alerting.detection.baseline import Baseline
from monitor.alerting.detection.instrument import Failure, Instrument
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.messages.instrument import build_channel_finding
from monitor.domain.quantities import H2
from monitor.domain.samples import Quality

NORMAL_QUALITY_CODES = bytes([Quality.GOOD, Quality.BELOW_DETECTION, Quality.MISSING])


class InstrumentRule(Struct, array_like=True):
    """Debounces the instrument alarms of one monitor."""

    debounce_counts: dict[str, int] = {}  # by cause: up for each sample with the fault, down for each without
    warm_up_days: float = 0.0

    def evaluate_sample(
        self, context: EvaluationContext, instrument: Instrument, baseline: Baseline, interval_days: float
    ) -> None:
        """Raise or clear the instrument alarms. `interval_days` is the time since the previous sample."""
        quality_codes = [context.observation.quality[column] for column in CHANNEL_COLUMNS]
        warming_channels = _find_channels(quality_codes, Quality.WARMING_UP)
        self.warm_up_days = self.warm_up_days + interval_days if warming_channels else 0.0
        unusable_channels = _find_unusable_channels(quality_codes, instrument, baseline)
        if self.warm_up_days > parameters.RECOVERY_DAYS:
            unusable_channels += warming_channels
        stuck_channels, zero_channels = _find_constant_channels(quality_codes, baseline)
        channels_by_cause = {
            "bad-data": unusable_channels,
            "stuck": stuck_channels,
            "zero-channel": zero_channels,
            "over-range": _find_channels(quality_codes, Quality.ABOVE_RANGE),
            "warm-up": warming_channels,
        }
        measured_channels = [channel for channel, code in enumerate(quality_codes) if code < Quality.MISSING]
        for failure in Failure.NO_OIL, Failure.GAIN:
            # These failures come and go, so their alarms stand until the monitor has recovered.
            is_standing = context.registry.get_finding(failure) and instrument.is_recovering(baseline.now_days)
            channels_by_cause[failure] = (
                measured_channels or [H2] if instrument.failure == failure or is_standing else []
            )
        if instrument.failure == Failure.PLACEHOLDER:
            channels_by_cause[Failure.PLACEHOLDER] = measured_channels or unusable_channels
        for cause, channels in channels_by_cause.items():
            if channels or cause in self.debounce_counts:
                self._debounce_cause(context, str(cause), channels, quality_codes)

    def _debounce_cause(
        self, context: EvaluationContext, cause: str, channels: list[int], quality_codes: list[int]
    ) -> None:
        debounce_count = self.debounce_counts.get(cause, 0) + (1 if channels else -1)
        debounce_count = self.debounce_counts[cause] = min(debounce_count, parameters.DEBOUNCE_SAMPLE_COUNT)
        is_active = context.registry.get_finding(cause) is not None
        if debounce_count == parameters.DEBOUNCE_SAMPLE_COUNT and not is_active:
            context.report_finding(cause, build_channel_finding(cause, channels, quality_codes))
        elif debounce_count == 0 or not (channels or is_active):
            del self.debounce_counts[cause]
            context.report_finding(cause, None)


def _find_channels(quality_codes: list[int], quality: Quality) -> list[int]:
    return [channel for channel, code in enumerate(quality_codes) if code == quality]


def _find_unusable_channels(quality_codes: list[int], instrument: Instrument, baseline: Baseline) -> list[int]:
    """Return the channels with no usable value, except those that the monitor may not have."""
    if min(quality_codes) >= Quality.MISSING and Quality.WARMING_UP not in quality_codes:
        # Every monitor has at least one channel, so a sample with no gas at all is bad data.
        return [channel for channel, code in enumerate(quality_codes) if code > Quality.MISSING] or [H2]
    now_days = baseline.now_days
    return [
        index
        for index, (code, channel) in enumerate(zip(quality_codes, baseline.channels, strict=True))
        if code in (Quality.IMPOSSIBLE, Quality.UNRELIABLE)
        or (code == Quality.DROPOUT and channel.has_been_read)
        or (code == Quality.MISSING and channel.has_been_read and channel.is_absent(now_days))
        or instrument.is_dead(index, now_days)
    ]


def _find_constant_channels(quality_codes: list[int], baseline: Baseline) -> tuple[list[int], list[int]]:
    """Return the noisy channels that repeat a value for too long, and those that have long read exactly 0."""
    constant_channels = {
        index: channel
        for index, channel in enumerate(baseline.channels)
        if quality_codes[index] == Quality.GOOD and channel.is_repeating
    }
    # Noise is clipped at 0, so only a much longer run of zeros is implausible.
    zero_channels = [
        index
        for index, channel in constant_channels.items()
        if channel.reading_ppm == 0
        and channel.repeat_count >= parameters.STUCK_REPEAT_COUNT
        and channel.reading_days - channel.change_days > parameters.ZERO_CHANNEL_DAYS
    ]
    repeat_counts = {index: channel.repeat_count for index, channel in constant_channels.items() if channel.reading_ppm}
    return list(repeat_counts) if sum(repeat_counts.values()) >= parameters.STUCK_REPEAT_COUNT else [], zero_channels
