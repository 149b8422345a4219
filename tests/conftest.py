import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.outputs.scada.control_room import SparkplugHost, TahuCodec
from tests.servers import PUBLIC_DATA_DIRECTORY, Daemon, InfluxDb, Mosquitto, Peer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis also draws on the literals of whichever modules are loaded, so the examples would vary with the test order.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public data sets, which the project may not redistribute."""
    if not PUBLIC_DATA_DIRECTORY.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return PUBLIC_DATA_DIRECTORY


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def broker(tmp_path, exit_stack):
    return exit_stack.enter_context(Mosquitto(tmp_path / "broker"))


@pytest.fixture
def scada_client(broker, exit_stack):
    """A client that subscribes to all JSON topics, and can publish."""
    return exit_stack.enter_context(Peer(broker.port, "dga/#"))


@pytest.fixture(scope="session")
def influx(tmp_path_factory):
    """Shared by the tests, each of which uses its own `database`."""
    with InfluxDb(tmp_path_factory.mktemp("influxdb")) as server:
        yield server


@pytest.fixture
def database():
    return f"dga_{uuid.uuid4().hex}"


@pytest.fixture
def start_daemon(tmp_path, exit_stack):
    """Start `dga-monitor run` on the given TOML, and wait until it is ready."""

    def start_configured_daemon(toml, **env):
        daemon = Daemon(tmp_path / "site", toml, env)
        exit_stack.callback(lambda: print(daemon.log))
        return exit_stack.enter_context(daemon)

    return start_configured_daemon


@pytest.fixture(scope="session")
def tahu():
    codec = TahuCodec()
    with codec.process:
        yield codec


@pytest.fixture
def host(broker, tahu, exit_stack):
    exit_stack.callback((host := SparkplugHost(broker.port, tahu)).close)
    return host
