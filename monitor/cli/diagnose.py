"""`dga-monitor diagnose`: interpret a file of samples, or one sample typed on the command line."""

import argparse
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.acquisition.files.chunks import Chunk, DecimalMark
from monitor.acquisition.files.fluids import group_rows_by_fluid
from monitor.acquisition.files.numbers import UNREADABLE, AmbiguousSeparatorError, parse_cell
from monitor.cli.file_options import add_file_options, read_file
from monitor.cli.options import FLUID_ASSUMED_WARNING, add_transformer_options, build_transformer, print_warning
from monitor.cli.progress import throttle_callback
from monitor.cli.trend_spool import attach_trends
from monitor.domain.arrays import Integers, SampleColumns
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE
from monitor.domain.transformer import Fluid
from monitor.errors import UserError
from monitor.inference.diagnosis.assessment import assess_samples
from monitor.inference.diagnosis.history import LaboratoryTrend
from monitor.inference.models.file import load_model
from monitor.reporting.formats.diagnosis_columns import DiagnosisFormatter
from monitor.reporting.formats.diagnosis_csv import CsvFormatter
from monitor.reporting.formats.diagnosis_json import JsonLinesFormatter
from monitor.reporting.formats.diagnosis_text import FullReportFormatter, TableFormatter

MAX_BATCH_ROW_COUNT = 2000  # bounds the memory of the formatted records
_MAX_FULL_REPORT_COUNT = 5  # more samples get a table, unless --full is given
_MIN_COMMISSIONING_YEAR = 1880


class _FluidGroup(NamedTuple):
    """The rows of a batch that have the same fluid, and can therefore be assessed together."""

    fluid: Fluid | None  # None where the file states none
    chunk: Chunk
    trend: LaboratoryTrend | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", metavar="FILE", help="a file of samples; omit it to type one sample's values"
    )
    parser.add_argument("--format", choices=("table", "csv", "jsonl"), default="table", help="default: table")
    parser.add_argument("--full", action="store_true", help="with --format table, print a full report on every sample")
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model from `train` (default: the shipped model)")
    parser.add_argument(
        "--solubility",
        type=float,
        nargs=2,
        metavar=("A", "B"),
        help="the solubility of water, as log10(ppm) = A - B/kelvin (default: mineral oil's; none for other fluids)",
    )
    value_group = parser.add_argument_group("typed values, such as 12, '<1', '>5000' or ND")
    for quantity in QUANTITY_TABLE.values():
        help_text = f"{quantity.label.lower()}, in {quantity.unit}".replace("%", "%%")  # argparse applies % formatting
        value_group.add_argument(_format_option_name(quantity.name), metavar="VALUE", help=help_text)
    add_transformer_options(parser)
    add_file_options(parser)


def run_command(args: argparse.Namespace) -> None:
    """Print the diagnosis of each sample to standard output, in file order."""
    model, default_transformer, now_s = load_model(args.model), build_transformer(args), time.time()
    _validate_options(args, current_year=time.gmtime(now_s).tm_year)
    chunks = attach_trends(_read_input(args), print_warning)
    first_chunks = list(islice(chunks, 2))
    formatter = _create_formatter(args, [chunk for chunk, _ in first_chunks])

    for batch in _split_into_batches(chain(first_chunks, chunks), args.fluid):
        records_by_row_number: dict[int, Any] = {}
        for fluid, chunk, trend in batch:
            samples = SampleColumns(chunk.time_s, chunk.values, chunk.quality)
            transformer = replace(default_transformer, fluid=fluid or default_transformer.fluid)
            assessment = assess_samples(samples, transformer, model, trend, now_s=now_s, solubility=args.solubility)
            records = formatter.build_records(chunk, assessment)
            records_by_row_number.update(zip(chunk.row_numbers.tolist(), records, strict=True))
        ordered_records = [records_by_row_number[row_number] for row_number in sorted(records_by_row_number)]
        sys.stdout.buffer.write(formatter.encode_records(ordered_records))


