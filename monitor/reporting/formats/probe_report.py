"""Formats a probe result: raw words and decoded values, alternative decodings of suspect values, and problems."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.acquisition.modbus.decode import Measurement, decode_measurement
from monitor.acquisition.modbus.device_poller import format_read_hint
from monitor.acquisition.modbus.identity import (
    create_word_order_error,
    decode_constant,
    find_mismatch,
    score_word_order,
)
from monitor.acquisition.modbus.probe import ADDRESS_SHIFTS, ProbeResult, assess_value, is_suspect_value
from monitor.acquisition.modbus.registers import (
    OPPOSITE_WORD_ORDER,
    Block,
    Registers,
    find_words,
    get_words,
    merge_replies,
)
from monitor.config.modbus_profile import (
    READ_DISCRETE_INPUTS,
    WORD_COUNT_BY_TYPE,
    FlagPoint,
    IdentityCheck,
    Point,
    Profile,
    ValuePoint,
)
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE
from monitor.domain.samples import Quality
from monitor.domain.timestamps import format_time
from monitor.domain.transformer import Fluid
from monitor.normalization.quality import assess_quality
from monitor.reporting.formats.text_table import align_columns

type _TableRow = tuple[str, str, str, str, str]

_TABLE_HEADER = ("point", "address", "raw words", "decoded", "")
_MAX_WATER_IN_MINERAL_OIL_PPM = 200  # approximately the saturation of hot oil
_ASCENDING_GAS_PAIRS = (("co", "co2"), ("o2", "n2"))  # in oil, the first is normally below the second
_FLOAT32_HIGH_WORDS = range(0x3DCC, 0x47C4)  # of the values from 0.1 to 100,000
_MAX_TYPICAL_16_BIT_VALUE = 10_000


class ProbeReport(NamedTuple):
    text: str
    is_usable: bool  # whether the daemon would accept the measurement


class _Problem(NamedTuple):
    cause: str  # a clause
    hint: str  # a sentence


class _AlternativeDecoding(NamedTuple):
    """A value as it would be read after one change to the profile."""

    description: str
    point: ValuePoint
    words: Sequence[int]


def build_probe_report(asset: str, result: ProbeResult, fluid: Fluid) -> ProbeReport:
    """Return the report on `result` for the transformer `asset`, whose `fluid` decides the plausible water content."""
    source = result.source
    profile, link, registers = source.resolved_profile, source.link, merge_replies(result.replies)
    link_details = f"{link.baud} baud, parity {link.parity}" if link.serial else f"{link.framing.upper()} framing"
    lines = [f"{asset}: {link}, {link_details}, unit {source.unit_id}", f"  {profile.provenance}"]
    if result.error:
        problems = [_Problem(f"the monitor cannot be read: {result.error}", format_read_hint(source, result.error))]
    else:
        table_lines = align_columns([_TABLE_HEADER, *_format_rows(result, registers)])
        lines += ["", *(f"  {line}" for line in table_lines), ""]
        problems = _find_problems(result, registers)
    lines += [f"  PROBLEM: {problem.cause}. {problem.hint}" for problem in problems]
    if not problems:
        lines += [f"  Warning: {warning}" for warning in _find_warnings(profile, registers, fluid)]
        lines.append("  The daemon would accept this reading. Compare each value with the monitor's own display.")
    return ProbeReport("\n".join(lines), not problems)


def _assess_measurement(profile: Profile, registers: Registers) -> Measurement:
    """Decode `registers`, and apply the quality checks of the daemon's normalization stage."""
    measurement = decode_measurement(profile, registers)
    quality = assess_quality(np.array([measurement.values]), np.array([list(measurement.quality)], np.uint8))
    return measurement._replace(quality=quality.tobytes())


def _format_rows(result: ProbeResult, registers: Registers) -> Iterator[_TableRow]:
    profile = result.source.resolved_profile
    measurement = None if result.rejected_blocks else _assess_measurement(profile, registers)
    for check in profile.checks:
        yield _format_check_row(check, find_words(check, registers))
    for name, point in profile.values.items():
        words = find_words(point, registers)
        yield _format_value_row(name, point, words, measurement)
        if words is None or result.rejected_blocks or is_suspect_value(name, point, words):
            yield from _format_alternative_rows(name, point, words, result)
    if profile.timestamp and measurement:
        decoded_text, remark = (
            (format_time(measurement.time_s), "") if measurement.time_s else ("", "not set; not used")
        )
        yield _format_row("time", profile.timestamp, find_words(profile.timestamp, registers), decoded_text, remark)
    for status in profile.status:
        yield _format_flag_row("status", status, find_words(status, registers), status.means)
    for alarm in profile.alarms:
        description = f"{alarm.name}: {alarm.text}" if alarm.text else alarm.name
        yield _format_flag_row("alarm", alarm, find_words(alarm, registers), description)


def _format_row(label: str, point: Point, words: Sequence[int] | None, decoded_text: str, remark: str) -> _TableRow:
    raw_text = _format_hex(words or (), digit_count=1 if point.function == READ_DISCRETE_INPUTS else 4)
    return label, f"FC{point.function} {point.address}", raw_text, decoded_text, remark


def _format_check_row(check: IdentityCheck, words: Sequence[int] | None) -> _TableRow:
    constant = None if words is None else decode_constant(check, words)
    remark = "as expected" if constant == check.equals else f"expected {check.equals!r}"
    return _format_row("check", check, words, "rejected" if constant is None else repr(constant), remark)


