import json
import math
import socket
import struct
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.cli import main
from monitor.config.load import load_config
from monitor.daemon.site import Site
from monitor.domain.events import DAEMON_ASSET
from monitor.domain.samples import ALL_GOOD
from monitor.domain.timestamps import format_time
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from monitor.errors import UserError
from monitor.inference.models.file import load_model
from monitor.outputs.scada import modbus_server
from monitor.outputs.scada.modbus_server import ModbusServer, build_response
from monitor.outputs.scada.registers import MAX_SLOTS, RegisterMap
from monitor.storage.records import Changes
from monitor.storage.state_directory import StateDirectory
from monitor.storage.status_cache import StatusCache
from tests.outputs.scada.control_room import Master, parse_point_list, run_mbpoll
from tests.readings import ARCING_PPM, HEALTHY_PPM
from tests.servers import find_free_port, is_port_open, wait_until

LAYOUTS = {"int16": ">h", "int32": ">i", "float32": ">f"}


@pytest.fixture
def port(monkeypatch):
    monkeypatch.setattr(modbus_server, "HEARTBEAT_INTERVAL_S", 0.02)
    return find_free_port()


def format_server_table(port, extra_toml=""):
    return f'[modbus_server]\nlisten = "127.0.0.1:{port}"\n{extra_toml}'


@pytest.fixture
def export_points(daemon, capsys):
    def run_points():
        capsys.readouterr()
        assert main(["points", "--config", str(daemon.config)]) == 0
        return parse_point_list(capsys.readouterr().out)

    return run_points


def read_all_points(port, rows, asset):
    with Master(port) as master:
        values = {
            name: master.read_value(int(row["modbus_address"]), LAYOUTS[row["modbus_type"].split()[0]])
            for (row_asset, name), row in rows.items()
            if row_asset == asset and row["modbus_address"]
        }
    return {name: None if math.isnan(value) else round(value, 3) for name, value in values.items()}


def assert_values_unknown(values):
    assert [values[f"DGA/{name}"] for name in ("Quality", "Severity", "Fault", "Diagnosis")] == [0, -1, -1, -1]
    assert all(value is None for name, value in values.items() if name.endswith("ppm") or "Rate" in name)


def test_every_point_is_served_at_its_listed_address(daemon, port, export_points):
    daemon.start(format_server_table(port), ["T1", "T2"])
    reading = {**HEALTHY_PPM, "o2": 9000, "n2": 58000, "water": 8, "oil_temperature": -12.5}
    daemon.submit_items(daemon.build_sample(reading, "T2", 90, quality=bytes([0, 0, 0, 0, 1, 2]) + ALL_GOOD[6:]))
    values = read_all_points(port, export_points(), "T2")
    assert 90 <= values.pop("DGA/SampleAge") < 150
    assert {name: value for name, value in values.items() if value} == {
        **{"SIML/H2ppm": 12, "SIML/CH4ppm": 4.1, "SIML/C2H6ppm": 3, "SIML/C2H4ppm": 2, "SIML/COppm": 200},
        **{"SIML/CO2ppm": 1500, "SIML/O2ppm": 9000, "SIML/N2ppm": 58000, "SIML/H2O": 8, "SIML/Tmp": -12.5},
        **{"DGA/Quality": 192, "DGA/InService": 1, "DGA/BelowDetection": 1 << 4, "DGA/AboveRange": 1 << 5},
    }
    assert (values["SIML/C2H2ppm"], values["DGA/Composite"], values["DGA/Severity"]) == (0, None, 0)
    assert_values_unknown(unsampled_values := read_all_points(port, export_points(), "T1"))
    assert unsampled_values["DGA/SampleAge"] == 2**31 - 1


def test_rates_are_served(daemon, port, export_points):
    daemon.start(format_server_table(port)).submit_hourly_readings(
        *({**HEALTHY_PPM, "co2": 1500 + hour} for hour in range(200))
    )
    assert read_all_points(port, export_points(), "T1")["DGA/Rate/CO2"] == pytest.approx(24, rel=0.1)


def test_an_unusable_value_or_a_monitor_alarm_makes_the_quality_uncertain(daemon, port, export_points):
    daemon.start(format_server_table(port), ["T1", "T2", "T3"])
    daemon.submit_items(daemon.build_sample({**HEALTHY_PPM, "ch4": -1}), daemon.build_sample(HEALTHY_PPM, "T2"))
    daemon.submit_items(daemon.build_sample(dict.fromkeys(HEALTHY_PPM, 0) | {"oil_temperature": 40}, "T3"))
    daemon.set_condition("T2", "device-pump")
    rows = export_points()
    assert [read_all_points(port, rows, name)["DGA/Quality"] for name in ("T1", "T2")] == [64, 64]
    assert_values_unknown(read_all_points(port, rows, "T3"))


def test_an_alarm_persists_when_its_data_is_stale(daemon, port, export_points):
    daemon.start(format_server_table(port)).submit_hourly_readings(ARCING_PPM, ARCING_PPM)
    daemon.set_condition("T1", "link")
    values = read_all_points(port, export_points(), "T1")
    names = ("DGA/Quality", "DGA/Severity", "SIML/InsAlm", "DGA/MonitorSeverity", "SIML/C2H2ppm")
    assert [values[name] for name in names] == [0, 3, 1, 2, None]


@pytest.fixture(scope="module")
def status_cache():
    engine = Engine([Transformer("T1")], load_model())
    status_cache = StatusCache("north", time.time, lambda: None)
    status_cache.update_statuses({asset: engine.get_status(asset) for asset in ("T1", DAEMON_ASSET)})
    return status_cache


