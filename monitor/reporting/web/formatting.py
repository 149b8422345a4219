"""Formats numbers, times and names for display. A `time` is Unix seconds or ISO 8601 text, and is shown in UTC."""

from datetime import UTC, datetime, timedelta
from math import floor, log10

from monitor.domain.faults import FAULT_NAMES
from monitor.domain.quantities import QUANTITY_TABLE
from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S, parse_time
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.reasons import capitalize_first_letter

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_DURATION_UNITS = (  # the name, the length in seconds, and the minimum count at which the unit is used
    ("year", YEAR_S, 2),
    ("month", YEAR_S / 12, 3),
    ("day", DAY_S, 2),
    ("hour", HOUR_S, 2),
    ("minute", 60.0, 1),
)
_EPOCH = datetime.fromtimestamp(0, UTC)


def format_formula(quantity: str) -> str:
    """Return the chemical formula of `quantity`, or "" if it is not a single gas.

    >>> format_formula("c2h4"), format_formula("water")
    ('C₂H₄', '')
    """
    is_gas = quantity in QUANTITY_TABLE and QUANTITY_TABLE[quantity].is_gas
    return quantity.upper().translate(_SUBSCRIPTS) if is_gas else ""


def format_fault(fault_code: str) -> str:
    """Return the name of the fault type, followed by `fault_code` in parentheses."""
    return f"{capitalize_first_letter(FAULT_NAMES[fault_code])} ({fault_code})"


def format_number(value: float) -> str:
    """Round `value` to the resolution of a gas monitor.

    >>> [format_number(value) for value in (0, 0.0123, 0.5, 12.34, 20.0, 12345.6, -3)]
    ['0', '0.012', '0.5', '12.3', '20', '12,346', '−3']
    """
    magnitude = abs(value)
    if magnitude >= 100 or magnitude == 0:
        text = f"{magnitude:,.0f}"
    else:
        decimal_count = 1 if magnitude >= 1 else min(1 - floor(log10(magnitude)), 3)
        text = f"{magnitude:.{decimal_count}f}".rstrip("0").rstrip(".")
    return f"−{text}" if value < 0 and text != "0" else text


def format_signed_number(value: float) -> str:
    """Format `value` with at most two decimals, and with a sign unless it rounds to zero."""
    text = format_number(round(value, 2))
    return f"+{text}" if value > 0 and text != "0" else text


def format_probability(probability: float) -> str:
    """Format `probability` (0..1) in percent. No diagnosis is certain, so it is never rounded to 0% or 100%."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"


def to_datetime(time: float | str) -> datetime:
    """Convert `time`, which may be before 1970, to a datetime in UTC."""
    return _EPOCH + timedelta(seconds=parse_time(time) if isinstance(time, str) else time)


def format_date(time: float | str) -> str:
    """Format `time` as "1 Jun 2026"."""
    utc_time = to_datetime(time)
    return f"{utc_time.day} {utc_time:%b %Y}"


def format_datetime(time: float | str) -> str:
    """Format `time` as "1 Jun 2026, 14:00"."""
    return f"{format_date(time)}, {to_datetime(time):%H:%M}"


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, as "1,200 samples"."""
    return f"{count:,} {_pluralize_noun(noun, count)}"


def format_duration(duration_s: float) -> str:
    """Format `duration_s` in the largest suitable unit.

    >>> format_duration(30), format_duration(5400), format_duration(20 * DAY_S)
    ('under a minute', '90 minutes', '20 days')
    """
    for unit_name, unit_s, min_count in _DURATION_UNITS:
        if duration_s >= min_count * unit_s:
            unit_count = round(duration_s / unit_s, 1 if unit_name == "year" else 0)
            return f"{unit_count:g} {_pluralize_noun(unit_name, unit_count)}"
    return "under a minute"


def format_age(time: float | str, now_s: float) -> str:
    """Format `time` relative to `now_s`, as "3 days ago"."""
    age_s = now_s - to_datetime(time).timestamp()
    if age_s < -HOUR_S:
        return f"{format_duration(-age_s)} ahead"
    return "just now" if age_s < 60 else f"{format_duration(age_s)} ago"


def describe_transformer(transformer: Transformer) -> str:
    """Return the configured properties of `transformer` on one line, as "Mineral oil · Main tank · Sealed"."""
    properties = [
        "mineral oil" if transformer.fluid == "mineral" else transformer.fluid.replace("-", " "),
        "main tank" if transformer.compartment == "main" else transformer.compartment.replace("-", " "),
    ]
    if transformer.commissioned:
        properties.append(f"commissioned {transformer.commissioned}")
    if transformer.sealed is not None:
        properties.append("sealed" if transformer.sealed else "free-breathing")
    if transformer.bank:
        properties.append(f"bank {transformer.bank}")
    return " · ".join(map(capitalize_first_letter, properties))


def _pluralize_noun(noun: str, count: float) -> str:
    return noun if count == 1 else f"{noun}s"
