"""`dga-monitor simulate`: serve simulated monitors until stopped."""

import argparse
import json
import math
import signal
import threading
from contextlib import suppress
from pathlib import Path
from typing import get_args

from pydantic import TypeAdapter, ValidationError

from monitor.acquisition.files.diagnostics import FileDiagnostics
from monitor.acquisition.files.history import collect_series
from monitor.cli.file_options import add_file_options, read_file
from monitor.cli.options import print_warning
from monitor.config.modbus import Framing, LinkSettings
from monitor.config.modbus_profile import (
    MissingWordOrderError,
    ParityName,
    Profile,
    WordOrder,
    list_shipped_profiles,
    load_profile,
)
from monitor.config.section import Address, ListenAddress
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.errors import UserError
from monitor.simulation.device import MEASUREMENT_FAULTS, REPLY_FAULTS, SimulatedMonitor
from monitor.simulation.server import NEW_PTY_LINK, BusServer, Simulation
from monitor.simulation.signals import SIGNAL_NAMES, GasSignal, create_gas_signal, create_recorded_signal

_MAX_UNIT_ID = 247
_MIN_POSITIVE_VALUE = 0.001  # the minimum of poll_seconds in a `modbus` table
_DEFAULT_FAULT_AGE_S = 2 * DAY_S  # so that the first measurement already shows the fault


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile",
        default="vaisala-opt100",
        metavar="NAME",
        help=f"{', '.join(list_shipped_profiles())}, or your own .toml file (default: %(default)s)",
    )
    parser.add_argument("--word-order", choices=get_args(WordOrder), help="default: the profile's")
    parser.add_argument(
        "--unit", type=int, metavar="N", help="the first of the monitors' consecutive unit ids (default: the profile's)"
    )
    _add_gas_options(parser)
    _add_link_options(parser)
    _add_fault_injection_options(parser)
    add_file_options(parser)


def _add_gas_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("gas values")
    source_group = group.add_mutually_exclusive_group()
    source_group.add_argument(
        "--fault",
        nargs="+",
        type=_normalize_signal_name,
        choices=SIGNAL_NAMES,
        help="simulate one monitor for each fault type (default: healthy)",
    )
    source_group.add_argument("--file", metavar="FILE", help="replay a file: one monitor per asset, one row per cycle")
    group.add_argument(
        "--healthy-cycles",
        type=int,
        metavar="N",
        help="the number of cycles before the fault starts (default: it started two days ago)",
    )
    group.add_argument(
        "--cycle-seconds",
        type=_parse_positive_number,
        default=10.0,
        metavar="S",
        help="the real time between measurements (default: 10)",
    )
    group.add_argument("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")


def _add_link_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("link")
    endpoint_group = group.add_mutually_exclusive_group()
    endpoint_group.add_argument(
        "--listen", type=_parse_address, default="127.0.0.1:5502", metavar="HOST:PORT", help="default: %(default)s"
    )
    endpoint_group.add_argument(
        "--serial", nargs="?", const="", metavar="DEVICE", help="a serial port; without DEVICE, a new pseudo-terminal"
    )
    group.add_argument("--framing", choices=get_args(Framing), default="tcp", help="rtu: RTU over TCP (default: tcp)")
    group.add_argument("--baud", type=int, metavar="N", help="default: the profile's")
    group.add_argument("--parity", choices=get_args(ParityName), help="default: the profile's")


def _add_fault_injection_options(parser: argparse.ArgumentParser) -> None:
    faults = REPLY_FAULTS | MEASUREMENT_FAULTS
    group = parser.add_argument_group("fault injection")
    group.add_argument(
        "--misbehave",
        choices=faults,
        metavar="MODE",
        help="; ".join(f"{name}: {description}" for name, description in faults.items()),
    )
    group.add_argument(
        "--percent",
        type=_parse_positive_number,
        default=100.0,
        metavar="N",
        help="the percentage of replies or measurements that --misbehave affects (default: 100)",
    )
    group.add_argument(
        "--signal",
        action="append",
        default=[],
        metavar="NAME",
        help="activate a status or alarm flag of the profile, such as warming-up, unreliable or alarm",
    )


def run_command(args: argparse.Namespace) -> None:
    """Print the configuration that reads the monitors, and serve them until SIGINT or SIGTERM."""
    profile = _load_selected_profile(args)
    _check_flag_names(args.signal, profile)
    signals_by_asset = _load_recorded_signals(args) if args.file else _create_synthetic_signals(args, profile)
    monitors_by_unit = _create_monitors(args, profile, list(signals_by_asset.values()))

    stop_event = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop_event.set())
    link = _build_link(args, profile)
    with Simulation() as simulation:
        try:
            server = simulation.start_server(monitors_by_unit, link)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot serve on {link}: {error}; choose another --listen or --serial") from None
        tables = [
            _format_transformer_table(asset, server, unit_id, args)
            for asset, unit_id in zip(signals_by_asset, monitors_by_unit, strict=True)
        ]
        print("\n".join(tables), flush=True)
        print_warning(f"Simulating on {server.link}, with the configuration above. Ctrl-C stops.")
        stop_event.wait()


