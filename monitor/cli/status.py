"""`dga-monitor status`: show the running daemon's transformers, alarms and health."""

import argparse
import shutil
import textwrap
from collections.abc import Iterator

import msgspec

from monitor.alerting.rules.banks import compare_banks
from monitor.cli.options import add_config_option
from monitor.config.files import find_state_dir
from monitor.daemon.control import ShowStatus, SiteStatus, send_request
from monitor.domain.events import AlarmStatus, AssetStatus
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.errors import UserError
from monitor.reporting.formats.text_table import align_columns


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("asset", nargs="?", metavar="ASSET", help="one transformer (default: all, highest risk first)")
    parser.add_argument("--format", choices=["table", "json"], default="table")
    add_config_option(parser)


def run_command(args: argparse.Namespace) -> None:
    site = send_request(find_state_dir(args.config), ShowStatus(), SiteStatus)
    banks = compare_banks(site.transformers)
    if args.asset:
        banks = [bank for bank in banks if args.asset in bank.compared_assets + bank.excluded_assets]
        site.transformers = [status for status in site.transformers if status.asset == args.asset]
        if not site.transformers:
            raise UserError(f"there is no transformer {args.asset!r}; `dga-monitor status` lists them")
    if args.format == "json":
        print(msgspec.json.encode(msgspec.structs.asdict(site) | {"banks": banks}).decode())
        return
    sections = [
        _format_transformer_table(site),
        _format_alarms(site),
        (f"Bank {comparison.bank}: {comparison.summary}" for comparison in banks),
        _format_daemon_health(site),
    ]
    print("\n\n".join(filter(None, map("\n".join, sections))))


def _format_transformer_table(site: SiteStatus) -> Iterator[str]:
    header = ["Transformer", "State", "Fault", "Sample age", *map(str.upper, TRENDED_GASES), "Failed polls", "Rejects"]
    rows = [header]
    for status in site.transformers:
        health = site.health.assets[status.asset]
        gas_cells = [f"{status.reading[gas]:.1f}" if gas in status.reading else "-" for gas in TRENDED_GASES]
        age_cell = _format_duration(health.sample_age_s) + (" (stale)" if status.stale and status.time else "")
        failure_cell = f"{health.poll_failures}/{health.polls}" if health.polls else "-"
        rows.append(
            [
                status.asset,
                _format_state(status),
                status.fault or status.family or "-",
                age_cell,
                *gas_cells,
                failure_cell,
                str(health.rejects),
            ]
        )
    yield f"Site {site.site!r} at {site.health.time[:19]}Z; gases in ppm"
    yield from align_columns(rows, text_column_count=4)


def _format_state(status: AssetStatus) -> str:
    if not status.in_service:
        return "out of service"
    if status.severity:
        return status.severity.upper() if status.severity != "advisory" else status.severity
    if any(alarm.active for alarm in status.non_test_alarms):
        return "check monitor"
    return "unknown" if status.stale or not status.reading else "normal"


def _format_alarms(site: SiteStatus) -> Iterator[str]:
    wrap_text = textwrap.TextWrapper(min(shutil.get_terminal_size().columns, 120), "    ", "    ").wrap
    for status in [*site.transformers, site.daemon]:
        for alarm in status.alarms:
            heading = f"{status.asset}, alarm {alarm.alarm} of {alarm.since[:19]}Z: {alarm.severity}"
            yield f"{heading}, {_format_alarm_state(alarm)}"
            yield from wrap_text(f"{alarm.message} {alarm.action}")


def _format_alarm_state(alarm: AlarmStatus) -> str:
    labels = ["acknowledged" if alarm.acknowledged else "NOT ACKNOWLEDGED"]
    labels += [] if alarm.active else ["cleared"]
    labels += [f"shelved until {alarm.shelved_until[:19]}Z"] if alarm.shelved_until else []
    return ", ".join(labels)


def _format_daemon_health(site: SiteStatus) -> Iterator[str]:
    health = site.health
    yield (
        f"Daemon: {'working' if health.is_operational else 'NOT WORKING'}, up {_format_duration(health.uptime_s)}; "
        f"{health.samples} samples in {health.database_mb:g} MB, {health.free_mb:.0f} MB free; {health.rejects} rejects"
    )
    for name, connection in health.destinations.items():
        yield f"    {name}: {connection.last_error or 'ok'}; backlog {connection.backlog}, rejects {connection.rejects}"


def _format_duration(duration_s: float | None) -> str:
    if duration_s is None:
        return "never"
    for unit, unit_s in (("d", DAY_S), ("h", HOUR_S), ("min", 60)):
        if abs(duration_s) >= 2 * unit_s:
            return f"{duration_s / unit_s:.0f} {unit}"
    return f"{duration_s:.0f} s"
