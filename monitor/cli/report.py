"""`dga-monitor report`: one transformer's HTML report, from a history file or from a site."""

import argparse
import os
import sys
import time
from collections.abc import Collection, Mapping
from math import inf
from pathlib import Path

from msgspec.structs import replace

from monitor.cli.file_options import add_history_options, read_series
from monitor.cli.options import (
    add_transformer_options,
    build_transformer,
    get_default_config_path,
    parse_time_argument,
    print_warning,
    warn_about_assumptions,
)
from monitor.cli.replay import replay_series
from monitor.domain.arrays import SampleColumns
from monitor.domain.events import Acknowledge
from monitor.domain.samples import SampleOrigin
from monitor.domain.timestamps import parse_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.errors import UserError
from monitor.inference.models.file import load_model
from monitor.normalization.quality import assess_quality
from monitor.reporting.web.history import InMemoryHistory, StoredHistory
from monitor.reporting.web.report import render_report
from monitor.storage.reader import StoreReader
lazy from monitor.config.load import load_config  # pydantic is slow to import, and a report from a file needs none

_MAX_LISTED_NAMES = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file_or_asset", nargs="?", metavar="FILE|ASSET", help="a history file, or the name of a site's transformer"
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="report from this site's state (the default without a history file)"
    )
    parser.add_argument("--asset", help="the transformer's name, if the file or site has several")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="the HTML file (default: standard output)")
    parser.add_argument(
        "--since", type=parse_time_argument, default=-inf, metavar="TIME", help="omit the history before this time"
    )
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="the model file (default: the site's model, or the shipped one)"
    )
    add_transformer_options(parser)
    add_history_options(parser)


def run_command(args: argparse.Namespace) -> None:
    config_path = args.config or get_default_config_path()
    is_file_report = args.config is None and _is_history_file(args.file_or_asset, config_path)
    input_path = Path(args.file_or_asset) if is_file_report else config_path
    if args.output and args.output.exists() and input_path.exists() and args.output.samefile(input_path):
        raise UserError(f"--output {args.output} would overwrite the input {input_path}; choose another file")
    html = _render_file_report(input_path, args) if is_file_report else _render_site_report(input_path, args)
    _write_report(html.encode(errors="replace"), args.output)


def _is_history_file(file_or_asset: str | None, config_path: Path) -> bool:
    """Return False for an asset name: an argument that is not an existing path, while `config_path` is readable."""
    if file_or_asset is None:
        return False
    return file_or_asset == "-" or Path(file_or_asset).exists() or not os.access(config_path, os.R_OK)


def _write_report(content: bytes, output_path: Path | None) -> None:
    if output_path is None:
        sys.stdout.buffer.write(content)
        return
    try:
        output_path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write --output {output_path}: {error.strerror}") from error
    print_warning(f"Wrote {output_path}")


def _render_file_report(path: Path, args: argparse.Namespace) -> str:
    model = load_model(args.model)
    is_standard_input = path.name == "-"
    default_name = args.asset or ("Transformer" if is_standard_input else path.stem)
    file_series = read_series(path, args)
    name = _select_asset(dict.fromkeys(asset or default_name for asset, _ in file_series), args.asset, "the file")
    warn_about_assumptions(args, [name])
    samples_by_origin = {
        origin: samples for (asset, origin), samples in file_series.items() if (asset or default_name) == name
    }
    transformer = replace(build_transformer(args, name), monitored="monitor" in samples_by_origin)
    engine = Engine([transformer], model, "replay")
    history = _replay_samples(engine, name, samples_by_origin)
    _acknowledge_alarms(engine, name)
    return render_report(
        history,
        transformer,
        engine.get_status(name),
        model,
        source_description="standard input" if is_standard_input else f"the file {path.name}",
        created_at_s=time.time(),
        is_live=False,
        since_s=args.since,
    )


def _replay_samples(
    engine: Engine, asset: str, samples_by_origin: Mapping[SampleOrigin, SampleColumns]
) -> InMemoryHistory:
    events, audit_entries = [], []
    for outputs in replay_series(engine, {(asset, origin): samples for origin, samples in samples_by_origin.items()}):
        events += outputs.events
        audit_entries += outputs.audit
    assessed_samples = {
        origin: replace(samples, quality=assess_quality(samples.values, samples.quality))
        for origin, samples in samples_by_origin.items()
    }
    return InMemoryHistory(assessed_samples, events, audit_entries)


def _acknowledge_alarms(engine: Engine, asset: str) -> None:
    """A replay has no operator, so without this a critical alarm would stay latched however long ago it ended."""
    status = engine.get_status(asset)
    if status.alarms:
        time_s = parse_time(status.time or status.alarms[0].since)
        engine.process_batch([Acknowledge(asset=asset, time_s=time_s, by="report")])


def _render_site_report(config_path: Path, args: argparse.Namespace) -> str:
    if args.file_or_asset and args.asset:
        raise UserError(
            f"a report from a site takes one transformer name and no file, "
            f"got {args.file_or_asset!r} and --asset {args.asset!r}"
        )
    if args.fluid or build_transformer(args) != Transformer():
        raise UserError(f"{config_path} defines the transformers; omit --fluid and the other transformer options")
    config = load_config(config_path)
    name = _select_asset(config.transformers_by_name, args.file_or_asset or args.asset, "this site")
    transformer, model = config.transformers_by_name[name], load_model(args.model or config.model)
    with StoreReader.open(config.state_dir) as store:
        status = Engine([transformer], model, saved_states=store.read_engine_states()).get_status(name)
        return render_report(
            StoredHistory(store, name),
            transformer,
            status,
            model,
            source_description=f"site {config.site}",
            created_at_s=time.time(),
            is_live=True,
            since_s=args.since,
        )


def _select_asset(names: Collection[str], requested_name: str | None, source_description: str) -> str:
    """Return the one of `names` that matches `requested_name`: exactly, or else ignoring case. None matches all."""
    if requested_name is not None and requested_name in names:
        return requested_name
    matches = [name for name in names if requested_name is None or name.casefold() == requested_name.casefold()]
    if len(matches) == 1:
        return matches[0]
    name_list = ", ".join(list(names)[:_MAX_LISTED_NAMES]) + (", …" if len(names) > _MAX_LISTED_NAMES else "")
    problem = "several transformers" if requested_name is None else f"no transformer {requested_name!r}"
    raise UserError(f"{source_description} has {problem}; select one with --asset: {name_list}")