def _load_selected_profile(args: argparse.Namespace) -> Profile:
    try:
        return load_profile(args.profile, args.word_order)
    except MissingWordOrderError:
        raise UserError(
            f"--profile {args.profile} does not specify the word order: add --word-order high-first or low-first"
        ) from None
    except ValueError as error:
        raise UserError(f"--profile: {error}") from None


def _check_flag_names(flag_names: list[str], profile: Profile) -> None:
    valid_names = sorted({flag.means for flag in profile.status} | {flag.name for flag in profile.alarms})
    for name in flag_names:
        if name not in valid_names:
            choices = ", ".join(valid_names) or "it has none"
            raise UserError(f"--signal must be a flag of the profile ({choices}), got {name!r}")


def _create_synthetic_signals(args: argparse.Namespace, profile: Profile) -> dict[str, GasSignal]:
    """Return a signal per `--fault`, by asset. Each `--cycle-seconds` advances it by one cycle of the real monitor."""
    profile_cycle_s = profile.cycle_seconds or HOUR_S
    onset_s = -_DEFAULT_FAULT_AGE_S if args.healthy_cycles is None else args.healthy_cycles * profile_cycle_s

    def accelerate_signal(gas_signal: GasSignal) -> GasSignal:
        return lambda elapsed_s: gas_signal(round(elapsed_s / args.cycle_seconds) * profile_cycle_s)

    return {
        f"SIM{number}": accelerate_signal(create_gas_signal(name, profile, seed=args.seed + number, onset_s=onset_s))
        for number, name in enumerate(args.fault or ["healthy"], 1)
    }


def _load_recorded_signals(args: argparse.Namespace) -> dict[str, GasSignal]:
    """Return a signal per asset of `--file`. Rows are in time order, or in file order if they have no times."""
    series = collect_series(read_file(args.file, args), "monitor", FileDiagnostics(Path(args.file), print_warning))
    return {asset or "SIM1": create_recorded_signal(rows, args.cycle_seconds) for (asset, _), rows in series.items()}


def _create_monitors(
    args: argparse.Namespace, profile: Profile, gas_signals: list[GasSignal]
) -> dict[int, SimulatedMonitor]:
    """Return a monitor for each of `gas_signals`, under consecutive unit ids."""
    first_unit_id = profile.unit if args.unit is None else args.unit
    if not 1 <= first_unit_id <= _MAX_UNIT_ID + 1 - len(gas_signals):
        raise UserError(
            f"{len(gas_signals)} monitor(s) from unit {first_unit_id} do not fit in units 1-{_MAX_UNIT_ID}; set --unit"
        )
    monitors_by_unit = {}
    for unit_id, gas_signal in enumerate(gas_signals, first_unit_id):
        monitor = SimulatedMonitor(profile, gas_signal, cycle_s=args.cycle_seconds, seed=args.seed + unit_id)
        monitor.fault = args.misbehave
        monitor.fault_probability = args.percent / 100
        monitor.active_flags = frozenset(args.signal)
        monitors_by_unit[unit_id] = monitor
    return monitors_by_unit


def _build_link(args: argparse.Namespace, profile: Profile) -> LinkSettings:
    if args.serial is None:
        return LinkSettings(args.framing, *args.listen)
    if not args.serial:
        return NEW_PTY_LINK
    baud, parity = args.baud or profile.baud, args.parity or profile.parity
    return LinkSettings("rtu", serial=args.serial, baud=baud, parity=parity, stop_bits=profile.stop_bits)


def _format_transformer_table(asset: str, server: BusServer, unit_id: int, args: argparse.Namespace) -> str:
    is_shipped = args.profile.lower() in list_shipped_profiles()
    profile_name = args.profile if is_shipped else str(Path(args.profile).absolute())
    settings = server.get_client_settings(unit_id) | {"profile": profile_name, "word_order": args.word_order}
    if args.serial:
        settings |= {"baud": args.baud, "parity": args.parity}
    settings |= {"poll_seconds": max(_MIN_POSITIVE_VALUE, args.cycle_seconds / 4), "cycle_seconds": args.cycle_seconds}
    entries = ", ".join(f"{key} = {_format_toml_value(value)}" for key, value in settings.items() if value is not None)
    return f'[[transformers]]\nname = {_format_toml_value(asset)}\nfluid = "mineral"\nmodbus = {{ {entries} }}\n'


def _format_toml_value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # JSON strings and numbers are valid TOML


def _normalize_signal_name(text: str) -> str:
    return next((name for name in SIGNAL_NAMES if name.lower() == text.lower()), text)


def _parse_positive_number(text: str) -> float:
    with suppress(ValueError):
        if _MIN_POSITIVE_VALUE <= (number := float(text)) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"must be a number of at least {_MIN_POSITIVE_VALUE}, got {text!r}")


def _parse_address(text: str) -> Address:
    try:
        address: Address = TypeAdapter(ListenAddress).validate_python(text)
    except ValidationError:
        raise argparse.ArgumentTypeError(f"must be HOST:PORT, such as 127.0.0.1:5502, got {text!r}") from None
    return address
