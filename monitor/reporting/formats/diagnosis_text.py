"""`diagnose --format table`: a full report per sample, or a table with one line per sample."""

import sys
from functools import partial
from textwrap import fill

import numpy as np

from monitor.acquisition.files.chunks import Chunk
from monitor.domain.faults import FAMILY_NAMES
from monitor.domain.quantities import FAULT_GASES, QUANTITIES
from monitor.domain.samples import Quality
from monitor.inference.diagnosis.assessment import Assessment
from monitor.inference.diagnosis.explanation import METHOD_NAMES, explain_assessment, format_reading
from monitor.inference.diagnosis.reasons import ReasonCode
from monitor.reporting.formats.diagnosis_columns import format_times, map_distinct_rows

_REPORT_WIDTH = 100
_REPORT_INDENT = 15
_VALUE_WIDTH = 7
_MAX_PERCENT = 99  # a probability is never shown as a certainty

# The table shows every fault gas, and each other quantity that the file has, except these.
_OMITTED_QUANTITIES = ("o2", "n2", "water", "oil_temperature")
_REASON_NOTES = {
    ReasonCode.NO_GAS: "no usable gas",
    ReasonCode.NORMAL_SWITCHING: "normal switching",
    ReasonCode.NO_ZONE: "abnormal gas, no type",
    ReasonCode.TRACES: "abnormal gas, no type",
    ReasonCode.NO_ACETYLENE: "abnormal gas, no type",
}
_ACTION_NOTES = {"urgent": "confirm at once", "confirm": "confirm the rise", "review": "sample again"}


class FullReportFormatter:
    """Writes each sample's verdict, evidence and method results as paragraphs."""

    def build_records(self, chunk: Chunk, assessment: Assessment) -> list[str]:
        """Return the report on each sample."""
        titles = [
            ", ".join(filter(None, [_escape_control_characters(asset), time_text, row_number and f"row {row_number}"]))
            for asset, time_text, row_number in zip(
                chunk.assets, format_times(chunk.time_s), chunk.row_numbers.tolist(), strict=True
            )
        ]
        return [_format_report(title, assessment, row_index) for row_index, title in enumerate(titles)]

    def encode_records(self, records: list[str]) -> bytes:
        """Return `records` in the encoding of standard output."""
        return _encode_for_terminal("".join(records))


class TableFormatter:
    """Writes one line per sample. The columns are fitted to `first_chunk`; a longer asset name shifts only its line."""

    def __init__(self, first_chunk: Chunk) -> None:
        max_name_length = max(len(_escape_control_characters(asset)) for asset in set(first_chunk.assets))
        self._asset_width = max(max_name_length, len("Asset")) if max_name_length else 0
        self._has_time_column = not np.isnan(first_chunk.time_s).all()
        has_values = ~np.isnan(first_chunk.values).all(axis=0)
        self._quantity_indices = [
            index
            for index, quantity in enumerate(QUANTITIES)
            if quantity in FAULT_GASES or (has_values[index] and quantity not in _OMITTED_QUANTITIES)
        ]
        self._pending_header = (
            self._format_sample_cells("Row", "Asset" if self._asset_width else "", "Time (UTC)")
            + "".join(QUANTITIES[index][:4].upper().rjust(_VALUE_WIDTH) for index in self._quantity_indices)
            + _format_fault_cells("Fault", "Sure")
            + _format_method_cells("Could be", "Triangle", "Pentagon", "IEEE", "Note")
        )

    def build_records(self, chunk: Chunk, assessment: Assessment) -> list[str]:
        """Return the line of each sample."""
        times = [time_text.replace("T", " ") for time_text in format_times(chunk.time_s)]
        columns = [
            map(self._format_sample_cells, chunk.row_numbers.tolist(), chunk.assets, times, strict=True),
            *(_build_value_column(assessment, index) for index in self._quantity_indices),
            _build_fault_column(assessment),
            _build_method_column(assessment),
        ]
        return ["".join(cells) for cells in zip(*columns, strict=True)]

    def encode_records(self, records: list[str]) -> bytes:
        """Return `records` in the encoding of standard output, after the header on the first call."""
        header, self._pending_header = self._pending_header, ""
        return _encode_for_terminal(header + "".join(records))

    def _format_sample_cells(self, row_number: int | str, asset: str, time_text: str) -> str:
        asset_cell = _escape_control_characters(asset).ljust(self._asset_width) + ("  " if self._asset_width else "")
        time_cell = f"{time_text:16.16}  " if self._has_time_column else ""
        return f"{row_number:>7}  {asset_cell}{time_cell}"


