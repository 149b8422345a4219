"""Formats an alarm's evidence. Unknown keys are displayed too, since another release may have stored the event."""

from collections.abc import Mapping
from typing import Any

from monitor.domain.faults import FAULT_NAMES
from monitor.domain.timestamps import DAY_S
from monitor.inference.diagnosis.reasons import capitalize_first_letter
from monitor.reporting.web.formatting import (
    format_datetime,
    format_duration,
    format_fault,
    format_formula,
    format_number,
    format_signed_number,
)

_LABELS = frozendict(  # in display order
    new_gas_fault="Gas being made now",
    onset="Estimated onset",
    next_limit="Next limit, at this rate",
    accumulated_fault="All the gas in the oil",
    increase_ppm="Increase, ppm",
    rates_ppm_per_day="Rates, ppm a day",
    limits_ppm="Limits passed, ppm",
)
_RATES_KEY = "rates_ppm_per_day"
_UNCERTAINTY_KEY = "rate_uncertainty_ppm_per_day"
_CHANGE_KEYS = ("increase_ppm", _RATES_KEY)
_OMITTED_KEYS = ("ppm", "rising", _UNCERTAINTY_KEY)  # displayed elsewhere


def format_evidence(evidence: Mapping[str, Any]) -> list[tuple[str, list[str]]]:
    """Return a label and the formatted values for each non-empty entry of `evidence`."""
    keys = [key for key in {**_LABELS, **evidence} if evidence.get(key) and key not in _OMITTED_KEYS]
    return [(_format_label(key), items) for key in keys if (items := _format_items(key, evidence))]


def _format_label(key: str) -> str:
    return _LABELS.get(key) or capitalize_first_letter(key.replace("_ppm", ", ppm").replace("_", " "))


def _format_items(key: str, evidence: Mapping[str, Any]) -> list[str]:
    match evidence[key]:
        case {"gas": gas, "limit": limit_name, "ppm": limit_ppm, "days": day_count}:
            duration = format_duration(day_count * DAY_S)
            return [f"{_format_gas(gas)} {format_number(limit_ppm)} ppm ({limit_name}), in about {duration}"]
        case dict() if key in _CHANGE_KEYS:
            return _format_changes(key, evidence)
        case dict(values_by_gas):
            return [f"{_format_gas(gas)} {_format_value(value)}" for gas, value in values_by_gas.items()]
        case list(values):
            return [_format_value(value) for value in values]
        case time if key == "onset":
            return [format_datetime(time)]
        case value:
            return [_format_value(value)]


def _format_changes(key: str, evidence: Mapping[str, Any]) -> list[str]:
    """Format the change of each gas, omitting as noise the gases whose rate is within its uncertainty."""
    rates, uncertainties = evidence.get(_RATES_KEY, {}), evidence.get(_UNCERTAINTY_KEY, {})
    items = []
    for gas, change in evidence[key].items():
        if gas not in uncertainties or abs(rates.get(gas, 0)) > uncertainties[gas]:
            suffix = f" ± {format_number(uncertainties[gas])}" if key == _RATES_KEY and gas in uncertainties else ""
            items.append(f"{_format_gas(gas)} {format_signed_number(change)}{suffix}")
    return items


def _format_gas(name: str) -> str:
    return format_formula(name) or name


def _format_value(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    text = str(value)
    return format_fault(text) if text in FAULT_NAMES else text.replace("_", " ")