def _format_value_row(
    name: str, point: ValuePoint, words: Sequence[int] | None, measurement: Measurement | None
) -> _TableRow:
    if words is None:
        return _format_row(name, point, words, "", "rejected")
    if measurement:  # its quality includes the monitor's status flags
        index = QUANTITIES.index(name)
        value, quality = measurement.values[index], Quality(measurement.quality[index])
    else:
        value, quality = assess_value(name, point, words)
    return _format_row(name, point, words, _format_value(name, value), quality.name.lower().replace("_", " "))


def _format_flag_row(label: str, flag: FlagPoint, words: Sequence[int] | None, description: str) -> _TableRow:
    if words is None:
        return _format_row(label, flag, words, "rejected", description)
    return _format_row(label, flag, words, "ON" if flag.is_active(words[0]) else "off", description)


def _format_hex(words: Sequence[int], digit_count: int = 4) -> str:
    return " ".join(f"{word:0{digit_count}X}" for word in words)


def _format_value(name: str, value: float) -> str:
    return "" if math.isnan(value) else f"{value:.10g} {QUANTITY_TABLE[name].unit}"


def _format_alternative_rows(
    name: str, point: ValuePoint, words: Sequence[int] | None, result: ProbeResult
) -> list[_TableRow]:
    """Return a row for each plausible alternative decoding, or for every alternative if none is plausible."""
    plausible_rows: list[_TableRow] = []
    implausible_rows: list[_TableRow] = []
    for alternative in _iterate_alternatives(point, words, result):
        value, quality = assess_value(name, alternative.point, alternative.words)
        cells = "  or", "", _format_hex(alternative.words), _format_value(name, value)
        if quality <= Quality.BELOW_DETECTION:
            plausible_rows.append((*cells, f"with {alternative.description} (plausible)"))
        else:
            implausible_rows.append((*cells, f"with {alternative.description}"))
    return plausible_rows or implausible_rows


def _iterate_alternatives(
    point: ValuePoint, words: Sequence[int] | None, result: ProbeResult
) -> Iterator[_AlternativeDecoding]:
    """Yield the decoding after the correction of each common profile error: word order, byte order, type and base."""

    def change_key(key: str, value: str | bool, point_words: Sequence[int]) -> _AlternativeDecoding:
        toml_value = f'"{value}"' if isinstance(value, str) else str(value).lower()
        return _AlternativeDecoding(f"{key} = {toml_value}", point.model_copy(update={key: value}), point_words)

    if words:
        if point.has_word_order:
            yield change_key("word_order", OPPOSITE_WORD_ORDER[point.word_order], words)
        yield change_key("swap_bytes", not point.swap_bytes, words)
        for number_type, word_count in WORD_COUNT_BY_TYPE.items():
            if number_type != point.type and word_count <= point.address_count:
                yield change_key("type", number_type, words[:word_count])
    for shift in ADDRESS_SHIFTS:
        shifted_block = Block(point.function, point.address + shift, point.address_count)
        if shifted_words := result.shifted_replies.get(shifted_block):
            yield _AlternativeDecoding(f"address {shift:+}, as with a wrong base", point, shifted_words)


def _find_problems(result: ProbeResult, registers: Registers) -> list[_Problem]:
    """Return the reasons why the daemon would discard the measurement, or some of its values."""
    profile = result.source.resolved_profile
    mismatches = (find_mismatch(profile, check, find_words(check, registers)) for check in profile.checks)
    problems = [_Problem(str(error), error.hint) for error in mismatches if error]
    if result.rejected_blocks:
        cause = f"the monitor rejected the request for {', '.join(map(str, result.rejected_blocks))}"
        problems.append(_Problem(cause, "Check the profile's base, function and blocks, and address_offset."))
    if problems:
        return problems
    if score_word_order(profile, registers) < 0:
        error = create_word_order_error(profile)
        return [_Problem(str(error), error.hint)]
    quality = _assess_measurement(profile, registers).quality
    if impossible_names := [name for name in profile.values if quality[QUANTITIES.index(name)] == Quality.IMPOSSIBLE]:
        cause = f"impossible value for {', '.join(impossible_names)}"
        return [_Problem(cause, "See the alternative decodings above, and correct the profile.")]
    return []


def _find_warnings(profile: Profile, registers: Registers, fluid: Fluid) -> Iterator[str]:
    """Yield a warning for each value that is possible, but more often results from a wrong register map."""
    measurement = _assess_measurement(profile, registers)
    usable_values = {
        name: value
        for name, value, quality in zip(QUANTITIES, measurement.values, measurement.quality, strict=True)
        if quality < Quality.MISSING
    }
    if fluid == "mineral" and usable_values.get("water", 0) > _MAX_WATER_IN_MINERAL_OIL_PPM:
        yield (
            f"water is above {_MAX_WATER_IN_MINERAL_OIL_PPM} ppm, more than mineral oil dissolves; "
            "is it swapped with another channel, such as co?"
        )
    for lower_gas, higher_gas in _ASCENDING_GAS_PAIRS:
        if usable_values.get(lower_gas, 0) > usable_values.get(higher_gas, math.inf):
            yield f"{lower_gas} is above {higher_gas}, which is rare; are the two channels swapped?"
    for name, point in profile.values.items():
        is_float_high_word = point.address_count == 1 and get_words(point, registers)[0] in _FLOAT32_HIGH_WORDS
        if is_float_high_word and usable_values.get(name, 0) > _MAX_TYPICAL_16_BIT_VALUE:
            yield f"{name} resembles the high word of a float32; is its type correct?"
    if not any(usable_values.values()):
        yield "no value is both usable and non-zero; is the monitor measuring, and are the addresses correct?"