def _escape_control_characters(text: str) -> str:
    """Prevent text from a file from sending escape sequences to the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def _encode_for_terminal(text: str) -> bytes:
    return text.encode(sys.stdout.encoding, "replace")


def _format_report(title: str, assessment: Assessment, row_index: int) -> str:
    lines = [title, "-" * len(title)] if title else []
    lines += [_format_paragraph(heading, text) for heading, text in explain_assessment(assessment, row_index).items()]
    has_fault = assessment.diagnoses.get_family_code(row_index) is not None
    lines += ["", "Methods" if has_fault else "Methods (each assumes that there is a fault)"]
    methods_by_reason: dict[str, list[str]] = {}
    for method, findings in assessment.methods.items():
        code, text = findings.outcome(row_index)
        if code:
            lines.append(_format_paragraph(f"  {METHOD_NAMES[method]}", f"{code:15}{text}"))
        elif len(findings.outcomes) > 1:  # a method that does not apply to this transformer has only one outcome
            methods_by_reason.setdefault(text, []).append(METHOD_NAMES[method])
    for reason, methods in methods_by_reason.items():
        lines.append(_format_paragraph("  no answer", f"{', '.join(methods)}: {reason}"))
    return "\n".join(lines) + "\n\n"


def _format_paragraph(heading: str, text: str) -> str:
    return fill(
        text,
        _REPORT_WIDTH,
        initial_indent=heading.ljust(_REPORT_INDENT),
        subsequent_indent=" " * _REPORT_INDENT,
        break_on_hyphens=False,
    )


def _build_value_column(assessment: Assessment, quantity_index: int) -> list[str]:
    values, quality = assessment.values[:, quantity_index].tolist(), assessment.quality[:, quantity_index].tolist()
    return [cell.rjust(_VALUE_WIDTH) for cell in map(_format_value, values, quality, strict=True)]


def _format_value(value: float, quality: int) -> str:
    """Format a reading: with one decimal below 100, with none below 19,999, and otherwise to five digits."""
    if quality == Quality.GOOD and (value == 0 or 0.1 <= value < 19_999):
        return f"{round(value * 10) / 10:g}" if value < 100 else str(round(value))
    if quality >= Quality.MISSING:
        return "-" if quality == Quality.MISSING else "bad"
    return " " + format_reading(float(f"{value:.5g}"), quality)  # the space separates a value that fills its column


def _build_fault_column(assessment: Assessment) -> list[str]:
    diagnoses = assessment.diagnoses
    percentages = np.fmin(diagnoses.probabilities.max(axis=1) * 100, _MAX_PERCENT).round().astype(int)
    return [
        _format_fault_cells(fault, f"{percentage}%") if fault else _format_fault_cells("-", "")
        for fault, percentage in zip(diagnoses.faults.tolist(), percentages.tolist(), strict=True)
    ]


def _format_fault_cells(fault: str, probability: str) -> str:
    return f"  {fault:5} {probability:>4}  "


def _build_method_column(assessment: Assessment) -> list[str]:
    diagnoses = assessment.diagnoses
    displayed_findings = (
        diagnoses.triangle,
        assessment.methods["duval_pentagon_1"],
        assessment.severity["ieee_status"],
        assessment.paper,
        assessment.stray_gassing,
        assessment.action,
    )
    return map_distinct_rows(
        partial(_summarize_methods, assessment),
        diagnoses.reason_code,
        diagnoses.fault,
        diagnoses.family,
        diagnoses.candidates,
        *(findings.outcome_indices for findings in displayed_findings),
    )


def _summarize_methods(assessment: Assessment, row_index: int) -> str:
    diagnoses = assessment.diagnoses
    fault = diagnoses.get_fault_code(row_index)
    reason_code = ReasonCode(diagnoses.reason_code[row_index])
    alternatives = [code for code in diagnoses.get_candidate_codes(row_index) or [] if fault and code != fault]
    triangle_zone = pentagon_zone = ""
    if reason_code != ReasonCode.NOT_ABNORMAL:  # the zone of normal gas has no meaning, and would be read as a fault
        triangle_zone = diagnoses.triangle.outcome(row_index).code or ""
        pentagon_zone = assessment.methods["duval_pentagon_1"].outcome(row_index).code or ""
    ieee_status = assessment.severity["ieee_status"].outcome(row_index).code or ""
    paper_code = assessment.paper.outcome(row_index).code
    family = diagnoses.get_family_code(row_index)
    notes = [
        f"{FAMILY_NAMES[family]}, no type" if family and not fault else _REASON_NOTES.get(reason_code),
        f"paper {paper_code}" if paper_code in ("likely", "possible") else None,
        "stray gassing possible" if assessment.stray_gassing.outcome(row_index).code else None,
        _ACTION_NOTES.get(assessment.action.outcome(row_index).code or ""),
    ]
    note = "; ".join(filter(None, notes))
    return _format_method_cells(" ".join(alternatives), triangle_zone, pentagon_zone, ieee_status, note)


def _format_method_cells(alternatives: str, triangle_zone: str, pentagon_zone: str, ieee_status: str, note: str) -> str:
    return f"{alternatives:10}{triangle_zone:10}{pentagon_zone:10}{ieee_status:6}{note}".rstrip() + "\n"
