"""Every output and server that a configuration can enable.

The imports are lazy and the factories are lambdas, so that only the configured parts are loaded into memory.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from monitor.config.site import Config
from monitor.storage.status_cache import StatusCache
from monitor.transport.worker import Worker
lazy from monitor.outputs.influxdb.output import InfluxDbOutput
lazy from monitor.outputs.mqtt import MqttOutput
lazy from monitor.outputs.output import Output
lazy from monitor.outputs.scada.modbus_server import ModbusServer
lazy from monitor.outputs.scada.sparkplug.output import SparkplugOutput
lazy from monitor.reporting.web.server import PageServer

type _OutputFactory = Callable[[Config, StatusCache], Output]
type _ServerFactory = Callable[[Config, StatusCache, Mapping[str, int]], Worker]  # with each asset's SCADA slot


class Registration[Factory](NamedTuple):
    label: str  # printed by `check`
    config_key: str  # the attribute of Config that enables it
    create: Factory

    def is_enabled(self, config: Config) -> bool:
        return bool(getattr(config, self.config_key))


# These push data from the outbox.
OUTPUTS: tuple[Registration[_OutputFactory], ...] = (
    Registration("MQTT", "broker", lambda config, cache: MqttOutput(config, cache)),
    Registration("InfluxDB", "influxdb", lambda config, cache: InfluxDbOutput(config, cache)),
    Registration("Sparkplug B", "sparkplug", lambda config, cache: SparkplugOutput(config, cache)),
)

# These answer requests from the status cache, and queue nothing.
SERVERS: tuple[Registration[_ServerFactory], ...] = (
    Registration("Modbus server", "modbus_server", lambda config, cache, slots: ModbusServer(config, cache, slots)),
    Registration("local page", "web", lambda config, cache, _slots: PageServer(config, cache)),
)
