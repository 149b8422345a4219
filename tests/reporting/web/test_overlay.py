"""The layout of the labels above the trend charts."""

from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.timestamps import DAY_S
from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.overlay import build_overlay
from monitor.reporting.web.timeline import MaintenanceRecord
from tests.reporting.web.helpers import START_S


@given(st.lists(st.floats(0, 100), max_size=30))
def test_labels_do_not_overlap_and_stay_within_the_plot(offsets_days):
    window = Window(START_S, START_S + 100 * DAY_S)
    records = [MaintenanceRecord(START_S + offset * DAY_S, "Degassed", "ann", "") for offset in sorted(offsets_days)]
    overlay = build_overlay([], records, None, window)
    assert len(overlay.maintenance_x_percents) == len(records)
    assert bool(overlay.maintenance_labels) == bool(records)
    for index, label in enumerate(overlay.maintenance_labels):
        assert 0 <= label.left_percent < label.right_percent <= 100.001
        assert not any(map(label.has_overlap, overlay.maintenance_labels[:index]))
