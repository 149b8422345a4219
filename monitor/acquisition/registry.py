"""Every source that a configuration can enable.

The imports are lazy and the factories are lambdas, so that only the configured sources are loaded into memory.
"""

from collections.abc import Callable
from typing import NamedTuple

from monitor.acquisition.source import Source, SourceContext
from monitor.config.site import Config
lazy from monitor.acquisition.modbus.poller import create_modbus_source
lazy from monitor.acquisition.mqtt.subscriber import create_command_source, create_sample_source


class Registration(NamedTuple):
    is_enabled: Callable[[Config], bool]
    create: Callable[[SourceContext], Source]
    # A stored Condition with one of these prefixes is cleared at start-up if no source reports it any more.
    condition_prefixes: tuple[str, ...] = ()


SOURCES = (
    Registration(
        lambda config: config.has_source("modbus"),
        lambda context: create_modbus_source(context),
        ("link", "identity", "device-"),
    ),
    Registration(
        lambda config: config.has_source("mqtt"),
        lambda context: create_sample_source(context),
        ("subscription-in",),
    ),
    Registration(
        lambda config: bool(config.mqtt and config.mqtt.commands),
        lambda context: create_command_source(context),
        ("subscription-commands",),
    ),
)
