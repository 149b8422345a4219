"""`dga-monitor import`: add monitor history or laboratory samples to a site."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from monitor.acquisition.files.history import build_samples
from monitor.cli.file_options import add_history_options, read_series
from monitor.cli.options import print_warning
from monitor.cli.site_options import add_audit_options, print_events
from monitor.config.load import load_config
from monitor.config.site import Config
from monitor.daemon.control import AddHistory, LearnHistory, RequestResult, send_request
from monitor.daemon.logs import configure_logs
from monitor.daemon.requests import handle_request
from monitor.daemon.site import Site
from monitor.domain.arrays import SampleColumns
from monitor.domain.samples import SampleOrigin
from monitor.errors import UserError
from monitor.storage.state_directory import AlreadyRunningError, StateDirectory

SAMPLES_PER_COMMIT = 2000  # small enough not to delay live readings noticeably

type _SeriesByKey = dict[tuple[str, SampleOrigin], SampleColumns]
type _AssetSeries = list[tuple[SampleOrigin, SampleColumns]]
type _RequestExecutor = Callable[[AddHistory | LearnHistory], RequestResult]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--asset", help="the transformer of a file that names none, or the only one to import from it")
    add_audit_options(parser)
    add_history_options(parser)


def run_command(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    configured_assets = list(config.transformers_by_name)
    series = _select_series(read_series(args.file, args), configured_assets, args.asset)
    series_by_asset = _match_configured_assets(series, configured_assets)
    with _open_executor(config) as execute_request:
        for asset, asset_series in series_by_asset.items():
            added_count = _import_samples(execute_request, asset, asset_series)
            note = args.note or f"{added_count} samples from {args.file.name}"
            while (result := execute_request(LearnHistory(asset, args.by, note))).is_pending:
                pass
            print_events(result)
            if result.is_deferred:
                print_warning(
                    f"{asset}: the history is stored but not yet learned, because the monitor's clock is wrong or the "
                    "rebuild failed. The daemon will retry; see `dga-monitor status`."
                )


def _import_samples(execute_request: _RequestExecutor, asset: str, series: _AssetSeries) -> int:
    """Store the samples of `series`, print a summary, and return the number that were new."""
    samples = [sample for source, columns in series for sample in build_samples(asset, columns, source)]
    samples.sort(key=lambda sample: sample.time_s)
    results = [
        execute_request(AddHistory(samples[start : start + SAMPLES_PER_COMMIT]))
        for start in range(0, len(samples), SAMPLES_PER_COMMIT)
    ]
    added_count = sum(result.added_count for result in results)
    conflict_count = sum(result.conflict_count for result in results)
    duplicate_count = len(samples) - added_count - conflict_count
    sources = " and ".join(source for source, _ in series)
    print(f"{asset}: {added_count} {sources} samples added, {duplicate_count} already there.")
    if conflict_count:
        print_warning(f"{asset}: {conflict_count} skipped, because other values are stored for their times.")
    return added_count


def _select_series(series: _SeriesByKey, configured_assets: list[str], asset_option: str | None) -> _SeriesByKey:
    """Apply `--asset`, which names the transformer of a single-transformer file, or selects one of several."""
    file_assets = {asset for asset, _ in series}
    target = asset_option or (configured_assets[0] if file_assets == {""} and len(configured_assets) == 1 else None)
    if not target:
        return series
    if len(file_assets) == 1:
        return {(target, source): columns for (_, source), columns in series.items()}
    selected_series = {key: columns for key, columns in series.items() if key[0].casefold() == target.casefold()}
    if not selected_series:
        raise UserError(f"--asset: the file holds several transformers, and none is {target!r}")
    skipped_assets = sorted(asset or "(unnamed)" for asset in file_assets if asset.casefold() != target.casefold())
    print_warning(f"Skipped, because --asset is {target!r}: the rows of {', '.join(skipped_assets[:20])}.")
    return selected_series


def _match_configured_assets(series: _SeriesByKey, configured_assets: list[str]) -> dict[str, _AssetSeries]:
    """Group `series` by configured transformer, ignoring case. Raises UserError before anything is stored."""
    assets_by_key = {asset.casefold(): asset for asset in configured_assets}
    if unknown_assets := sorted({asset or "(unnamed)" for asset, _ in series if asset.casefold() not in assets_by_key}):
        raise UserError(
            f"not among the site's transformers ({', '.join(configured_assets[:20])}): "
            f"{', '.join(unknown_assets[:20])}. Add them to the configuration, or select one with --asset. "
            "Nothing was imported"
        )
    series_by_asset: dict[str, _AssetSeries] = {}
    for (asset, source), columns in series.items():
        series_by_asset.setdefault(assets_by_key[asset.casefold()], []).append((source, columns))
    return series_by_asset


@contextmanager
def _open_executor(config: Config) -> Iterator[_RequestExecutor]:
    """The database has one writer: the running daemon if there is one, and else this process."""
    try:
        state_directory = StateDirectory(config.state_dir)
    except AlreadyRunningError:
        yield lambda request: send_request(config.state_dir, request, RequestResult)
        return
    configure_logs("critical")
    with state_directory, state_directory.preserve_ownership(), closing(Site(config, state_directory)) as site:

        def execute_locally(request: AddHistory | LearnHistory) -> RequestResult:
            result = handle_request(site, request)
            site.loop.commit_changes()
            if write_error := site.loop.write_error:
                raise UserError(f"the state database cannot be written ({write_error}); free disk space and retry")
            return result

        yield execute_locally
