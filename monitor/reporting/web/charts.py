"""The geometry of the trend charts: one chart for each quantity, on a common time axis."""

from itertools import pairwise
from math import isnan
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.domain.arrays import Floats
from monitor.domain.quantities import FAULT_GASES, QUANTITIES
from monitor.domain.timestamps import DAY_S
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.limits import SIGNIFICANT_PPM
from monitor.reporting.web.axes import round_axis_limit
from monitor.reporting.web.downsampling import BUCKET_COUNT, DownsampledSeries, Window
from monitor.reporting.web.formatting import format_number
from monitor.reporting.web.levels import Limit, get_limits

CHART_WIDTH, CHART_HEIGHT = 4000, 400  # the SVG viewBox, which is stretched to the size of the plot
_MAX_AXIS_EXTENSION = 1.5  # the factor by which the y axis may grow to include an outlier or a limit
_LIMIT_HEADROOM = 1.05
_INLIER_QUANTILE = 0.96
_MIN_AXIS_TOP_PPM = frozendict(zip(FAULT_GASES, SIGNIFICANT_PPM.tolist(), strict=True))  # so that noise looks small
_MIN_LABEL_SPACING_PERCENT = 18
_LABEL_AREA_WIDTH, _LABEL_AREA_HEIGHT = 0.12 * CHART_WIDTH, 0.35 * CHART_HEIGHT  # in the top left corner
_MAX_DOT_COUNT = 40  # with more points than this, only isolated points get a dot
_MAX_GAP_INTERVALS = 3.5  # the line breaks at a gap of more sampling intervals than this
_MAX_GAP_BUCKETS = 2.5  # but never at a gap that downsampling alone can cause
_MAX_SAMPLING_INTERVAL_S = 120 * DAY_S


class Marker(Struct, frozen=True):
    """One value, positioned from the top left corner of the plot."""

    x_percent: float
    y_percent: float
    time_s: float
    value: float


class LimitLine(Struct, frozen=True):
    name: str
    value: float
    y_percent: float
    has_label: bool


class Chart(Struct, frozen=True):
    quantity: str
    axis_min: float
    axis_max: float
    line_path: str  # SVG path through each bucket's median
    dots_path: str
    range_path: str  # SVG path from each bucket's minimum to its maximum
    peak_value: float
    limit_lines: list[LimitLine]  # the limits within the y axis
    next_limit: Limit | None  # the first limit above the y axis
    is_top_left_occupied: bool  # if so, the label of `next_limit` goes at the bottom
    off_scale_markers: list[Marker]
    lab_markers: list[Marker]


class _QuantitySeries(NamedTuple):
    """One column of a DownsampledSeries, without the buckets that have no usable value."""

    row_indices: NDArray[np.intp]
    time_s: Floats
    minimum: Floats
    median: Floats
    maximum: Floats
    sustained_maximum: float


class _YAxis(NamedTuple):
    minimum: float
    maximum: float

    def to_fractions(self, values: Floats) -> Floats:
        """Return the distance of `values` from the top of the plot, clipped to 0..1."""
        return np.clip((self.maximum - values) / (self.maximum - self.minimum), 0, 1)

    def to_coordinates(self, values: Floats) -> list[int]:
        return [round(fraction * CHART_HEIGHT) for fraction in self.to_fractions(values).tolist()]


def build_charts(
    monitor_series: DownsampledSeries, lab_series: DownsampledSeries, window: Window, transformer: Transformer
) -> list[Chart]:
    """Return a chart over `window` for each quantity that has a value in `monitor_series` or `lab_series`."""
    is_measured = np.isfinite(np.concatenate([monitor_series.maximum, lab_series.maximum])).any(axis=0)
    return [
        _build_chart(
            QUANTITIES[column_index],
            _select_column(monitor_series, column_index),
            _select_column(lab_series, column_index),
            window,
            transformer,
        )
        for column_index in np.flatnonzero(is_measured).tolist()
    ]


def format_readout_values(series: DownsampledSeries, quantity: str) -> str:
    """Encode the buckets of `quantity` for page.js: "median" or "median|minimum to maximum", joined by ";"."""
    column_index = QUANTITIES.index(quantity)
    columns = (array[:, column_index].tolist() for array in (series.minimum, series.median, series.maximum))
    return ";".join(map(_format_readout_value, *columns, strict=True))


def _format_readout_value(minimum: float, median: float, maximum: float) -> str:
    if isnan(median):
        return ""
    range_text = f"|{format_number(minimum)} to {format_number(maximum)}" if minimum < maximum else ""
    return format_number(median) + range_text


def _select_column(series: DownsampledSeries, column_index: int) -> _QuantitySeries:
    row_indices = np.flatnonzero(~np.isnan(series.maximum[:, column_index]))
    return _QuantitySeries(
        row_indices,
        series.time_s[row_indices],
        series.minimum[row_indices, column_index],
        series.median[row_indices, column_index],
        series.maximum[row_indices, column_index],
        series.sustained_maximum[column_index],
    )


