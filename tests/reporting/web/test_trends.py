"""The time window of the trend charts."""

from math import inf

from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.trends import clip_window_to_history
from tests.reporting.web.helpers import create_constant_series, create_history


def test_sample_from_an_unset_clock_does_not_extend_the_window():
    times_s, values = create_constant_series(30_000)
    times_s[0] = 12.0
    assert clip_window_to_history(create_history(times_s, values), -inf, times_s[-1]) == Window(times_s[1], times_s[-1])
