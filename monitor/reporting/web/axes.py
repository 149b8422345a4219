"""Axis limits and tick positions for the trend charts."""

from datetime import UTC, datetime
from math import ceil, floor, log10
from typing import NamedTuple

from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S
from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.formatting import to_datetime

MAX_TIME_TICKS = 8
_AXIS_MANTISSAS = (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 7, 8, 10)  # half of each is also short, for the middle grid line
_TICK_STEPS_S = (60, 300, 900, 1800, *(hours * HOUR_S for hours in (1, 3, 6, 12, 24, 48, 96, 168, 336)))
_TICK_STEPS_MONTHS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 1200, 24000)


class TimeTick(NamedTuple):
    x_percent: float
    label: str


def round_axis_limit(value: float) -> float:
    """Round `value` up to an axis limit, or return 0 if it is not positive.

    >>> round_axis_limit(0), round_axis_limit(57), round_axis_limit(163)
    (0.0, 60.0, 200.0)
    """
    if value <= 0:
        return 0.0
    decade = 10.0 ** floor(log10(max(value, 1e-3)))
    return next((mantissa * decade for mantissa in _AXIS_MANTISSAS if mantissa * decade >= value), value)


def compute_time_ticks(window: Window) -> list[TimeTick]:
    """Return ticks at round UTC times that divide `window` into at most MAX_TIME_TICKS steps."""
    min_step_s = window.duration_s / MAX_TIME_TICKS
    if step_s := next((step_s for step_s in _TICK_STEPS_S if step_s >= min_step_s), None):
        return _compute_fixed_step_ticks(window, step_s)
    step_months = next(months for months in _TICK_STEPS_MONTHS if months * YEAR_S / 12 >= min_step_s - DAY_S)
    return _compute_month_ticks(window, step_months)


def _compute_fixed_step_ticks(window: Window, step_s: float) -> list[TimeTick]:
    ticks = []
    for step_index in range(ceil(window.since_s / step_s), floor(window.until_s / step_s) + 1):
        time = to_datetime(step_index * step_s)
        label = f"{time:%H:%M}" if time.hour or time.minute else f"{time.day} {time:%b}"
        ticks.append(TimeTick(window.to_percent(time.timestamp()), label))
    return ticks


def _compute_month_ticks(window: Window, step_months: int) -> list[TimeTick]:
    ticks = []
    for month_index in range(_to_month_index(window.since_s) + 1, _to_month_index(window.until_s) + 1):
        if month_index % step_months == 0:
            time = datetime(month_index // 12, month_index % 12 + 1, 1, tzinfo=UTC)
            label = f"{time:%Y}" if step_months >= 12 else f"{time:%b %Y}"
            ticks.append(TimeTick(window.to_percent(time.timestamp()), label))
    return ticks


def _to_month_index(time_s: float) -> int:
    time = to_datetime(time_s)
    return 12 * time.year + time.month - 1
