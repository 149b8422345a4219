"""Infers from a whole date column the order of day and month, and whether a spreadsheet exchanged them."""

import re
from datetime import date

from msgspec import Struct

from monitor.acquisition.files import dates
from monitor.acquisition.files.chunks import DateOrder, ReadOptions
from monitor.acquisition.files.diagnostics import FileDiagnostics, quote_cell
from monitor.acquisition.files.headers import normalize_name
from monitor.acquisition.files.layout import Layout

_MAX_DISTINCT_DATE_COUNT = 200_000  # bounds the memory; a column with more distinct values does not hold dates
_ORDER_DESCRIPTIONS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_SWAP_AMBIGUITY_MESSAGE = (
    "may have had its day and month exchanged by the spreadsheet, which left other dates as text. "
    "Add --stored-dates keep or --stored-dates swap"
)

type _CandidatesByText = dict[str, dates.DateCandidates]


class DateConvention(Struct, frozen=True):
    """The interpretations of a date that are consistent with its column."""

    orders: tuple[DateOrder, ...]
    swap_options: tuple[bool, ...]  # whether day and month are exchanged in the cells that are stored as dates
    ambiguity_message: str  # follows the quoted cell, for a date that still has several interpretations


def is_stored_date(text: str) -> bool:
    """Return whether `text` has the format in which workbook.py writes a cell that is stored as a date."""
    return bool(re.fullmatch(r"\d{4}-\d\d-\d\d", text))


def infer_date_convention(layout: Layout, options: ReadOptions, diagnostics: FileDiagnostics) -> DateConvention:
    """Scan the date column of `layout`, and report the inferences to `diagnostics`. `options` overrides them."""
    column_index = layout.time_indices[0]
    date_texts: set[str] = set()
    for block in layout.table.read_blocks():
        date_texts.update(dates.split_timestamps(block.get_column(column_index))[0])
        if len(date_texts) > _MAX_DISTINCT_DATE_COUNT:
            break
    text_dates: _CandidatesByText = {}  # those whose format does not fix the order
    stored_dates: set[date] = set()
    for text in date_texts:
        candidates = dates.parse_date_candidates(text)
        if candidates and None not in candidates:
            text_dates[text] = candidates
        elif candidates and is_stored_date(text):
            stored_dates.add(candidates[None])

    orders: tuple[DateOrder, ...]
    if options.date_order:
        orders, order_message = (options.date_order,), ""
    else:
        orders, order_message = _infer_orders(layout.headers[column_index], text_dates, diagnostics)
    swap_options: tuple[bool, ...]
    if options.stored_dates:
        swap_options = (options.stored_dates == "swap",)
    else:
        swap_options = (False,) if layout.table.sheet is None else _infer_swap(stored_dates, text_dates, diagnostics)
    is_order_ambiguous = bool(text_dates) and len(orders) > 1
    return DateConvention(orders, swap_options, order_message if is_order_ambiguous else _SWAP_AMBIGUITY_MESSAGE)


def _infer_orders(
    header: str, text_dates: _CandidatesByText, diagnostics: FileDiagnostics
) -> tuple[tuple[DateOrder, ...], str]:
    """Return the possible field orders, and the ambiguity message if there are several."""
    collapsed_header = re.sub(r"(.)\1+", r"\1", normalize_name(header))  # "DD/MM/YYYY" becomes "dmy"
    header_order = next((order for order in _ORDER_DESCRIPTIONS if order in collapsed_header), None)
    if header_order == "ymd":
        return ("ymd",), ""
    if not header_order and _is_year_first_plausible(text_dates):
        return tuple(_ORDER_DESCRIPTIONS), "may begin or end with its year. Add --date-order dmy, mdy or ymd"

    day_first_example = _find_example(text_dates, valid_order="dmy", invalid_order="mdy")
    month_first_example = _find_example(text_dates, valid_order="mdy", invalid_order="dmy")
    if day_first_example and month_first_example:
        cause = f"the column has both {quote_cell(day_first_example)} and {quote_cell(month_first_example)}"
    elif order := "dmy" if day_first_example else "mdy" if month_first_example else header_order:
        diagnostics.add_warning(f"dates are read {_ORDER_DESCRIPTIONS[order]}")
        return (order,), ""
    else:
        cause = "no other date determines which"
    return ("dmy", "mdy"), f"may be day first or month first, and {cause}. Add --date-order dmy or --date-order mdy"


def _is_year_first_plausible(text_dates: _CandidatesByText) -> bool:
    """In 24-01-15, 24-01-16, … the first field has fewer distinct values than the last, as a year would."""
    if not all("ymd" in candidates for candidates in text_dates.values()):
        return False
    year_first_dates = [candidates["ymd"] for candidates in text_dates.values()]
    return len({day.year for day in year_first_dates}) < len({day.day for day in year_first_dates})


def _find_example(text_dates: _CandidatesByText, valid_order: DateOrder, invalid_order: DateOrder) -> str:
    examples = (
        text for text, candidates in text_dates.items() if valid_order in candidates and invalid_order not in candidates
    )
    return min(examples, default="")


def _infer_swap(
    stored_dates: set[date], text_dates: _CandidatesByText, diagnostics: FileDiagnostics
) -> tuple[bool, ...]:
    """Return the possible answers to whether dates were typed in one order into a spreadsheet set to the other.

    Such a spreadsheet stores 2/11/00 as 11 February, and leaves 22/7/00 as text. So no stored date has a day above 12,
    and every text date has.
    """
    if not text_dates or any(stored_date.day > 12 for stored_date in stored_dates):
        return (False,)
    if any("dmy" in candidates and "mdy" in candidates for candidates in text_dates.values()):
        return (False,)
    if len(stored_dates) < 8 or len(text_dates) < 3 or len({stored_date.day for stored_date in stored_dates}) < 3:
        return False, True  # the pattern could be chance, or sampling on the first of each month
    diagnostics.add_warning(
        "the spreadsheet exchanged day and month in its stored dates (none has a day above 12, and every text date "
        "has), so they are swapped back; --stored-dates keep disables this"
    )
    return (True,)
