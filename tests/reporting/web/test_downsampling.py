"""Downsampling of random series."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.domain.quantities import CH4
from monitor.domain.timestamps import HOUR_S
from monitor.reporting.web.downsampling import BUCKET_COUNT, Window, downsample_history
from tests.reporting.web.helpers import START_S, create_constant_series, create_history


@settings(max_examples=20)
@given(st.integers(2, 3000), st.integers(0, 2**32))
def test_downsampling_counts_every_sample_and_preserves_the_extremes(sample_count, seed):
    rng = np.random.default_rng(seed)
    _, values = create_constant_series(sample_count)
    times_s = START_S + np.cumsum(rng.exponential(HOUR_S, sample_count))
    values[:, CH4] = rng.lognormal(3, 2, sample_count)
    values[1:, CH4][rng.random(sample_count - 1) < 0.2] = np.nan
    series = downsample_history(create_history(times_s, values), "monitor", Window(times_s[0], times_s[-1]))
    assert series.sample_count == sample_count
    assert len(series.time_s) <= BUCKET_COUNT
    assert np.nanmax(series.maximum[:, CH4]) == np.nanmax(values[:, CH4])
    assert np.nanmin(series.minimum[:, CH4]) == np.nanmin(values[:, CH4])
    assert not ((series.median < series.minimum) | (series.median > series.maximum)).any()
