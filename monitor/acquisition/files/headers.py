"""Interprets column headers: the quantity and unit, or the role (asset, time, label, …), that a header names."""

import re
import unicodedata
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

from monitor.domain.quantities import QUANTITY_TABLE, Quantity
from monitor.domain.units import FAHRENHEIT, IDENTITY, KELVIN, PERCENT, PPB, TEMPERATURE_UNITS, Unit

MAX_HEADER_LENGTH = 120

# The quantities of which a sample table must have at least one.
GAS_QUANTITIES = frozenset({name for name, quantity in QUANTITY_TABLE.items() if quantity.is_gas} | {"composite"})

_WORD_PATTERN = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY_PATTERN = re.compile("(?<=[a-z0-9])(?=[A-Z][a-z]|[FC]$)|(?<=[a-z])(?=[A-Z])")

_MASS_FRACTION_PATTERN = "mg/kg|μg/g|ug/g|ppmw"
_CONCENTRATION_UNIT_BY_PATTERN = {
    "ppmv?|vpm|[μu]l ?[/_] ?l|[μu]l l[-−]1|ml/m3|" + _MASS_FRACTION_PATTERN: IDENTITY,
    "ppbv?|nl/l": PPB,
    "ml/l": Unit(1e3),
    "percent|pct|%": PERCENT,
}
_CONCENTRATION_UNIT_PATTERN = re.compile("|".join(f"({pattern})" for pattern in _CONCENTRATION_UNIT_BY_PATTERN))
_TEMPERATURE_UNIT_BY_WORD = {"c": IDENTITY, "f": FAHRENHEIT, "k": KELVIN} | TEMPERATURE_UNITS

# Words that do not change what a column measures.
_NEUTRAL_WORDS = frozenset(
    _WORD_PATTERN.findall(
        "dga dissolved gas in oil value result conc concentration content level reading measured vol v deg"
    )
)
# Words that mark a column as derived from a quantity, or as measured elsewhere than in the oil.
_DISQUALIFYING_WORDS = frozenset(
    _WORD_PATTERN.findall(
        "ratio rate roc delta change trend increase diff growth per day d week month year yr hour log ln norm "
        "normalized normalised share rel relative sat saturation rs rh aw activity limit limits lim threshold alarm "
        "warning caution setpoint typical lod loq mdl status state flag quality code error uncertainty accuracy std "
        "max min previous prev forecast predicted tdcg tcg thc total sum mg mol mmol umol μmol ambient air winding "
        "hotspot cabinet internal"
    )
)

# For each role, patterns in order of preference. A pattern must match the whole normalized header.
_ID_SUFFIX = "(?:id|name|no|nr|num|number|tag|code|ref)?"
_ROLE_PATTERNS = {
    "asset": (
        f"asset{_ID_SUFFIX}",
        f"(?:power)?(?:transformer|transformador|transformateur|transformator|trafo|xfmr|tx){_ID_SUFFIX}",
        f"(?:equipment|equip|equipo|apparatus){_ID_SUFFIX}|nameof(?:the)?(?:transformer|equipment)",
        f"(?:transformer|equipment)?serial{_ID_SUFFIX}|sn|seriennummer",
        f"unit{_ID_SUFFIX}|tag{_ID_SUFFIX}|designation",
        f"sampl(?:e|ing)point|(?:functional)?location{_ID_SUFFIX}",
        f"(?:device|monitor){_ID_SUFFIX}|name",
    ),
    "asset prefix": (f"t?(?:site|substation|station|plant){_ID_SUFFIX}",),
    "asset suffix": ("phase|compartment|tank",),
    "label": ("label|faultlabel", "(?:actual|true)?fault(?:type|class|code)?|typeoffault", "class|diagnosis|act"),
    "source": ("(?:data|sample)?source",),
    "fluid": ("(?:insulating)?(?:fluid|liquid)(?:type)?|oiltype|typeofoil",),
}
_TIME_PATTERN = "time|date|stamp|datum|zeit|fecha|hora|heure|epoch|sampled|^(?:ts|utc|day|data|when)$"
_SAMPLING_PATTERN = "sampl|collect|taken|drawn|entnahme"
_PROCESSING_TIME_PATTERN = "analy|test|receiv|report|creat|updat|modif|import|print"
_UNRELATED_TIME_PATTERN = "install|commission|manufact|energi[sz]|due|next|previous|zone|uptime|runtime"


class QuantityHeader(Struct, frozen=True):
    """The meaning of a header that names a quantity."""

    quantity: str
    unit: Unit
    unknown_word_count: int  # such as a prefix that names the tank


class TimeRank(IntEnum):
    """How well a header suits the time of sampling. Lower is better."""

    SAMPLING_TIME = 0  # "Sample date"
    GENERIC_TIME = 1  # "Date"
    UNSPECIFIED = 2  # the header does not mention a time
    PROCESSING_TIME = 3  # "Report date"


def fold_text(text: str) -> str:
    """Return `text` in lower case, without accents, and with subscripts and full-width forms made plain."""
    if text.isascii():
        return text.lower().strip()
    decomposed = unicodedata.normalize("NFKD", text)
    characters = (character for character in decomposed if unicodedata.category(character) not in ("Mn", "Cf"))
    return "".join(characters).casefold().strip()


