"""A state directory that release 0.1.0 (commit d725cd6) wrote while InfluxDB and the Sparkplug host were offline.

T1 has 33 samples and an unacknowledged critical alarm. T2 has 5 monitor samples, 2 laboratory samples, a calibration
mark and a rejected payload. T3 has a partial sample with H2 only. The files must never change.
"""

import shutil
from pathlib import Path

from tests.servers import Daemon, format_mqtt_transformer

FIXTURE_DIRECTORY = Path(__file__).with_name("release-0.1.0")
TRANSFORMERS_TOML = (
    format_mqtt_transformer("T1")
    + format_mqtt_transformer("T2")
    + '[[transformers]]\nname = "T3"\nfluid = "mineral"\nmqtt = { topic = "gases/T3/+", layout = "topic-per-gas" }\n'
)


def create_upgraded_daemon(directory, outputs_toml, env=None):
    """Return an unstarted Daemon on a copy of the fixture."""
    daemon = Daemon(directory, outputs_toml + TRANSFORMERS_TOML, env)
    shutil.copytree(FIXTURE_DIRECTORY, daemon.state_dir)
    return daemon
