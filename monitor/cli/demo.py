"""`dga-monitor demo`: run the daemon on a simulated substation, and print its alerts."""

import argparse
import os
import shutil
import sys
import tempfile
import textwrap
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec

from monitor.config.load import load_config
from monitor.config.modbus_profile import Profile, load_profile
from monitor.config.site import Config
from monitor.daemon.control import AddHistory, LearnHistory
from monitor.daemon.requests import handle_request
from monitor.daemon.service import Service
from monitor.daemon.site import Site
from monitor.domain.events import AlarmEvent
from monitor.domain.timestamps import HOUR_S
from monitor.errors import UnavailableError, require_extra
from monitor.simulation import substation
from monitor.simulation.device import SimulatedMonitor
from monitor.simulation.server import Simulation
from monitor.storage.state_directory import StateDirectory
from monitor.transport.mqtt_connection import MqttConnection, ReceivedMessage
from monitor.transport.sockets import Waker

_DEFAULT_WEB_PORT = 8650
_MAX_LINE_WIDTH = 110
_BROWSER_DELAY_S = 1.0
_ALERT_TOPIC_FILTER = "dga/demo/+/alert"
_SITE_TEMPLATE = """site = "demo"
state_dir = "state"
log_level = "critical"
storage = {{ min_free_mb = 0 }}
mqtt = {{ port = {broker_port}, protocol = "3.1.1" }}
web = {{ listen = "127.0.0.1:{web_port}" }}
"""
_TRANSFORMER_TEMPLATE = """
[[transformers]]
name = "{asset}"
fluid = "mineral"
bank = "A"
modbus = {{ host = "127.0.0.1", port = {port}, profile = "{profile}", poll_seconds = 0.25, cycle_seconds = 10800 }}
"""
_BANNER_TEMPLATE = """\
The daemon is polling three simulated Modbus monitors. One second simulates one hour.
TX-A stays healthy, TX-B begins to overheat, and TX-C will arc.

  Page:   {url}
  Alerts: {topic_filter} on 127.0.0.1:{broker_port}
  Try:    {executable} status --config {config_path}
          {executable} ack TX-C --config {config_path}

Alerts are printed as they arrive on the topic. Ctrl-C stops the demo.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help=f"the web page's port (default: {_DEFAULT_WEB_PORT}, or a free port)")
    parser.add_argument("--no-browser", action="store_true", help="do not open the web page in a browser")
    parser.add_argument("--seconds", type=float, help="stop after this many seconds (default: at Ctrl-C)")


def run_command(args: argparse.Namespace) -> int:
    """Run the broker, the monitors and the daemon in a temporary directory, and return the daemon's exit status."""
    require_extra("amqtt", "demo")
    profile = load_profile(substation.PROFILE_NAME)
    with ExitStack() as stack:
        config_path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dga-demo-")), "demo.toml")
        broker_port = stack.enter_context(substation.run_embedded_broker())
        simulation, clock = stack.enter_context(Simulation()), substation.create_accelerated_clock()
        start_s, web_port = clock(), args.port or substation.find_free_port(_DEFAULT_WEB_PORT)
        site_toml = _SITE_TEMPLATE.format(broker_port=broker_port, web_port=web_port)
        config_path.write_text(site_toml + _start_monitors(simulation, profile, clock))
        config = load_config(config_path)
        _import_history(config, profile, clock, start_s)

        _start_alert_printer(config)
        url = f"http://127.0.0.1:{web_port}/"
        banner = _BANNER_TEMPLATE.format(
            url=url,
            topic_filter=_ALERT_TOPIC_FILTER,
            broker_port=broker_port,
            executable=Path(sys.executable).with_name("dga-monitor"),
            config_path=config_path,
        )
        print(banner, flush=True)
        service = Service(lambda: config, clock)
        if args.seconds:
            _start_timer(args.seconds, service.stop)
        if not args.no_browser and sys.stdout.isatty():
            _start_timer(_BROWSER_DELAY_S, lambda: _open_graphical_browser(url))
        return service.run()


def _start_monitors(simulation: Simulation, profile: Profile, clock: Callable[[], float]) -> str:
    """Serve one monitor per scenario, and return the TOML of their transformers."""
    tables = []
    for scenario in substation.SCENARIOS:
        gas_signal = substation.create_scenario_signal(scenario, profile)
        server = simulation.start_server(SimulatedMonitor(profile, gas_signal, clock=clock, cycle_s=HOUR_S))
        tables.append(
            _TRANSFORMER_TEMPLATE.format(asset=scenario.asset, port=server.link.port, profile=substation.PROFILE_NAME)
        )
    return "".join(tables)


def _import_history(config: Config, profile: Profile, clock: Callable[[], float], start_s: float) -> None:
    """Store each scenario's history up to `start_s`, so that the detectors start with a baseline."""
    with StateDirectory(config.state_dir) as state_directory, closing(Site(config, state_directory, clock)) as site:
        for scenario in substation.SCENARIOS:
            handle_request(site, AddHistory(substation.generate_history(scenario, profile, start_s)))
            handle_request(site, LearnHistory(scenario.asset, "demo", "simulated history"))
        site.loop.commit_changes()


def _start_timer(delay_s: float, callback: Callable[[], None]) -> None:
    timer = threading.Timer(delay_s, callback)
    timer.daemon = True
    timer.start()


def _open_graphical_browser(url: str) -> None:
    # Without a display, webbrowser would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(url)


def _start_alert_printer(config: Config) -> None:
    """Subscribe to the alert topics as an external client, and print each alert from a background thread."""
    assert config.mqtt
    wrapper = textwrap.TextWrapper(min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH), "    ", "    ")

    def print_alert(message: ReceivedMessage) -> None:
        connection.acknowledge_messages([message.packet_id])
        event = msgspec.json.decode(message.payload, type=AlarmEvent)
        if event.event != "reminder":  # at the demo's clock speed, reminders would flood the output
            fault = event.fault or event.family or ""
            print(f"{event.time[:16]}  {message.topic}  {event.severity.upper()} {event.event}  {fault}")
            print(wrapper.fill(event.message), flush=True)

    def receive_messages() -> None:
        with suppress(UnavailableError, BrokenPipeError):
            while True:
                connection.process_network_events(1.0)

    connection = MqttConnection(config.mqtt, "demo-control-room", Waker(), on_message=print_alert)
    connection.subscribe_to_filters([_ALERT_TOPIC_FILTER])
    threading.Thread(target=receive_messages, daemon=True).start()
