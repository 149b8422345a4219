"""Lays out the alarm periods and maintenance records over the trend charts. Percentages are of the plot's width."""

from collections.abc import Iterable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.domain.events import SEVERITY_RANKS, Severity
from monitor.domain.quantities import FAULT_GASES
from monitor.domain.timestamps import YEAR_S
from monitor.inference.diagnosis.limits import SIGNIFICANT_PPM
from monitor.inference.diagnosis.reasons import capitalize_first_letter
from monitor.reporting.web.downsampling import DownsampledSeries, Window
from monitor.reporting.web.formatting import format_date, to_datetime
from monitor.reporting.web.timeline import NEW_BASELINE_NAME, AlarmEpisode, MaintenanceRecord, SeverityPeriod

_LABEL_ROW_COUNT = 2
_CHARACTER_WIDTH_PERCENT = 1.1  # on a tablet, which has the narrowest plot
_MIN_REPORTED_INCREASE = 0.25  # in multiples of SIGNIFICANT_PPM


class AlarmBand(Struct, frozen=True):
    x_percent: float
    width_percent: float
    severity: Severity
    episode: AlarmEpisode


class TimelineLabel(Struct, frozen=True):
    """A label whose leader line runs down at `x_percent`, through the rows below it."""

    x_percent: float
    text: str
    style: str  # a CSS class: a severity, or "maintenance"
    row_index: int  # 0 is the lowest row
    left_percent: float
    right_percent: float

    def has_overlap(self, other: TimelineLabel) -> bool:
        """Return whether the text of this label overlaps that of `other`."""
        return (
            self.row_index == other.row_index
            and self.left_percent <= other.right_percent
            and other.left_percent <= self.right_percent
        )

    def is_crossed_by(self, other: TimelineLabel) -> bool:
        """Return whether the leader line of `other` passes through the text of this label."""
        return other.row_index > self.row_index and self.left_percent < other.x_percent < self.right_percent


class GasIncrease(NamedTuple):
    gas: str
    start_ppm: float
    peak_ppm: float


class ActionableAlarm(NamedTuple):
    """A gas alarm that reached warning or critical severity."""

    episode: AlarmEpisode
    total_increase: float  # summed over the fault gases, each in multiples of its SIGNIFICANT_PPM
    largest_increase: GasIncrease | None


class Overlay(Struct, frozen=True):
    gas_bands: list[AlarmBand]
    monitor_bands: list[AlarmBand]
    maintenance_x_percents: list[float]
    actionable_alarms: list[ActionableAlarm]  # by descending severity, then by descending increase
    alarm_labels: list[TimelineLabel]
    maintenance_labels: list[TimelineLabel]


class _Annotation(NamedTuple):
    time_s: float
    name: str
    style: str


def build_overlay(
    episodes: Sequence[AlarmEpisode],
    maintenance_records: Sequence[MaintenanceRecord],
    series: DownsampledSeries,
    window: Window,
) -> Overlay:
    """Lay out the `episodes` and `maintenance_records` within `window`. The gas in `series` ranks the alarms."""
    episodes = [episode for episode in episodes if window.has_overlap(episode.since_s, episode.until_s)]
    bands = [
        _build_band(episode, period, window)
        for episode in episodes
        for period in episode.periods
        if window.has_overlap(period.since_s, period.until_s)
    ]
    alarms = [_measure_gas_increase(episode, series) for episode in episodes if episode.is_actionable]
    alarms.sort(
        key=lambda alarm: (SEVERITY_RANKS[alarm.episode.worst_event.severity], alarm.total_increase), reverse=True
    )
    # In order of label priority: the newest first, and unexplained baseline changes last.
    records = [record for record in reversed(maintenance_records) if record.time_s in window]
    records.sort(key=lambda record: record.name == NEW_BASELINE_NAME)
    return Overlay(
        gas_bands=[band for band in bands if band.episode.worst_event.kind == "gas"],
        monitor_bands=[band for band in bands if band.episode.worst_event.kind != "gas"],
        maintenance_x_percents=[window.to_percent(record.time_s) for record in records],
        actionable_alarms=alarms,
        alarm_labels=_arrange_labels((_annotate_episode(alarm.episode) for alarm in alarms), window),
        maintenance_labels=_arrange_labels(
            (_Annotation(record.time_s, record.name, "maintenance") for record in records), window
        ),
    )


def _build_band(episode: AlarmEpisode, period: SeverityPeriod, window: Window) -> AlarmBand:
    left_percent, right_percent = window.to_percent(period.since_s), window.to_percent(period.until_s or inf)
    return AlarmBand(left_percent, round(right_percent - left_percent, 2), period.severity, episode)


def _measure_gas_increase(episode: AlarmEpisode, series: DownsampledSeries) -> ActionableAlarm:
    """Measure the increase of the fault gases during `episode`, from the last bucket before it."""
    start_index, end_index = series.time_s.searchsorted([episode.since_s, episode.until_s or inf])
    ppm = series.median[max(start_index - 1, 0) : end_index + 1, : len(FAULT_GASES)]
    if not len(ppm):
        return ActionableAlarm(episode, 0.0, None)
    peak_ppm = np.fmax.reduce(ppm)
    increases = np.nan_to_num((peak_ppm - ppm[0]) / SIGNIFICANT_PPM)
    gas_index = int(increases.argmax())
    largest_increase = None
    if increases[gas_index] > _MIN_REPORTED_INCREASE:
        largest_increase = GasIncrease(FAULT_GASES[gas_index], ppm[0, gas_index], peak_ppm[gas_index])
    return ActionableAlarm(episode, increases.sum(), largest_increase)


def _annotate_episode(episode: AlarmEpisode) -> _Annotation:
    event = episode.worst_event
    name = f"{capitalize_first_letter(event.severity)} {event.fault or event.family or ''}".strip()
    return _Annotation(episode.actionable_since_s, name, event.severity)


def _arrange_labels(annotations: Iterable[_Annotation], window: Window) -> list[TimelineLabel]:
    """Give each annotation in turn the free position with the fewest crossings. Omit those that do not fit."""
    labels: list[TimelineLabel] = []

    def count_crossings(candidate: TimelineLabel) -> int:
        return sum(candidate.is_crossed_by(label) or label.is_crossed_by(candidate) for label in labels)

    for annotation in annotations:
        candidates = _build_label_candidates(annotation, window)
        if free_candidates := [candidate for candidate in candidates if not any(map(candidate.has_overlap, labels))]:
            labels.append(min(free_candidates, key=count_crossings))
    return labels


def _build_label_candidates(annotation: _Annotation, window: Window) -> list[TimelineLabel]:
    """Return the labels for `annotation` that fit in the plot: in each row, left and right of the leader line."""
    time_s = annotation.time_s
    date_text = f"{to_datetime(time_s):%b %Y}" if window.duration_s > 1.5 * YEAR_S else format_date(time_s)
    text = f"{annotation.name}, {date_text}"
    x_percent, width_percent = window.to_percent(time_s), (len(text) + 1) * _CHARACTER_WIDTH_PERCENT
    return [
        TimelineLabel(x_percent, text, annotation.style, row_index, left_percent, left_percent + width_percent)
        for row_index in range(_LABEL_ROW_COUNT)
        for left_percent in (x_percent - width_percent, x_percent)
        if 0 <= left_percent <= 100 - width_percent
    ]
