"""Parses dates, times of day and numeric timestamps."""

import math
import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from itertools import filterfalse

from monitor.acquisition.files.chunks import DateOrder
from monitor.acquisition.files.headers import fold_text
from monitor.domain.timestamps import DAY_S, EPOCH_TICKS_PER_S, HOUR_S, parse_time

type DateCandidates = dict[DateOrder | None, date]

MIN_YEAR, MAX_YEAR = 1900, 2199

# These stand in for a UTC offset. They are floats so that offsets can be held in an array.
NO_OFFSET = math.inf  # the time states no zone
ABBREVIATED_ZONE = -math.inf  # the time ends in an abbreviation such as BST, which several zones share
INVALID_TIME = math.nan, NO_OFFSET

_MAX_CELL_LENGTH = 80
_EPOCH = date(1970, 1, 1)
_EPOCH_SERIAL_DATE = 25569  # 1970-01-01 as a spreadsheet's serial date

_TIME_OF_DAY_PATTERN = re.compile(
    r"(?<!\d)(\d\d?)(?:[:h](\d\d)(?::(\d\d?(?:[.,]\d+)?))?|(?= ?[ap]m\b))(?!\d) ?(?:([ap])\.? ?m\b\.?)?"
    r" ?(z\b|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?(?![\d/.-]))?( ?(?:[a-z]{1,3}t|utc|msk)$)?",
    re.IGNORECASE | re.ASCII,
)
_DOTTED_TIME_PATTERN = re.compile(r"(?<=\d )\d\d?\.\d\d(\.\d\d)?$")
_NUMBER_PATTERN = re.compile(r"[0-9]+([.,][0-9]*)?([eE]\+?[0-9]+)?")
_ISO_BASIC_PATTERN = re.compile(r"((?:19|20)\d{6})(?:[T _]?(\d{4}|\d{6})(Z|[+-]\d{4})?)?")
_IGNORED_WORD_PATTERN = re.compile(r"t|st|nd|rd|th|of|at|de|uhr|hrs|[年月日]|(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_MONTH_NAMES = (
    "january janvier januar enero janeiro",
    "february fevrier februar febrero fevereiro",
    "march mars marz mrz marzo marco",
    "april avril abril",
    "may mai mayo maio",
    "june juin juni junio junho",
    "july juillet juli julio julho",
    "august aout agosto",
    "september septembre septiembre setembro",
    "october octobre oktober octubre outubro",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dezembro",
)


def split_timestamp(cell: str) -> tuple[str, str]:
    """Return the date and the time of day in `cell`. Either may be empty."""
    if ":" not in cell:
        cell = _DOTTED_TIME_PATTERN.sub(lambda match: match[0].replace(".", ":"), cell)
    match = _TIME_OF_DAY_PATTERN.search(cell) if len(cell) <= _MAX_CELL_LENGTH else None
    return (f"{cell[: match.start()]} {cell[match.end() :]}".strip(), match[0]) if match else (cell, "")


def split_timestamps(cells: list[str]) -> tuple[list[str], list[str]]:
    """Apply `split_timestamp` to `cells`, with a fast path for a date and a time separated by one space."""
    date_texts = [cell.partition(" ")[0] for cell in cells]
    time_texts = [cell.partition(" ")[2] for cell in cells]
    irregular_dates = {date_text for date_text in set(date_texts) if ":" in date_text}
    irregular_times = set(filterfalse(_TIME_OF_DAY_PATTERN.fullmatch, set(time_texts))) - {""}
    if irregular_dates or irregular_times:
        for index, cell in enumerate(cells):
            if date_texts[index] in irregular_dates or time_texts[index] in irregular_times:
                date_texts[index], time_texts[index] = split_timestamp(cell)
    return date_texts, time_texts


