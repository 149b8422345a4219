"""Report by exception: tracks the values that a Sparkplug host holds, and builds the messages that update them."""

from collections import Counter
from collections.abc import Iterator

from monitor.domain.events import DAEMON_ASSET, AssetStatus
from monitor.domain.timestamps import parse_time
from monitor.outputs.scada import points, values
from monitor.outputs.scada.sparkplug.payload import (
    BD_SEQ_METRIC,
    REBIRTH_METRIC,
    Metric,
    MetricQuality,
    SparkplugMessage,
)
from monitor.outputs.scada.sparkplug.updates import AssetUpdates
from monitor.outputs.scada.values import PointValues, to_milliseconds

LIVE_TOLERANCE_MS = 5000  # a sample may precede the host's last timestamp by this much, and still be sent as live
MAX_HISTORY_METRICS = 1000  # per message: about 60 kB, as some brokers accept only 128 kB

_GOOD, _BAD, _STALE = MetricQuality.GOOD, MetricQuality.BAD, MetricQuality.STALE
_EXPIRING_METRICS = frozenset(point.name for point in (*points.SAMPLE_POINTS, *points.GAS_ALARM_POINTS))
_EVENT_METRIC = points.EVENT.name


class _MetricGroup:
    """The last reported values of some metrics. Timestamps only increase, because hosts may drop older ones."""

    def __init__(self) -> None:
        self.values: PointValues = {}
        self.stale = False
        self.time_ms = 0

    def report_changes(self, new_values: PointValues, time_ms: int, *, stale: bool = False) -> list[Metric]:
        """Return a metric for each of `new_values` whose value or quality has changed."""
        time_ms, old_values = max(time_ms, self.time_ms + 1), self.values
        requalified_names = _EXPIRING_METRICS if stale != self.stale else ()
        metrics = [
            (name, value, time_ms, _BAD if value is None else _STALE if stale and name in _EXPIRING_METRICS else _GOOD)
            for name, value in new_values.items()
            if old_values.get(name, ...) != value or (name in requalified_names and value is not None)
        ]
        self.values, self.stale = new_values, stale
        if metrics:
            self.time_ms = time_ms
        return metrics

    def report_all(self, new_values: PointValues, time_ms: int, *, stale: bool = False) -> list[Metric]:
        self.values = {}
        return self.report_changes(new_values, time_ms, stale=stale)

    def report_events(self, updates: AssetUpdates, time_ms: int) -> list[Metric]:
        metrics: list[Metric] = []
        for event in updates.events:
            self.time_ms = max(time_ms, self.time_ms + 1)
            metrics.append((_EVENT_METRIC, values.get_event_values(event)[_EVENT_METRIC], self.time_ms, _GOOD))
        return metrics


class NodeReporter:
    """Reports the daemon as the edge node."""

    def __init__(self, bd_seq: int) -> None:
        self._birth_values: PointValues = {BD_SEQ_METRIC: bd_seq, REBIRTH_METRIC: False, _EVENT_METRIC: ""}
        self._alarm_metrics = _MetricGroup()

    def report_birth(self, status: AssetStatus, now_s: float) -> Iterator[SparkplugMessage]:
        birth_values = self._birth_values | values.get_alarm_values(status)
        yield SparkplugMessage(
            "BIRTH", DAEMON_ASSET, self._alarm_metrics.report_all(birth_values, to_milliseconds(now_s))
        )

    def report_live(self, status: AssetStatus, updates: AssetUpdates, now_s: float) -> Iterator[SparkplugMessage]:
        now_ms = to_milliseconds(now_s)
        metrics = self._alarm_metrics.report_changes(values.get_alarm_values(status), now_ms)
        metrics += self._alarm_metrics.report_events(updates, now_ms)
        if metrics:
            yield SparkplugMessage("DATA", DAEMON_ASSET, metrics)

    def report_history(self, updates: AssetUpdates, now_s: float) -> Iterator[SparkplugMessage]:
        return _build_history_messages(DAEMON_ASSET, updates)


