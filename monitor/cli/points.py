"""`dga-monitor points`: write the SCADA point list as CSV."""

import argparse
import sys
from collections.abc import Iterable, Iterator

from monitor.cli.options import add_config_option, print_warning
from monitor.config.load import load_config
from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET
from monitor.outputs.scada import registers
from monitor.outputs.scada.points import DAEMON_POINTS, TRANSFORMER_POINTS, Point
from monitor.outputs.scada.sparkplug import payload
from monitor.reporting.formats.csv_writer import write_csv
from monitor.storage.reader import DATABASE_NAME, StoreReader

COLUMNS = (
    *("asset", "point", "description", "unit", "codes", "siml"),
    *("modbus_unit", "modbus_address", "modbus_registers", "modbus_type"),
    *("sparkplug_topic", "sparkplug_metric", "sparkplug_type"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run_command(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    assets = list(config.transformers_by_name)
    slots = _get_slots(config, assets)
    if config.modbus_server:
        registers.check_slots(slots, assets)
    write_csv(sys.stdout, [COLUMNS, *_build_rows(config, DAEMON_ASSET, DAEMON_POINTS, 0)])
    for asset in sorted(assets, key=slots.__getitem__):
        block_address = registers.get_block_address(slots[asset]) if slots[asset] < registers.MAX_SLOTS else None
        write_csv(sys.stdout, _build_rows(config, asset, TRANSFORMER_POINTS, block_address))


def _get_slots(config: Config, assets: list[str]) -> dict[str, int]:
    try:
        (config.state_dir / DATABASE_NAME).stat()
    except FileNotFoundError:
        print_warning("This site has not run here yet: addresses follow the configuration's order.")
        return registers.assign_initial_slots(assets)
    except OSError:
        pass  # opening it reports the error; guessed addresses could belong to another transformer
    with StoreReader.open(config.state_dir) as store:
        return store.assign_slots(assets)


def _build_rows(
    config: Config, asset: str, points: Iterable[Point], block_address: int | None
) -> Iterator[Iterable[object]]:
    topic = payload.build_topic(config.sparkplug.group, config.site, "DATA", asset) if config.sparkplug else None
    for point in points:
        modbus_cells: Iterable[object] = [None] * 4
        if block_address is not None and point.offset is not None:
            encoding = registers.ENCODINGS[point.type]
            modbus_cells = registers.UNIT_ID, block_address + point.offset, encoding.layout.size // 2, encoding.name
        sparkplug_cells = (topic, point.name, payload.DATATYPES[point.type].name) if point.in_sparkplug else [None] * 3
        yield (
            asset,
            point.name,
            point.description,
            point.unit,
            point.codes,
            point.siml_name,
            *modbus_cells,
            *sparkplug_cells,
        )
