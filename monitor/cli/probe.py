"""`dga-monitor probe`: read each Modbus monitor once, and store nothing."""

import argparse

from monitor.acquisition.modbus.probe import probe_monitors
from monitor.cli.options import add_config_option
from monitor.config.load import load_config
from monitor.errors import UserError
from monitor.reporting.formats.probe_report import build_probe_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", nargs="?", metavar="ASSET", help="default: each transformer with a Modbus monitor")
    add_config_option(parser)
    parser.epilog = "The exit status is 1 if a monitor has a problem."


def run_command(args: argparse.Namespace) -> int:
    """Print a report for each selected monitor, and return 1 if any has a problem."""
    config = load_config(args.config)
    sources = config.modbus_sources
    if not sources:
        raise UserError(f"no transformer in {args.config} has a `modbus` table, so there is nothing to probe")
    selected_sources = {
        asset: source
        for asset, source in sources.items()
        if not args.asset or asset.casefold() == args.asset.casefold()
    }
    if not selected_sources:
        raise UserError(f"ASSET must be a transformer with a Modbus monitor ({', '.join(sources)}), got {args.asset!r}")
    reports = [
        build_probe_report(asset, result, config.transformers_by_name[asset].fluid)
        for asset, result in probe_monitors(selected_sources).items()
    ]
    print("\n\n".join(report.text for report in reports))
    return 0 if all(report.is_usable for report in reports) else 1
