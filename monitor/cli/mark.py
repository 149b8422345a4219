"""`dga-monitor mark`: record maintenance."""

import argparse
import time
from typing import get_args

from monitor.cli.options import parse_time_argument
from monitor.cli.site_options import add_asset_argument, add_audit_options, submit_request
from monitor.domain.events import Maintenance, Mark
from monitor.domain.timestamps import format_time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_asset_argument(parser)
    parser.add_argument("maintenance", choices=get_args(Maintenance))
    parser.add_argument(
        "--at", type=parse_time_argument, metavar="TIME", help="when it was performed, in ISO 8601 (default: now)"
    )
    add_audit_options(parser)


def run_command(args: argparse.Namespace) -> None:
    now_s = time.time()
    performed_at_s = now_s if args.at is None else args.at
    submit_request(
        args,
        Mark(
            asset=args.asset,
            time_s=now_s,
            by=args.by,
            note=args.note,
            maintenance=args.maintenance,
            performed_at_s=performed_at_s,
        ),
    )
    print(f"{args.asset}: marked {args.maintenance} at {format_time(round(performed_at_s))}.")
