"""`dga-monitor shelve`: silence a transformer's alarms for a time."""

import argparse
import time

from monitor.cli.site_options import add_alarm_option, add_audit_options, submit_request
from monitor.domain.events import MAX_SHELVING_HOURS, Shelve, Unshelve
from monitor.domain.timestamps import HOUR_S
from monitor.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_alarm_option(parser)
    duration_group = parser.add_mutually_exclusive_group()
    duration_group.add_argument(
        "--hours", type=float, default=8, help="how long, unless the alarm escalates (default: 8)"
    )
    duration_group.add_argument("--end", action="store_true", help="end the shelving now")
    add_audit_options(parser)


def run_command(args: argparse.Namespace) -> None:
    if not 0 < args.hours <= MAX_SHELVING_HOURS:
        raise UserError(f"--hours must be above 0 and at most {MAX_SHELVING_HOURS}, got {args.hours:g}")
    command_fields = {"asset": args.asset, "time_s": time.time(), "by": args.by, "note": args.note, "alarm": args.alarm}
    submit_request(
        args, Unshelve(**command_fields) if args.end else Shelve(**command_fields, duration_s=args.hours * HOUR_S)
    )
    if not args.end:
        print(f"Shelved for {args.hours:g} hours from now, unless it escalates; --end unshelves it.")
