"""Array types. They are separate from `samples`, so that the operator commands need not import numpy."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Integers = NDArray[np.int64]
Qualities = NDArray[np.uint8]


class SampleColumns(Struct, frozen=True):
    """Many samples, one row each."""

    time_s: Floats
    values: Floats  # one column per quantity
    quality: Qualities


def convert_rows_to_bytes(table: NDArray[Any]) -> list[bytes]:
    """Return each row of `table`, whose codes must be in 0..255, as one bytes object.

    >>> convert_rows_to_bytes(np.array([[65, 0], [66, 67]]))
    [b'A\\x00', b'BC']
    """
    rows: list[bytes] = np.ascontiguousarray(table, np.uint8).view(f"V{table.shape[1]}").ravel().tolist()
    return rows