@pytest.mark.parametrize(("remaining_s", "quality"), [(600, 192), (-1, 0)])
def test_data_goes_stale_by_the_clock_though_the_engine_has_stopped(status_cache, remaining_s, quality):
    status = status_cache.statuses["T1"]
    status_cache.update_statuses(
        {
            "T1": replace(
                status,
                time=format_time(0),
                reading=HEALTHY_PPM,
                stale=False,
                stale_at=format_time(time.time() + remaining_s),
            )
        }
    )
    assert RegisterMap(status_cache, {"T1": 0}).read_registers(64, 1) == quality.to_bytes(2)


def test_addresses_are_stable_when_transformers_are_added_and_removed(daemon, port, export_points):
    daemon.start(format_server_table(port), ["A", "B", "C"]).submit_items(
        *(daemon.build_sample(HEALTHY_PPM, name) for name in "ABC")
    )
    rows_before = export_points()
    daemon.stop()
    daemon.start(format_server_table(port), ["D", "C", "A"])
    rows_after = export_points()
    assert all(rows_after[key] == row for key, row in rows_before.items() if key[0] != "B")
    assert rows_after["D", "DGA/Quality"]["modbus_address"] == "256"
    assert read_all_points(port, rows_after, "C")["SIML/H2ppm"] == 12
    assert_values_unknown(read_all_points(port, rows_before, "B"))


def test_the_heartbeat_increments_only_while_the_daemon_is_operational(daemon, port):
    daemon.start(format_server_table(port))
    with Master(port) as master:
        wait_until(lambda: master.read_value(0) > 2)
        daemon.site.health_monitor.are_workers_alive = lambda: False
        master.read_value(0)
        last_heartbeat = master.read_value(0)
        time.sleep(0.2)
        assert master.read_value(0) == last_heartbeat
        daemon.site.health_monitor.are_workers_alive = lambda: True
        wait_until(lambda: master.read_value(0) > last_heartbeat)


def test_writes_are_refused(daemon, port):
    daemon.start(format_server_table(port))
    for kind, values in (("4", ["192"]), ("4", ["192", "0"]), ("0", ["1"])):
        assert "Illegal function" in run_mbpoll(port, "-r", "64", "-t", kind, "127.0.0.1", *values).stderr
    with Master(port) as master:
        assert master.read_value(64) == 0


def test_an_invalid_request_gets_its_exception_code(daemon, port):
    daemon.start(format_server_table(port))
    with Master(port) as master:
        assert len(master.send_request(struct.pack(">BHH", 4, 3, 125))) == 252
        assert master.send_request(struct.pack(">BHH", 3, 4, 125)) == b"\x83\x02"
        assert master.send_request(struct.pack(">BHH", 3, 0, 126)) == master.send_request(b"\x03\0") == b"\x83\x03"
        assert master.send_request(struct.pack(">BHH", 3, 0, 1), unit=2) == b"\x83\x0b"
        master.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert master.is_dropped()


@given(
    st.binary(min_size=1, max_size=9) | st.builds(struct.Struct(">BHH").pack, st.just(3), *[st.integers(0, 130)] * 2)
)
def test_any_request_is_answered_with_its_registers_or_an_exception(status_cache, request_bytes):
    registers = RegisterMap(status_cache, {"T1": 0})
    reply = build_response(registers, 1, request_bytes)
    if reply[0] & 0x80:
        assert reply[1:] in (b"\1", b"\2", b"\3")
    else:
        _, address, count = struct.unpack(">BHH", request_bytes)
        assert reply[1] == len(reply) - 2 == 2 * count
        assert address > 0 or reply[2:6] == registers.read_registers(0, 2)[: 2 * count]


def test_connections_are_bounded_and_a_polling_master_is_not_evicted(daemon, port, exit_stack):
    daemon.start(format_server_table(port, "max_connections = 3"))
    active_master = exit_stack.enter_context(Master(port))
    active_master.read_value(0)
    silent_masters = [exit_stack.enter_context(Master(port)) for _ in range(6)]
    assert all(master.is_dropped() for master in silent_masters[:4])
    assert [master.read_value(64) for master in (active_master, *silent_masters[4:])] == [0, 0, 0]


def test_an_idle_connection_is_dropped(daemon, port):
    daemon.start(format_server_table(port, "idle_seconds = 0.1"))
    with Master(port) as master:
        master.sendall(b"\0\1\0")
        assert master.is_dropped()


def test_the_port_is_bound_on_construction_and_released_if_stopped_before_running(tmp_path, status_cache, port):
    (tmp_path / "site.toml").write_text(
        format_server_table(port) + '[[transformers]]\nname = "T1"\nfluid = "mineral"\n'
    )
    config = load_config(tmp_path / "site.toml")
    server = ModbusServer(config, status_cache, {"T1": 0})
    with pytest.raises(UserError, match=f"cannot listen on 127.0.0.1:{port}"):
        ModbusServer(config, status_cache, {"T1": 0})
    server.stop()
    server.run()
    assert not is_port_open(port)
    socket.create_server(("127.0.0.1", port)).close()


def test_a_site_with_no_slot_left_does_not_start(tmp_path, port):
    (tmp_path / "site.toml").write_text(
        format_server_table(port) + '[[transformers]]\nname = "T1"\nfluid = "mineral"\n'
    )
    with StateDirectory(tmp_path / "state") as state_directory:
        with state_directory.open_store()[0] as store:
            store.commit_changes(
                [Changes(metadata={"slots": json.dumps({f"old {slot}": slot for slot in range(MAX_SLOTS)}).encode()})]
            )
        with pytest.raises(UserError, match="hold 1,023 transformers"):
            Site(load_config(tmp_path / "site.toml"), state_directory)
