"""`dga-monitor ack`: acknowledge a transformer's alarms."""

import argparse
import time

from monitor.cli.site_options import add_alarm_option, add_audit_options, submit_request
from monitor.domain.events import Acknowledge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_alarm_option(parser)
    add_audit_options(parser)


def run_command(args: argparse.Namespace) -> None:
    command = Acknowledge(asset=args.asset, time_s=time.time(), by=args.by, note=args.note, alarm=args.alarm)
    if not submit_request(args, command).events:
        print(f"{args.asset}: already acknowledged; your name and note are in the audit trail.")