@lru_cache(maxsize=90_000)  # enough for each second of a day
def parse_time_of_day(text: str) -> tuple[float, float]:
    """Return the seconds since midnight and the UTC offset in seconds of `text`, or INVALID_TIME. "" is midnight.

    >>> parse_time_of_day("12:30 AM +01:00")
    (1800.0, 3600.0)
    """
    match = _TIME_OF_DAY_PATTERN.match(text)
    if match is None:
        return 0.0, NO_OFFSET
    hours, minutes, seconds, meridiem, utc_marker, sign, offset_hours, offset_minutes, zone_name = match.groups("")
    hour, minute, second = int(hours), int(minutes or 0), float(seconds.replace(",", ".") or 0)
    if meridiem and hour <= 12:
        hour = hour % 12 + (12 if meridiem in "pP" else 0)
    since_midnight_s = hour * HOUR_S + minute * 60 + second
    if minute > 59 or second >= 61 or since_midnight_s > DAY_S or int(offset_hours or 0) > 14:
        return INVALID_TIME
    if sign:
        return since_midnight_s, int(sign + "1") * (int(offset_hours) * HOUR_S + int(offset_minutes or 0) * 60)
    if utc_marker:
        return since_midnight_s, 0.0
    return since_midnight_s, ABBREVIATED_ZONE if zone_name else NO_OFFSET


@lru_cache(maxsize=4096)
def parse_date_candidates(text: str) -> DateCandidates:
    """Return the date that `text` means in each field order that is valid. The key is None if the format fixes it.

    >>> [list(parse_date_candidates(text)) for text in ("13/02/2020", "1/2/2020", "1 Feb 20")]
    [['dmy'], ['dmy', 'mdy'], [None]]
    """
    tokens = re.findall(r"[0-9]+|[^\W\d_]+", fold_text(text)) if len(text) <= _MAX_CELL_LENGTH else []
    tokens = [token for token in tokens if not _IGNORED_WORD_PATTERN.fullmatch(token)]
    numbers = [token for token in tokens if token.isascii() and token.isdigit()]
    if len(tokens) != 3 or len(numbers) < 2:
        return {}
    first, second, third = tokens
    fields_by_order: dict[DateOrder | None, tuple[str, str, str]]  # year, month, day
    if len(numbers) == 2:
        month = _parse_month_name(next(token for token in tokens if token not in numbers))
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        fields_by_order = {None: (year, str(month), day)} if month else {}
    elif len(first) == 4:
        fields_by_order = {None: (first, second, third)}
    else:
        fields_by_order = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    return {order: candidate for order, fields in fields_by_order.items() if (candidate := _build_date(*fields))}


def has_date(cell: str) -> bool:
    """Return whether `cell` contains a valid date in some field order."""
    return bool(parse_date_candidates(split_timestamp(cell)[0]))


def _parse_month_name(word: str) -> int | None:
    """Return the number of the only month that has a name starting with `word`, of at least three letters."""
    months = [
        month for month, names in enumerate(_MONTH_NAMES, 1) if any(name.startswith(word) for name in names.split())
    ]
    return months[0] if len(months) == 1 and len(word) >= 3 else None


def _build_date(year: str, month: str, day: str) -> date | None:
    full_year = int(year)
    if len(year) == 2:
        full_year += 1900 if full_year >= 69 else 2000  # the POSIX rule for %y
    with suppress(ValueError):
        if MIN_YEAR <= full_year <= MAX_YEAR and len(month) <= 2 and len(day) <= 2:
            return date(full_year, int(month), int(day))
    return None


def to_epoch_s(day: date) -> float:
    """Return the start of `day` in seconds since the epoch."""
    return (day - _EPOCH).days * DAY_S


def parse_numeric_timestamp(cell: str) -> tuple[float, float]:
    """Parse a `cell` such as 20240131, a spreadsheet's serial date, or a Unix time in seconds or a finer unit.

    Returns the seconds since the epoch in the cell's own zone and that zone's UTC offset in seconds, or INVALID_TIME.
    """
    text = cell.strip()
    if match := _ISO_BASIC_PATTERN.fullmatch(text):
        with suppress(ValueError):
            return parse_time(f"{match[1]}T{match[2] or '00'}{match[3] or ''}"), 0.0 if match[3] else NO_OFFSET
    number = float(text.replace(",", ".")) if _NUMBER_PATTERN.fullmatch(text) else 0
    if 18_264 <= number < 73_051:  # the serial dates of 1950 to 2099
        return round((number - _EPOCH_SERIAL_DATE) * DAY_S), NO_OFFSET
    for ticks_per_s in EPOCH_TICKS_PER_S:
        if 3e8 <= number / ticks_per_s < 4.1e9:  # 1979 to 2099
            return number / ticks_per_s, 0.0
    return INVALID_TIME