def _validate_options(args: argparse.Namespace, current_year: int) -> None:
    if args.commissioned is not None and not _MIN_COMMISSIONING_YEAR <= args.commissioned <= current_year:
        raise UserError(
            f"--commissioned must be a year from {_MIN_COMMISSIONING_YEAR} to {current_year}, got {args.commissioned}"
        )
    if args.solubility:
        intercept, slope = args.solubility
        if not (0 < intercept < 20 and 0 < slope < 10_000):
            raise UserError(
                "--solubility must have A between 0 and 20 and B between 0 and 10000, such as 7.0895 1567, "
                f"got {intercept:g} {slope:g}"
            )


def _read_input(args: argparse.Namespace) -> Iterator[Chunk]:
    typed_cells = {quantity: cell for quantity in QUANTITIES if (cell := getattr(args, quantity)) is not None}
    if typed_cells and args.file:
        raise UserError(f"give either FILE or typed values such as {_format_option_name(min(typed_cells))}, not both")
    if args.file:
        return read_file(args.file, args, text_roles=["fluid", "source"])
    if not typed_cells:
        raise UserError("give a file, or the gases in ppm, such as: --h2 305 --ch4 100 --c2h6 33 --c2h4 161 --c2h2 541")
    readings = [_parse_typed_value(quantity, typed_cells.get(quantity, ""), args.decimal) for quantity in QUANTITIES]
    values, quality = zip(*readings, strict=True)
    row_numbers, time_s = np.zeros(1, np.int64), np.full(1, np.nan)  # a typed sample has no row number and no time
    return iter([Chunk(row_numbers, [""], time_s, np.array([values]), np.array([quality], np.uint8), {})])


def _parse_typed_value(quantity: str, cell: str, decimal_mark: DecimalMark | None) -> tuple[float, int]:
    option_name = _format_option_name(quantity)
    try:
        value, quality = parse_cell(cell, decimal_mark or (None if "," in cell else "point"), quantity)
    except AmbiguousSeparatorError:
        raise UserError(
            f"{option_name} {cell} is ambiguous: the comma may be a decimal mark or a thousands separator. "
            "Write the value without a comma"
        ) from None
    if quality == UNREADABLE:
        raise UserError(f"{option_name} must be a number, a bound such as '<1', or ND, got {cell!r}")
    return value, quality


def _format_option_name(quantity: str) -> str:
    return "--" + quantity.replace("_", "-")


def _create_formatter(args: argparse.Namespace, first_chunks: list[Chunk]) -> DiagnosisFormatter[Any]:
    if args.format == "jsonl":
        return JsonLinesFormatter()
    if args.format == "csv":
        return CsvFormatter()
    if args.full or sum(len(chunk.row_numbers) for chunk in first_chunks) <= _MAX_FULL_REPORT_COUNT:
        return FullReportFormatter()
    return TableFormatter(first_chunks[0])


def _split_into_batches(
    chunks: Iterable[tuple[Chunk, LaboratoryTrend | None]], default_fluid: Fluid | None
) -> Iterator[list[_FluidGroup]]:
    """Yield batches of consecutive rows, each grouped by fluid, and report progress."""
    report_progress = throttle_callback(print_warning)
    is_fluid_warning_pending = default_fluid is None
    sample_count = 0
    for chunk, trend in chunks:
        row_indices_by_fluid = group_rows_by_fluid(chunk)
        if is_fluid_warning_pending and None in row_indices_by_fluid:
            print_warning(FLUID_ASSUMED_WARNING)
            is_fluid_warning_pending = False
        for start_index in range(0, len(chunk.row_numbers), MAX_BATCH_ROW_COUNT):
            batch = []
            for fluid, row_indices in row_indices_by_fluid.items():
                is_in_batch = (row_indices >= start_index) & (row_indices < start_index + MAX_BATCH_ROW_COUNT)
                if is_in_batch.any():
                    batch.append(_FluidGroup(fluid, *_select_rows(chunk, trend, row_indices[is_in_batch])))
            yield batch
        sample_count += len(chunk.row_numbers)
        report_progress(f"{sample_count:,} samples diagnosed")


def _select_rows(
    chunk: Chunk, trend: LaboratoryTrend | None, indices: Integers
) -> tuple[Chunk, LaboratoryTrend | None]:
    assets = [chunk.assets[index] for index in indices.tolist()]
    subset = Chunk(
        chunk.row_numbers[indices], assets, chunk.time_s[indices], chunk.values[indices], chunk.quality[indices], {}
    )
    return subset, None if trend is None else LaboratoryTrend(*(matrix[indices] for matrix in trend))
