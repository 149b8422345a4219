"""The y axis, outliers, gaps and limits of a trend chart."""

import re

import numpy as np
import pytest

from monitor.domain.quantities import CH4, H2, OIL_TEMPERATURE, TRENDED_GASES
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.domain.transformer import Transformer
from monitor.reporting.web.charts import CHART_HEIGHT
from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.timeline import Timeline
from monitor.reporting.web.trends import build_trends_view
from tests.reporting.web.helpers import START_S, create_constant_series, create_history


def build_chart(times_s, values, quantity="ch4", **transformer_fields):
    history, window = create_history(times_s, values), Window(times_s[0], times_s[-1])
    trends = build_trends_view(history, Transformer(**transformer_fields), window, Timeline([], []))
    return next(chart for chart in trends.charts if chart.quantity == quantity)


def test_isolated_outlier_is_off_scale_and_a_sustained_peak_sets_the_axis():
    times_s, values = create_constant_series(40_000)
    values[9000, CH4] = 5000
    values[20_000:20_004, CH4] = 150
    chart = build_chart(times_s, values)
    assert 150 <= chart.axis_max < 300
    assert [marker.value for marker in chart.off_scale_markers] == [5000] == [chart.peak_value]
    range_maxima = [chart.axis_max * (1 - int(y) / CHART_HEIGHT) for y in re.findall(r"V(\d+)", chart.range_path)]
    assert pytest.approx(150, abs=1) in range_maxima


def test_newest_value_is_never_an_outlier():
    times_s, values = create_constant_series(100)
    values[-1, CH4] = 900
    chart = build_chart(times_s, values)
    assert chart.axis_max >= 900
    assert not chart.off_scale_markers


def test_short_series_has_a_dot_for_each_sample_and_no_outlier():
    times_s, values = create_constant_series(8)
    values[3, CH4] = 900
    chart = build_chart(times_s, values)
    assert (chart.off_scale_markers, chart.dots_path.count("M")) == ([], 8)


def test_dropouts_and_gaps_break_the_line_and_are_not_plotted_as_zero():
    times_s, values = create_constant_series(300)
    values[50, : len(TRENDED_GASES)] = 0
    row_indices = np.r_[:150, 200:300]
    chart = build_chart(times_s[row_indices], values[row_indices])
    assert chart.line_path.count("M") == 3
    assert len(set(re.findall(r" (\d+)", chart.line_path))) == 1


def test_change_of_sampling_interval_does_not_break_the_line():
    _, values = create_constant_series(200)
    times_s = START_S + np.cumsum([HOUR_S] * 100 + [DAY_S] * 100)
    assert build_chart(times_s, values).line_path.count("M") == 1


def test_configured_limits_are_labelled_with_their_severity():
    times_s, values = create_constant_series(50)
    values[:, H2] = 70
    chart = build_chart(times_s, values, "h2", warning_ppm=(("h2", 60.0),), critical_ppm=(("h2", 400.0),))
    assert [(line.name, line.value) for line in chart.limit_lines] == [("warning", 60)]
    assert chart.next_limit == ("critical", 400)


def test_axis_includes_negative_temperatures():
    times_s, values = create_constant_series(50)
    values[:, OIL_TEMPERATURE] = -12
    assert build_chart(times_s, values, "oil_temperature").axis_min <= -12
