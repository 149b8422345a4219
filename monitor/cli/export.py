"""`dga-monitor export`: write a table of the state database as CSV."""

import argparse
import math
import sys
from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec

from monitor.cli.options import add_config_option, parse_time_argument
from monitor.config.files import find_state_dir
from monitor.domain.events import DAEMON_ASSET, AlarmEvent
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality, SampleOrigin
from monitor.domain.timestamps import format_time, parse_time
from monitor.errors import UserError
from monitor.reporting.formats.csv_writer import format_value_cell, write_csv
from monitor.storage.reader import StoreReader

type _Rows = Iterator[Iterable[object]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", nargs="?", choices=_ROW_READERS, default="samples", help="default: samples")
    parser.add_argument("--asset", help="one transformer (default: all)")
    parser.add_argument("--since", type=parse_time_argument, default=-math.inf, metavar="TIME")
    parser.add_argument("--until", type=parse_time_argument, default=math.inf, metavar="TIME")
    add_config_option(parser)


def run_command(args: argparse.Namespace) -> None:
    with StoreReader.open(find_state_dir(args.config)) as store:
        known_assets = list(store.assign_slots([]))
        if args.asset not in (None, DAEMON_ASSET, *known_assets):
            raise UserError(f"there is no transformer {args.asset!r}; this site has {', '.join(known_assets[:20])}")
        write_csv(sys.stdout, _ROW_READERS[args.table](store, args))


def _read_sample_rows(store: StoreReader, args: argparse.Namespace) -> _Rows:
    yield ["time", "asset", "source", *QUANTITIES, "unusable"]
    for asset in [args.asset] if args.asset else store.read_assets():
        for source in get_args(SampleOrigin):
            for chunk in store.read_sample_chunks(asset, source, args.since, args.until):
                rows = zip(chunk.time_s.tolist(), chunk.values.tolist(), chunk.quality.tolist(), strict=True)
                for time_s, values, quality in rows:
                    value_cells = map(format_value_cell, values, quality, strict=True)
                    unusable_cell = _format_unusable_values(values, quality) if max(quality) > Quality.MISSING else None
                    yield [format_time(time_s), asset, source, *value_cells, unusable_cell]


def _format_unusable_values(values: list[float], quality: list[int]) -> str:
    """Invalid values get a column of their own, so that nobody computes with them by accident."""
    return " ".join(
        f"{quantity}={value:g}({Quality(code).name.lower()})"
        for quantity, value, code in zip(QUANTITIES, values, quality, strict=True)
        if code > Quality.MISSING
    )


def _read_alarm_rows(store: StoreReader, args: argparse.Namespace) -> _Rows:
    yield [field.encode_name for field in msgspec.structs.fields(AlarmEvent)]
    for event in store.read_events(args.asset):
        if args.since <= parse_time(event.time) <= args.until:
            yield (msgspec.structs.asdict(event) | {"evidence": msgspec.json.encode(event.evidence).decode()}).values()


def _read_audit_rows(store: StoreReader, args: argparse.Namespace) -> _Rows:
    yield ["time", "asset", "action", "by", "note", "detail"]
    for entry in store.read_audit_entries(args.asset):
        if args.since <= entry.time_s <= args.until:
            yield [format_time(entry.time_s), entry.asset, entry.action, entry.by, entry.note, entry.detail]


def _read_reject_rows(store: StoreReader, args: argparse.Namespace) -> _Rows:
    yield ["time", "stage", "asset", "reason", "payload"]
    for reject in store.read_rejects(args.asset):
        if args.since <= reject.time_s <= args.until:
            payload = reject.payload.decode(errors="backslashreplace").replace("\0", r"\x00")
            yield [format_time(reject.time_s), reject.stage, reject.asset, reject.reason, payload]


_ROW_READERS = {
    "samples": _read_sample_rows,
    "alarms": _read_alarm_rows,
    "audit": _read_audit_rows,
    "rejects": _read_reject_rows,
}
