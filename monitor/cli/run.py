"""`dga-monitor run`: run the daemon."""

import argparse

from monitor.cli.options import add_config_option
from monitor.config.load import load_verified_config
from monitor.daemon.service import Service


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run_command(args: argparse.Namespace) -> int:
    return Service(lambda: load_verified_config(args.config)).run()
