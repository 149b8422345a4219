"""The `dga-monitor` command.

Each subcommand is a module here with `add_arguments(parser)` and `run_command(args)`. Only the one that is
called is imported, which keeps the start-up fast.
"""

import argparse
import errno
import importlib
import os
import sys
from collections.abc import Sequence
lazy from importlib.metadata import version

from monitor.errors import UserError

COMMANDS = {
    "demo": "run the daemon on a simulated substation",
    "run": "run the daemon",
    "check": "validate a configuration without using the network",
    "probe": "read monitors once, and show raw words beside decoded values",
    "status": "show the running daemon's transformers, alarms and health",
    "ack": "acknowledge a transformer's alarms",
    "shelve": "silence a transformer's alarms for a time",
    "mark": "record maintenance",
    "export": "write a site's samples, alarms or audit trail as CSV",
    "diagnose": "diagnose a file of samples, or typed values",
    "replay": "run a history through the alarm engine",
    "import": "add monitor history or laboratory samples to a site",
    "report": "write one transformer's HTML report",
    "train": "fit a model on labelled samples",
    "evaluate": "compare models and classic methods on labelled samples",
    "simulate": "serve simulated monitors",
    "points": "write the SCADA point list as CSV",
    "test-alarm": "send a flagged test alarm through every destination",
}
_MODULE_NAMES = {"import": "import_history", "test-alarm": "send_test_alarm"}


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(parser.prog, version(parser.prog))
        parser.exit()


def build_parser(command: str | None) -> argparse.ArgumentParser:
    """Return the parser, with the options of `command` only."""
    parser = argparse.ArgumentParser(prog="dga-monitor", description="Dissolved gas analysis for power transformers.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name == command:
            module = importlib.import_module(f"{__name__}.{_MODULE_NAMES.get(name, name)}")
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, and return the exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    # The matrices are small, so more BLAS threads would only cost CPU time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        args = build_parser(arguments[0] if arguments else None).parse_args(arguments)
        exit_status: int = args.run_command(args) or 0
        sys.stdout.flush()
    except UserError as error:
        print(f"dga-monitor: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # prevents another flush at exit
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has closed the pipe
            return 141
        print(f"dga-monitor: the output is cut short: {error.strerror}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return exit_status
