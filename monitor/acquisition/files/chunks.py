"""The input and output types of the file reader."""

from typing import Literal

from msgspec import Struct

from monitor.domain.arrays import Floats, Integers, Qualities

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
StoredDates = Literal["keep", "swap"]


class ReadOptions(Struct, frozen=True):
    """The command-line options that describe a file. An option that is None is inferred from the file."""

    columns: tuple[tuple[str, str], ...] = ()  # (role, header) pairs; a role is a quantity, "time", "asset", …
    sheet: str | None = None
    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    timezone: str | None = None  # None: UTC
    decimal: DecimalMark | None = None
    stored_dates: StoredDates | None = None
    columns_with: str = ""  # a substring that the header of every quantity column must contain


class Chunk(Struct, frozen=True):
    """Consecutive samples in file order: at least one, and typically thousands. Each has at least one value."""

    row_numbers: Integers  # each sample's row number in the sheet, or line number in the file
    assets: list[str]  # "" where the file names none
    time_s: Floats  # NaN where the row has no time
    values: Floats  # one column per quantity; NaN where not measured
    quality: Qualities  # only the bounds that the file states; `assess_quality` adds the rest
    texts: dict[str, list[str]]  # by role, such as "label": the requested text columns that the file has