def split_words(text: str) -> list[str]:
    """Return the folded runs of letters and digits in `text`."""
    return _WORD_PATTERN.findall(fold_text(text))


def normalize_name(text: str) -> str:
    """Return `text` folded, without spaces or punctuation."""
    return "".join(split_words(text))


_QUANTITY_BY_ALIAS = {
    alias: quantity.name
    for quantity in QUANTITY_TABLE.values()
    for alias in (normalize_name(quantity.name), *quantity.header_aliases.split())
}
_MAX_ALIAS_WORD_COUNT = 4


def parse_concentration_unit(text: str) -> Unit | None:
    """Return the conversion to ppm of the concentration unit in `text`, or None if it has none."""
    match = _CONCENTRATION_UNIT_PATTERN.search(fold_text(text))
    return list(_CONCENTRATION_UNIT_BY_PATTERN.values())[match.lastindex - 1] if match and match.lastindex else None


def parse_unit(text: str, quantity: str) -> Unit | None:
    """Return the conversion to the unit of `quantity` from the unit in `text`, or None if it has no such unit."""
    definition = QUANTITY_TABLE[quantity]
    if definition.unit == "ppm":
        return parse_concentration_unit(text)
    if definition.unit == "°C":
        words = split_words(text)
        return _TEMPERATURE_UNIT_BY_WORD.get(words[-1].removeprefix("deg").removeprefix("o")) if words else None
    return _parse_listed_unit(text, definition)


def _parse_listed_unit(text: str, definition: Quantity) -> Unit | None:
    """Match the end of `text` against the quantity's own unit and its input units."""
    folded_text = fold_text(text).rstrip(")] ")
    for unit_name, unit in {definition.unit: IDENTITY, **definition.input_units}.items():
        if unit_name and re.search(rf"(?<![^\W_]){re.escape(fold_text(unit_name))}$", folded_text):
            return unit
    return None


@lru_cache(maxsize=4096)
def parse_quantity_header(header: str) -> QuantityHeader | None:
    """Return the quantity and unit that `header` names, or None for any other column, such as a ratio or a limit.

    >>> parse_quantity_header("MAIN: Carbon Dioxide (ppm)").quantity
    'co2'
    >>> parse_quantity_header("CO₂/CO"), parse_quantity_header("H2 (ppm/day)")
    (None, None)
    """
    if len(header) > MAX_HEADER_LENGTH:
        return None
    return _parse_header_words(header) or _parse_header_words(_CAMEL_CASE_BOUNDARY_PATTERN.sub(" ", header))


def _parse_header_words(header: str) -> QuantityHeader | None:
    folded_header = fold_text(header)
    unitless_header = _CONCENTRATION_UNIT_PATTERN.sub(" ", folded_header).replace("v/v", " ")
    if re.search(r"[δ∆+]|[(\[][^)\]]*/", unitless_header) or re.search(r"(ppm|/l) ?/", folded_header):
        return None  # a difference, a sum, a rate or an unknown unit
    quantities, other_words = _extract_quantities(split_words(unitless_header))
    if len(quantities) != 1 or not _DISQUALIFYING_WORDS.isdisjoint(other_words):
        return None
    quantity = quantities.pop()
    unit = parse_unit(header, quantity) or IDENTITY
    is_relative_saturation = quantity == "water" and unit == PERCENT
    is_gas_by_mass = QUANTITY_TABLE[quantity].is_gas and re.search(_MASS_FRACTION_PATTERN, folded_header)
    if is_relative_saturation or is_gas_by_mass:
        return None
    return QuantityHeader(quantity, unit, len(set(other_words) - _NEUTRAL_WORDS - _TEMPERATURE_UNIT_BY_WORD.keys()))


def _extract_quantities(words: list[str]) -> tuple[set[str], list[str]]:
    """Return the quantities that `words` name, and the other words.

    Consecutive words are joined for the look-up, and the longest alias is taken: "CO 2" is CO2, not CO.
    """
    quantities, other_words = set(), []
    while words:
        for word_count in range(_MAX_ALIAS_WORD_COUNT, 0, -1):
            if quantity := _QUANTITY_BY_ALIAS.get("".join(words[:word_count])):
                quantities.add(quantity)
                words = words[word_count:]
                break
        else:
            other_words.append(words[0])
            words = words[1:]
    return quantities, other_words


def rank_role_header(header: str, role: str) -> int | None:
    """Return how well `header` suits `role` (0 is best), or None. A role with no patterns is matched literally."""
    name = normalize_name(header)
    patterns = _ROLE_PATTERNS.get(role) or (re.escape(normalize_name(role)),)
    return next((rank for rank, pattern in enumerate(patterns) if name and re.fullmatch(pattern, name)), None)


def rank_time_header(header: str) -> TimeRank | None:
    """Return how well `header` suits the time of sampling, or None for an unrelated time such as "Install date"."""
    name = normalize_name(header)
    if re.search(_UNRELATED_TIME_PATTERN, name):
        return None
    if re.search(_PROCESSING_TIME_PATTERN, name):
        return TimeRank.PROCESSING_TIME
    if not re.search(_TIME_PATTERN, name):
        return TimeRank.UNSPECIFIED
    return TimeRank.SAMPLING_TIME if re.search(_SAMPLING_PATTERN, name) else TimeRank.GENERIC_TIME
