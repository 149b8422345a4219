"""The options of every command that reads a sample file, and the functions that apply them."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import get_args

from monitor.acquisition.files.chunks import Chunk, DateOrder, DecimalMark, ReadOptions, StoredDates
from monitor.acquisition.files.diagnostics import FileDiagnostics
from monitor.acquisition.files.history import collect_series, is_sparse
from monitor.acquisition.files.reader import read_chunks
from monitor.cli.options import print_warning
from monitor.cli.progress import throttle_callback
from monitor.domain.arrays import SampleColumns
from monitor.domain.samples import SampleOrigin


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `read_file` to `parser`. The command adds the argument for the path."""
    group = parser.add_argument_group("file input (CSV, TSV or xlsx; - is standard input)")
    group.add_argument(
        "--column",
        type=_parse_column_mapping,
        action="append",
        default=[],
        metavar="NAME=HEADER",
        help="the column of a quantity, time, asset or label, such as h2='Gas 1' or asset=#3; NAME= ignores it",
    )
    group.add_argument(
        "--columns-with",
        default="",
        metavar="TEXT",
        help="read only the quantities whose header contains TEXT, such as MAIN",
    )
    group.add_argument("--sheet", metavar="NAME", help="the worksheet (default: the only one with gas columns)")
    group.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="the encoding of a text file (default: utf-8)"
    )
    group.add_argument(
        "--date-order",
        choices=get_args(DateOrder),
        help="the order of day, month and year (default: inferred from the dates)",
    )
    group.add_argument(
        "--stored-dates",
        choices=get_args(StoredDates),
        help="swap reverses a spreadsheet's exchange of day and month (default: inferred from the dates)",
    )
    group.add_argument(
        "--timezone", metavar="ZONE", help="the zone of times with no UTC offset, such as Europe/London (default: UTC)"
    )
    group.add_argument(
        "--decimal", choices=get_args(DecimalMark), help="the decimal mark (default: inferred from the numbers)"
    )


def read_file(
    path: str | Path, args: argparse.Namespace, *, require_time: bool = False, text_roles: Sequence[str] = ()
) -> Iterator[Chunk]:
    """Stream the samples of `path` with the options in `args`, printing warnings and progress to standard error.

    `require_time` skips the rows with no time. `text_roles` names the text columns to return if the file has them:
    "label", "source", "fluid", or any other header. Raises UserError if the file has no sample.
    """
    options = ReadOptions(
        columns=tuple(args.column),
        columns_with=args.columns_with,
        sheet=args.sheet,
        encoding=args.encoding,
        date_order=args.date_order,
        stored_dates=args.stored_dates,
        timezone=args.timezone,
        decimal=args.decimal,
    )
    return read_chunks(
        Path(path),
        options,
        on_warning=print_warning,
        on_progress=throttle_callback(print_warning),
        require_time=require_time,
        text_roles=text_roles,
    )


def add_history_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `read_series` to `parser`."""
    parser.add_argument(
        "--source",
        choices=get_args(SampleOrigin),
        help="the source of rows that state none (default: lab if the median interval is over a week, else monitor)",
    )
    add_file_options(parser)


def read_series(path: str | Path, args: argparse.Namespace) -> dict[tuple[str, SampleOrigin], SampleColumns]:
    """Read all of `path` with the options in `args`, and return the samples of each (asset, source) in time order."""
    chunks = read_file(path, args, require_time=True, text_roles=["source"])
    first_chunk = next(chunks)
    diagnostics = FileDiagnostics(Path(path), print_warning)
    series = collect_series(chain([first_chunk], chunks), args.source or "monitor", diagnostics)
    is_source_stated = args.source or {"monitor", "lab"} & set(first_chunk.texts.get("source", ()))
    if is_source_stated or any(source == "lab" for _, source in series) or not is_sparse(series.values()):
        return series
    print_warning("The median sample interval is over a week, so --source lab is assumed.")
    return {(asset, "lab"): columns for (asset, _), columns in series.items()}


def _parse_column_mapping(text: str) -> tuple[str, str]:
    role, separator, header = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"must be NAME=HEADER, such as h2=Hydrogen, got {text!r}")
    return role, header
