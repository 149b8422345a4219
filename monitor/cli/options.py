"""Options that several commands share."""

import argparse
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monitor.domain.events import DAEMON_ASSET
from monitor.domain.timestamps import parse_time
from monitor.domain.transformer import COMPARTMENTS, FLUIDS, Transformer
from monitor.errors import UserError

DEFAULT_CONFIG_PATH = "/etc/dga-monitor/config.toml"
FLUID_ASSUMED_WARNING = "Mineral oil is assumed; give --fluid for another."


def print_warning(message: str) -> None:
    print(message, file=sys.stderr)


def get_default_config_path() -> Path:
    return Path(os.environ.get("DGA_CONFIG", DEFAULT_CONFIG_PATH))


def add_config_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        default=get_default_config_path(),
        help=f"the site's configuration (default: $DGA_CONFIG, or {DEFAULT_CONFIG_PATH})",
    )


def add_transformer_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that describe the transformer, for commands that have no configuration."""
    group = parser.add_argument_group("the transformer")
    group.add_argument("--fluid", choices=FLUIDS, help="default: mineral")
    group.add_argument("--compartment", choices=COMPARTMENTS, default="main", help="default: main")
    group.add_argument("--commissioned", type=int, metavar="YEAR", help="gives the age for the IEEE limits")
    group.add_argument("--sealed", action=argparse.BooleanOptionalAction, help="used if O2/N2 is not measured")
    group.add_argument("--tap-changer-communicates", action="store_true", help="its gas can reach the main tank")


def warn_about_assumptions(args: argparse.Namespace, assets: Iterable[str]) -> None:
    """Warn if the fluid is assumed. Raises UserError if one of `assets` has the daemon's reserved name."""
    if DAEMON_ASSET in assets:
        raise UserError(f"no transformer may be named {DAEMON_ASSET}; rename it in the file")
    if args.fluid is None:
        print_warning(FLUID_ASSUMED_WARNING)


def build_transformer(args: argparse.Namespace, name: str = "") -> Transformer:
    """Return the transformer that the options of `add_transformer_options` describe."""
    return Transformer(
        name, args.fluid or "mineral", args.compartment, args.commissioned, args.sealed, args.tap_changer_communicates
    )


def parse_time_argument(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (time_s := parse_time(text)) < parse_time("9000-01-01"):
            return time_s
    raise argparse.ArgumentTypeError(
        f"must be an ISO 8601 time after 1970, such as 2027-01-31 or 2027-01-31T14:00 (UTC by default), got {text!r}"
    )
