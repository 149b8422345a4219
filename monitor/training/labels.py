"""Parses fault labels from their common spellings."""

import re
import unicodedata
from itertools import groupby

from monitor.domain.faults import FAULT_NAMES
from monitor.inference.models.model import CLASSES

_SPELLINGS = {
    ("PD",): "corona, corona discharge, corona partial discharge, 局部放电",
    ("D1",): "discharge of low energy, low energy, spark, sparking, spark discharge, LED, 低能放电, 火花放电",
    ("D2",): "discharge of high energy, high energy, arc, arcing, arc discharge, HED, 高能放电, 电弧放电",
    ("T1",): "low temperature, <300, 低温过热",
    ("T2",): "medium temperature, 300-700, 300<T<700, 中温过热",
    ("T3",): "high temperature, >700, 高温过热",
    ("T1", "T2"): "T12, <700, low and medium temperature, 中低温过热",
    ("D1", "D2"): "D, D12, discharge, electrical",
    ("T1", "T2", "T3"): "T, thermal",
    ("N",): "normal, NF, no fault, healthy, OK, 正常",
}
_SYNONYMS = {"under": "<", "below": "<", "over": ">", "above": ">", "middle": "medium", "discharges": "discharge"}
_SYNONYMS |= dict.fromkeys(["temperature", "temp", "overheating"], "thermal")
_STOP_WORDS = {"fault", "faults", "of", "and", "to", "c", "deg"}


def _normalize_label(text: str) -> str:
    """Return a lookup key with only the distinguishing words of `text`: "Thermal fault, T < 300 °C" gives "<300"."""
    words = re.findall(r"[<>]|\d+|[^\W\d_]+", unicodedata.normalize("NFKC", text).casefold())
    stop_words = _STOP_WORDS | ({"thermal", "t"} if {"300", "700"} & set(words) else set())
    canonical_words = (word for word, _ in groupby(_SYNONYMS.get(word, word) for word in words))
    significant_words = [word for word in canonical_words if word not in stop_words]
    return "".join(significant_words or words)


_CLASSES_BY_KEY: dict[str, tuple[str, ...]] = {
    **{_normalize_label(code): (code,) for code in CLASSES},
    **{_normalize_label(fault_name): (code,) for code, fault_name in FAULT_NAMES.items()},
    **{_normalize_label(text): classes for classes, texts in _SPELLINGS.items() for text in texts.split(", ")},
}
_CODE_PATTERN = r"(?:pd|d[12]|t[123])"


def parse_label(text: str) -> tuple[str, ...] | None:
    """Return the classes that `text` denotes, any one of which is correct, or None if it is not recognised.

    >>> parse_label("t1/T2"), parse_label("High-energy discharge"), parse_label("D1 (sparking)"), parse_label("3")
    (('T1', 'T2'), ('D2',), ('D1',), None)
    """
    if classes := _CLASSES_BY_KEY.get(_normalize_label(text)):
        return classes
    text = text.strip().casefold()
    # Several codes, joined by punctuation or by "or".
    if re.fullmatch(rf"{_CODE_PATTERN}(?:\s*(?:[-–/+,&_]|or)?\s*{_CODE_PATTERN})+", text):
        return tuple(code for code in CLASSES if code.casefold() in re.findall(_CODE_PATTERN, text))
    # One code, followed by a description that agrees with it.
    if match := re.fullmatch(rf"({_CODE_PATTERN})\W+(.+)", text):
        code, description = match[1].upper(), match[2]
        if code in _CLASSES_BY_KEY.get(_normalize_label(description), ()):
            return (code,)
    return None
