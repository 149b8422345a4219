"""A site with imported histories, and a running page server."""

import json
import time
from contextlib import closing

import pytest

from monitor.cli import main
from monitor.config.load import load_config
from monitor.daemon.site import Site
from monitor.storage.state_directory import StateDirectory
from tests.reporting.web.helpers import (
    ASSET_NAMES,
    HTML_UNSAFE_NAME,
    MQTT_PASSWORD,
    run_page_server,
    write_history_file,
)
from tests.servers import find_free_port


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """The first three transformers have a monitor: one is healthy, one is arcing, and one has no samples."""
    directory = tmp_path_factory.mktemp("site")
    toml = f'state_dir = "state"\n[mqtt]\nport = {find_free_port()}\nusername = "dga"\npassword = "{MQTT_PASSWORD}"\n'
    toml += f'[web]\nlisten = "127.0.0.1:{find_free_port()}"\n'
    for index, name in enumerate(ASSET_NAMES):
        toml += f'[[transformers]]\nname = {json.dumps(name)}\nfluid = "mineral"\n'
        if index < 3:
            toml += f'mqtt = {{ topic = "in/{index}" }}\n'
    config_path = directory / "site.toml"
    config_path.write_text(toml)
    for name in "healthy", HTML_UNSAFE_NAME:
        path = write_history_file(directory / "history.csv", time.time() // 1, has_arcing=name == HTML_UNSAFE_NAME)
        assert main(["import", str(path), "--asset", name, "--config", str(config_path)]) == 0
    return load_config(config_path)


@pytest.fixture
def site(config):
    with StateDirectory(config.state_dir) as state_directory, closing(Site(config, state_directory)) as site:
        yield site


@pytest.fixture
def client(config, site):
    with run_page_server(config, site.status_cache) as client:
        yield client
