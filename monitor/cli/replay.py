"""`dga-monitor replay`: run a history through the daemon's engine, and print its alarm events."""

import argparse
import heapq
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from operator import attrgetter
from pathlib import Path

import msgspec

from monitor.acquisition.files.history import build_samples
from monitor.alerting.batch_result import BatchResult
from monitor.cli.file_options import add_history_options, read_series
from monitor.cli.options import add_transformer_options, build_transformer, print_warning, warn_about_assumptions
from monitor.domain.arrays import SampleColumns
from monitor.domain.events import AlarmEvent
from monitor.domain.samples import Sample, SampleOrigin
from monitor.engine import Engine
from monitor.inference.models.file import load_model

MAX_BATCH_SAMPLE_COUNT = 4000
_TABLE_HEADER = ("time (UTC)", "asset", "alarm", "event", "severity", "fault", "message")
_TABLE_LINE_FORMAT = "{:<16}  {:<{asset_width}}  {:<10}  {:<9}  {:<8}  {:<17}  {}\n"

type Series = Mapping[tuple[str, SampleOrigin], SampleColumns]


class _ReplayTotals(msgspec.Struct):
    """The counts for the summary line."""

    asset_count: int
    sample_count: int = 0
    discarded_count: int = 0
    event_count: int = 0
    hidden_reminder_count: int = 0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the sample history of one or more transformers")
    parser.add_argument("--format", choices=("table", "jsonl"), default="table", help="the table omits reminders")
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model from `train` (default: the shipped model)")
    add_transformer_options(parser)
    add_history_options(parser)


def run_command(args: argparse.Namespace) -> None:
    """Print the events of each transformer in `args.file` to standard output, and a summary to standard error."""
    model = load_model(args.model)
    series_by_asset = _split_by_asset(read_series(args.file, args), default_asset=args.file.stem)
    warn_about_assumptions(args, series_by_asset)
    asset_width = max(len("asset"), *map(len, series_by_asset))
    if args.format == "table":
        sys.stdout.write(_TABLE_LINE_FORMAT.format(*_TABLE_HEADER, asset_width=asset_width))

    totals = _ReplayTotals(asset_count=len(series_by_asset))
    # Transformers are independent, so a new engine for each group bounds the memory without changing the events.
    for assets in _group_assets(series_by_asset):
        engine = Engine([build_transformer(args, asset) for asset in assets], model, "replay")
        for result in replay_series(engine, {**series_by_asset[asset] for asset in assets}):
            if args.format == "jsonl":
                lines = [msgspec.json.encode(event).decode() + "\n" for event in result.events]
            else:
                lines = [_format_table_line(event, asset_width) for event in result.events if event.event != "reminder"]
            sys.stdout.writelines(lines)
            totals.sample_count += len(result.samples)
            totals.discarded_count += result.discarded_count
            totals.event_count += len(result.events)
            totals.hidden_reminder_count += len(result.events) - len(lines)
    print_warning(_format_summary(totals))


def replay_series(engine: Engine, series: Series) -> Iterator[BatchResult]:
    """Pass `series` to `engine` one transformer after another, each in time order, and yield each batch's result."""
    streams_by_asset: dict[str, list[Iterator[Sample]]] = defaultdict(list)
    for (asset, source), columns in series.items():
        streams_by_asset[asset].append(_generate_samples(asset, source, columns))
    samples = (*heapq.merge(*streams, key=attrgetter("time_s")) for streams in streams_by_asset.values())
    for batch in batched(samples, MAX_BATCH_SAMPLE_COUNT, strict=False):
        yield engine.process_batch(list(batch))


def _split_by_asset(series: Series, default_asset: str) -> Mapping[str, Series]:
    series_by_asset: dict[str, dict[tuple[str, SampleOrigin], SampleColumns]] = defaultdict(dict)
    for (stated_asset, source), columns in series.items():
        asset = stated_asset or default_asset
        series_by_asset[asset][asset, source] = columns
    return series_by_asset


def _group_assets(series_by_asset: Mapping[str, Series]) -> Iterator[list[str]]:
    """Yield consecutive groups of assets. Each but the last has enough samples to fill a batch."""
    assets, sample_count = [], 0
    for asset, series in series_by_asset.items():
        assets.append(asset)
        sample_count += sum(len(columns.time_s) for columns in series.values())
        if sample_count >= MAX_BATCH_SAMPLE_COUNT:
            yield assets
            assets, sample_count = [], 0
    if assets:
        yield assets


def _generate_samples(asset: str, source: SampleOrigin, columns: SampleColumns) -> Iterator[Sample]:
    for start_index in range(0, len(columns.time_s), MAX_BATCH_SAMPLE_COUNT):
        rows = slice(start_index, start_index + MAX_BATCH_SAMPLE_COUNT)
        batch_columns = SampleColumns(columns.time_s[rows], columns.values[rows], columns.quality[rows])
        yield from build_samples(asset, batch_columns, source)


def _format_table_line(event: AlarmEvent, asset_width: int) -> str:
    time_text = event.time[:16].replace("T", " ")
    fault_text = event.fault or event.family or "-"
    cells = (time_text, event.asset, event.alarm, event.event, event.severity, fault_text, event.message)
    return _TABLE_LINE_FORMAT.format(*cells, asset_width=asset_width)


def _format_summary(totals: _ReplayTotals) -> str:
    samples_text, events_text = f"{totals.sample_count:,}", f"{totals.event_count:,}"
    if totals.discarded_count:
        samples_text += f"; {totals.discarded_count:,} discarded as duplicates or for an implausible timestamp"
    if totals.hidden_reminder_count:
        events_text += f", including {totals.hidden_reminder_count:,} reminders that the table omits"
    return f"Samples: {samples_text}. Transformers: {totals.asset_count:,}. Events: {events_text}."
