"""Options and helpers of the commands that act on a running site."""

import argparse
import getpass
import os

from monitor.cli.options import add_config_option
from monitor.config.files import find_state_dir
from monitor.daemon.control import Request, RequestResult, send_request


def _parse_single_line(text: str) -> str:
    if not text.isprintable() or len(text) > 500:
        raise argparse.ArgumentTypeError("must be one printable line of at most 500 characters")
    return text


def _get_user_name() -> str:
    try:
        return os.environ.get("SUDO_USER") or getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return f"uid {os.getuid()}"


def add_audit_options(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    parser.add_argument(
        "--by", type=_parse_single_line, default=_get_user_name(), help="for the audit trail (default: this user)"
    )
    parser.add_argument("--note", type=_parse_single_line, default="", help="for the audit trail")


def add_asset_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", type=_parse_single_line, metavar="ASSET", help="the transformer's name")


def add_alarm_option(parser: argparse.ArgumentParser) -> None:
    add_asset_argument(parser)
    parser.add_argument(
        "alarm", nargs="?", type=_parse_single_line, metavar="ALARM", help="from `status` (default: all)"
    )


def print_events(result: RequestResult) -> None:
    for event in result.events:
        print(f"{event.asset}: {event.event} {event.alarm} ({event.severity}). {event.message}")


def submit_request(args: argparse.Namespace, request: Request) -> RequestResult:
    """Send `request` to the daemon of `args.config`, and print the events that it caused."""
    print_events(result := send_request(find_state_dir(args.config), request, RequestResult))
    return result
