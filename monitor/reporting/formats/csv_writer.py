"""CSV output that is safe to open in a spreadsheet, and that the file reader reads back."""

import csv
import math
from collections.abc import Iterable
from typing import TextIO

from monitor.acquisition.files.formula_escaping import escape_cell
from monitor.domain.samples import BOUND_SIGNS, Quality


def format_value_cell(value: float, quality: int) -> float | str | None:
    """Return the cell for `value` with `quality`: the number, a bound such as `<1.0`, or None if it is unusable."""
    if math.isnan(value) or quality >= Quality.MISSING:
        return None
    return value if quality == Quality.GOOD else f"{BOUND_SIGNS[quality]}{value}"


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Write `rows` to `file` with every string escaped, so pass numbers as numbers. None is an empty cell."""
    csv.writer(file).writerows([escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
