"""`dga-monitor check`: validate a configuration and the files that it names."""

import argparse

from monitor.cli.options import add_config_option
from monitor.config.load import load_verified_config
from monitor.outputs.registry import OUTPUTS, SERVERS
from monitor.outputs.scada.registers import assign_initial_slots, check_slots


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)


def run_command(args: argparse.Namespace) -> None:
    config = load_verified_config(args.config)
    if config.modbus_server:
        check_slots(assign_initial_slots(config.transformers_by_name), config.transformers_by_name)
    unmonitored_count = sum(not transformer.monitored for transformer in config.transformers_by_name.values())
    output_labels = [output.label for output in OUTPUTS if output.is_enabled(config)]
    output_labels += [server.label for server in SERVERS if server.is_enabled(config)]
    print(f"{args.config} is valid (configuration {config.compute_fingerprint()}).")
    print(f"Site:         {config.site}, with its state in {config.state_dir}")
    print(
        f"Transformers: {len(config.modbus_sources)} on Modbus, {len(config.mqtt_sources)} on MQTT, "
        f"{unmonitored_count} with no monitor"
    )
    print(f"Model:        {config.model or 'the shipped one'}")
    print(f"Outputs:      {', '.join(['the state database', *output_labels])}")
