"""Assembles the trend charts of one transformer over a time window."""

from msgspec import Struct

from monitor.domain.timestamps import HOUR_S
from monitor.domain.transformer import Transformer
from monitor.reporting.web.axes import TimeTick, compute_time_ticks
from monitor.reporting.web.charts import Chart, build_charts
from monitor.reporting.web.downsampling import DownsampledSeries, Window, downsample_history
from monitor.reporting.web.history import AssetHistory
from monitor.reporting.web.overlay import Overlay, build_overlay
from monitor.reporting.web.timeline import Timeline


class TrendsView(Struct, frozen=True):
    """The input of the template trends.html."""

    window: Window
    monitor_series: DownsampledSeries
    lab_series: DownsampledSeries
    ticks: list[TimeTick]
    charts: list[Chart]
    overlay: Overlay


def clip_window_to_history(history: AssetHistory, since_s: float, until_s: float) -> Window:
    """Return `since_s`..`until_s` without the part before the first sample in `history`, but at least an hour."""
    first_s = min(history.find_first_time("monitor", until_s), history.find_first_time("lab", until_s), until_s)
    return Window(min(max(since_s, first_s), until_s - HOUR_S), until_s)


def build_trends_view(
    history: AssetHistory, transformer: Transformer, window: Window, timeline: Timeline
) -> TrendsView:
    """Chart the samples of `history` within `window`, with the limits of `transformer` and `timeline` overlaid."""
    monitor_series = downsample_history(history, "monitor", window)
    lab_series = downsample_history(history, "lab", window)
    primary_series = monitor_series if monitor_series.sample_count else lab_series
    return TrendsView(
        window,
        monitor_series,
        lab_series,
        compute_time_ticks(window),
        build_charts(monitor_series, lab_series, window, transformer),
        build_overlay(timeline.episodes, timeline.maintenance_records, primary_series, window),
    )
