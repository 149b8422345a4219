"""Parses a file's fluid column."""

import re

import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.acquisition.files.diagnostics import quote_cell
from monitor.acquisition.files.headers import normalize_name
from monitor.domain.arrays import Integers
from monitor.domain.transformer import FLUIDS, Fluid
from monitor.errors import UserError

# The first match is used, so the specific esters come first: MIDEL eN 1215 is a natural ester made from soybeans.
_FLUID_PATTERNS: dict[Fluid, str] = {
    "soybean-ester": "soy|fr3|en1215",
    "sunflower-ester": "sunflower|biotemp",
    "natural-ester": "naturalester|esternatural|vegetable|rapeseed|canola|en1204",
    "synthetic-ester": "syntheticester|estersynthetic|7131|^midel$",
    "silicone": "silicon",
    "mineral": "mineral|naphthenic|paraffinic|nytro|diala|^(transformer|insulating)?oil$",
}


def group_rows_by_fluid(chunk: Chunk) -> dict[Fluid | None, Integers]:
    """Return the row indices of `chunk` by fluid, with None for no stated fluid. An unknown fluid is a UserError."""
    if not (cells := chunk.texts.get("fluid")):
        return {None: np.arange(len(chunk.row_numbers))}
    fluid_by_cell = {cell: _parse_fluid(cell, chunk) for cell in dict.fromkeys(cells)}
    row_fluids = np.array([fluid_by_cell[cell] for cell in cells], object)
    return {fluid: np.flatnonzero(row_fluids == fluid) for fluid in dict.fromkeys(fluid_by_cell.values())}


def _parse_fluid(cell: str, chunk: Chunk) -> Fluid | None:
    name = normalize_name(cell)
    if name in ("", "na", "unknown"):
        return None
    for fluid, pattern in _FLUID_PATTERNS.items():
        if re.search(pattern, name):
            return fluid
    row_number = chunk.row_numbers[chunk.texts["fluid"].index(cell)]
    raise UserError(
        f"row {row_number}: unknown fluid {quote_cell(cell)}. "
        f"Use one of {', '.join(FLUIDS)}, or ignore the column with --column fluid= and give --fluid"
    )
