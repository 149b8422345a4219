"""`dga-monitor test-alarm`: send a flagged test alarm through every output."""

import argparse

from monitor.cli.site_options import add_asset_argument, add_audit_options, submit_request
from monitor.daemon.control import SendTestAlarm
from monitor.domain.events import SEVERITIES
from monitor.errors import UserError

MAX_DURATION_S = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_asset_argument(parser)
    parser.add_argument("--severity", choices=SEVERITIES, default="warning", help="default: warning")
    parser.add_argument("--seconds", type=float, default=60, help="its duration (default: 60)")
    add_audit_options(parser)


def run_command(args: argparse.Namespace) -> None:
    if not 0 < args.seconds <= MAX_DURATION_S:
        raise UserError(f"--seconds must be above 0 and at most {MAX_DURATION_S}, got {args.seconds:g}")
    submit_request(args, SendTestAlarm(args.asset, args.severity, args.seconds, args.by, args.note))
    print(f"It clears in {args.seconds:g} s.")
