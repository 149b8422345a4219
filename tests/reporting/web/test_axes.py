"""The ticks of the time axis."""

from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.timestamps import YEAR_S
from monitor.reporting.web.axes import MAX_TIME_TICKS, compute_time_ticks
from monitor.reporting.web.downsampling import Window


@given(st.floats(-YEAR_S, 100 * YEAR_S), st.floats(1.8, 10))
def test_time_ticks_are_bounded_in_number_and_strictly_increasing(since_s, log10_duration_s):
    x_percents = [tick.x_percent for tick in compute_time_ticks(Window(since_s, since_s + 10**log10_duration_s))]
    assert 1 <= len(x_percents) <= MAX_TIME_TICKS + 1
    assert x_percents == sorted(set(x_percents))