class DeviceReporter:
    """Reports a transformer as a device, which is dead while its monitor is offline.

    Hosts ignore data for a dead device, so any data in that state is sent between a new birth and a new death.
    """

    def __init__(self, status: AssetStatus) -> None:
        self._asset = status.asset
        self._status = status
        self._is_online = False
        self._sample_metrics = _MetricGroup()
        self._alarm_metrics = _MetricGroup()

    def report_birth(self, status: AssetStatus, now_s: float) -> Iterator[SparkplugMessage]:
        self._status, self._is_online = status, False
        return self.report_history(AssetUpdates([], []), now_s)

    def report_live(self, status: AssetStatus, updates: AssetUpdates, now_s: float) -> Iterator[SparkplugMessage]:
        """Report the new `status` and the `updates` that led to it. Samples that are out of order become history."""
        is_unchanged, self._status = status == self._status, status
        if is_unchanged and not any(updates):
            return
        yield from self._report_birth_if_offline(now_s)
        now_ms, stale = to_milliseconds(now_s), values.is_stale(status, now_s)
        latest_sample, latest_report_ms, late_samples = values.get_latest_sample_values(status), now_ms, []
        for sample in updates.samples:
            sample_ms = _get_sample_time_ms(sample)
            is_in_order = (
                _get_sample_time_ms(self._sample_metrics.values) < sample_ms <= _get_sample_time_ms(latest_sample)
            )
            if not is_in_order or sample_ms < self._sample_metrics.time_ms - LIVE_TOLERANCE_MS:
                late_samples.append(sample)
            elif sample_ms == _get_sample_time_ms(latest_sample):
                latest_report_ms = min(sample_ms, now_ms)
            else:
                metrics = self._sample_metrics.report_changes(sample, min(sample_ms, now_ms))
                yield SparkplugMessage("DATA", self._asset, metrics)
        transformer_values = values.get_transformer_values(status, stale=stale)
        metrics = self._sample_metrics.report_changes(latest_sample, latest_report_ms, stale=stale)
        metrics += self._alarm_metrics.report_changes(transformer_values, now_ms, stale=stale)
        metrics += self._alarm_metrics.report_events(updates, now_ms)
        if metrics:
            yield SparkplugMessage("DATA", self._asset, sorted(metrics, key=lambda metric: metric[2]))
        yield from self.report_history(AssetUpdates(late_samples, []), now_s)

    def report_history(self, updates: AssetUpdates, now_s: float) -> Iterator[SparkplugMessage]:
        """Report `updates` as historical metrics, and then the device's death if its monitor is offline."""
        yield from self._report_birth_if_offline(now_s)
        yield from _build_history_messages(self._asset, updates)
        if values.is_monitor_offline(self._status):
            self._is_online = False
            yield SparkplugMessage("DEATH", self._asset)

    def _report_birth_if_offline(self, now_s: float) -> Iterator[SparkplugMessage]:
        if self._is_online:
            return
        self._is_online = True
        status, stale = self._status, values.is_stale(self._status, now_s)
        # Even old values get the current time: a host that marked them stale at the death may ignore an earlier one.
        now_ms = max(to_milliseconds(now_s), self._sample_metrics.time_ms + 1, self._alarm_metrics.time_ms + 1)
        transformer_values = values.get_transformer_values(status, stale=stale) | {_EVENT_METRIC: ""}
        metrics = self._alarm_metrics.report_all(transformer_values, now_ms, stale=stale)
        metrics += self._sample_metrics.report_all(values.get_latest_sample_values(status), now_ms, stale=stale)
        yield SparkplugMessage("BIRTH", self._asset, metrics)


def _get_sample_time_ms(sample: PointValues) -> int:
    time_ms = sample[points.SAMPLE_TIME.name]
    return time_ms if isinstance(time_ms, int) else -1


def _build_history_messages(asset: str, updates: AssetUpdates) -> Iterator[SparkplugMessage]:
    records: list[tuple[int, PointValues]] = []
    event_counts: Counter[str] = Counter()  # by time
    for event in updates.events:
        # A historian keeps one value per timestamp, so events of the same time are set 1 ms apart.
        time_ms = to_milliseconds(parse_time(event.time)) + event_counts[event.time]
        records.append((time_ms, values.get_event_values(event)))
        event_counts[event.time] += 1
    records += [(_get_sample_time_ms(sample), sample) for sample in updates.samples]
    metrics: list[Metric] = []
    for time_ms, point_values in records:
        metrics += [(name, value, time_ms, _GOOD) for name, value in point_values.items() if value is not None]
        if len(metrics) >= MAX_HISTORY_METRICS:
            yield SparkplugMessage("DATA", asset, metrics, is_historical=True)
            metrics = []
    if metrics:
        yield SparkplugMessage("DATA", asset, metrics, is_historical=True)