def _build_chart(
    quantity: str, series: _QuantitySeries, lab_series: _QuantitySeries, window: Window, transformer: Transformer
) -> Chart:
    limits = get_limits(quantity, transformer)
    peak_value = float(np.max([*series.maximum, *lab_series.maximum]))
    axis = _compute_y_axis(quantity, series, lab_series.maximum, peak_value, limits)
    limit_lines = _build_limit_lines(limits, axis)

    x_coordinates = np.rint(CHART_WIDTH * (series.time_s - window.since_s) / window.duration_s).astype(int).tolist()
    points = list(zip(x_coordinates, axis.to_coordinates(series.median), strict=True))
    ranges = zip(x_coordinates, axis.to_coordinates(series.minimum), axis.to_coordinates(series.maximum), strict=True)
    segment_starts = _find_segment_starts(series, window)
    is_off_scale = series.maximum > axis.maximum
    return Chart(
        quantity,
        axis.minimum,
        axis.maximum,
        line_path=_format_line_path(points, segment_starts),
        dots_path=_format_dots_path(points, segment_starts),
        range_path="".join(f"M{x} {bottom_y}V{top_y}" for x, bottom_y, top_y in ranges if bottom_y != top_y),
        peak_value=peak_value,
        limit_lines=limit_lines,
        next_limit=next(iter(limits[len(limit_lines) :]), None),
        is_top_left_occupied=any(x < _LABEL_AREA_WIDTH and y < _LABEL_AREA_HEIGHT for x, y in points),
        off_scale_markers=_build_markers(series.time_s[is_off_scale], series.maximum[is_off_scale], window, axis),
        lab_markers=_build_markers(lab_series.time_s, lab_series.maximum, window, axis),
    )


def _compute_y_axis(
    quantity: str, series: _QuantitySeries, lab_values: Floats, peak_value: float, limits: list[Limit]
) -> _YAxis:
    """Return an axis that covers every value except isolated outliers, and the limits that are close above them."""
    required_maximum = max(
        peak_value if isnan(series.sustained_maximum) else series.sustained_maximum,
        *np.sort(series.median)[int(_INLIER_QUANTILE * len(series.median)) :][:1],  # a short series has no outlier
        *series.maximum[-1:],  # the newest value may be the first one of a fault
        *lab_values,
        _MIN_AXIS_TOP_PPM.get(quantity, 1.0),
    )
    candidates = [required_maximum, *series.maximum, *(_LIMIT_HEADROOM * limit.value for limit in limits)]
    maximum = max(value for value in candidates if value <= _MAX_AXIS_EXTENSION * required_maximum)
    minimum = min(*series.minimum, *lab_values, 0.0)
    return _YAxis(-round_axis_limit(-minimum) or 0.0, round_axis_limit(maximum))  # `or` replaces -0.0


def _build_limit_lines(limits: list[Limit], axis: _YAxis) -> list[LimitLine]:
    lines: list[LimitLine] = []
    for limit in limits:
        y_percent = round(100 * (axis.maximum - limit.value) / (axis.maximum - axis.minimum), 1)
        if y_percent >= 0:
            has_label = all(line.y_percent - y_percent > _MIN_LABEL_SPACING_PERCENT for line in lines if line.has_label)
            lines.append(LimitLine(limit.name, limit.value, y_percent, has_label))
    return lines


def _build_markers(times_s: Floats, values: Floats, window: Window, axis: _YAxis) -> list[Marker]:
    y_percents = (100 * axis.to_fractions(values)).round(1)
    rows = zip(times_s.tolist(), y_percents.tolist(), values.tolist(), strict=True)
    return [Marker(window.to_percent(time_s), y_percent, time_s, value) for time_s, y_percent, value in rows]


def _format_line_path(points: list[tuple[int, int]], segment_starts: list[bool]) -> str:
    return "".join(
        f"{'M' if is_start else 'L'}{x} {y}" for (x, y), is_start in zip(points, segment_starts, strict=True)
    )


def _format_dots_path(points: list[tuple[int, int]], segment_starts: list[bool]) -> str:
    if len(points) > _MAX_DOT_COUNT:
        isolation_flags = map(all, pairwise([*segment_starts, True]))
        points = [point for point, is_isolated in zip(points, isolation_flags, strict=True) if is_isolated]
    return "".join(f"M{x} {y}h0" for x, y in points)


def _find_segment_starts(series: _QuantitySeries, window: Window) -> list[bool]:
    """Return, for each point, whether it follows a gap in time or a bucket without a usable value."""
    if len(series.time_s) < 2:
        return [True] * len(series.time_s)
    steps_s = np.diff(series.time_s)
    # A rolling median, because the sampling interval may change within the window.
    intervals_s = np.median(sliding_window_view(np.pad(steps_s, 3, "reflect"), 7), axis=1)
    max_steps_s = np.maximum(
        _MAX_GAP_INTERVALS * np.minimum(intervals_s, _MAX_SAMPLING_INTERVAL_S),
        _MAX_GAP_BUCKETS * window.duration_s / BUCKET_COUNT,
    )
    return [True, *((steps_s > max_steps_s) | (np.diff(series.row_indices) > 1)).tolist()]
