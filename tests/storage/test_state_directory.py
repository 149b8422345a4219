"""The stored state survives corruption, a full disk and upgrades."""

import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import ALL_GOOD, Sample
from monitor.domain.timestamps import DAY_S
from monitor.errors import UserError
from monitor.storage import schema
from monitor.storage.reader import StoreReader
from monitor.storage.records import INPUT_STAGE, Changes, Reject
from monitor.storage.state_directory import StateDirectory
from monitor.storage.writer import MAX_INPUT_REJECTS, Store
from tests.readings import (
    ARCING_PPM,
    HEALTHY_PPM,
    build_hourly_payloads,
    count_points,
    export_rows,
    get_daemon_alarms,
    get_sample_count,
)
from tests.servers import Daemon, format_mqtt_transformer, wait_until


def test_a_second_daemon_on_the_same_state_is_refused(broker, start_daemon):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    second = daemon.run_command("run")
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    assert daemon.get_status().health.is_operational


def overwrite_pages(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 20_000)


@pytest.mark.parametrize(
    "corrupt_file",
    [overwrite_pages, lambda path: path.write_bytes(b"garbage" * 999), lambda path: path.write_bytes(b"")],
)
def test_a_corrupt_database_is_quarantined_and_restored_from_the_backup_with_an_alarm(
    corrupt_file, broker, scada_client, start_daemon
):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, range(3)))
    wait_until(lambda: get_sample_count(daemon) == 3)
    daemon.stop()
    with StateDirectory(daemon.state_dir) as state_directory:
        state_directory.create_backup()
    corrupt_file(state_directory.database_path)
    corrupt_content = state_directory.database_path.read_bytes()

    daemon.start()
    alert = wait_until(lambda: scada_client.get_json_payloads("dga/north/_daemon/alert"))[0]
    assert (alert["severity"], "from the backup" in alert["message"]) == ("critical", True)
    assert [file.read_bytes() for file in daemon.state_dir.glob("damaged-*/state.db")] == [corrupt_content]
    assert (get_sample_count(daemon), daemon.get_status().transformers[0].severity) == (3, "critical")


def test_a_corrupt_backup_is_quarantined_too_and_an_empty_database_is_created(tmp_path):
    with StateDirectory(tmp_path) as state_directory:
        state_directory.database_path.write_bytes(b"a" * 9999)
        state_directory.backup_path.write_bytes(b"b" * 9999)
        store, message = state_directory.open_store()
        store.close()
    assert "no history" in message
    assert {file.read_bytes()[:1] for file in tmp_path.glob("damaged-*/*.db")} == {b"a", b"b"}


def test_a_corrupt_database_never_replaces_an_intact_backup(tmp_path):
    with StateDirectory(tmp_path) as state_directory:
        state_directory.open_store()[0].close()
        state_directory.create_backup()
        intact_content = state_directory.backup_path.read_bytes()
        overwrite_pages(state_directory.database_path)
        with pytest.raises(sqlite3.DatabaseError):
            state_directory.create_backup()
        assert state_directory.backup_path.read_bytes() == intact_content


def test_low_disk_space_raises_an_alarm(broker, scada_client, start_daemon):
    start_daemon(broker.toml + "[storage]\nmin_free_mb = 1e12\n" + format_mqtt_transformer("T1"))
    assert wait_until(lambda: scada_client.get_json_payloads("dga/north/_daemon/alert"))[0]["alarm"] == "disk"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_raises_an_alarm_still_reports_an_arc_and_loses_no_sample(
    killed, broker, scada_client, start_daemon
):
    daemon = start_daemon(broker.toml + format_mqtt_transformer("T1"))
    scada_client.wait_until_online()
    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(HEALTHY_PPM, range(5)))
    wait_until(lambda: get_sample_count(daemon) == 5)
    max_file_bytes = (daemon.state_dir / "state.db-wal").stat().st_size
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY))

    scada_client.publish_payloads("sensors/T1", *build_hourly_payloads(ARCING_PPM, range(5, 10)))
    wait_until(lambda: scada_client.get_json_payloads("dga/north/T1/state")[-1]["severity"] == "critical")
    wait_until(
        lambda: (
            "storage"
            in [alarm["alarm"] for alarm in scada_client.get_json_payloads("dga/north/_daemon/state")[-1]["alarms"]]
        )
    )
    assert (get_sample_count(daemon), daemon.get_status().health.is_operational) == (5, False)

    if killed:
        daemon.kill()
        daemon.start()
    else:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(
        lambda: "critical" in [event["severity"] for event in scada_client.get_json_payloads("dga/north/T1/alert")]
    )
    wait_until(lambda: len(export_rows(daemon, "samples")) == 10 and not get_daemon_alarms(daemon))
    with StoreReader.open(daemon.state_dir) as store:
        assert store.connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_database_of_a_later_release_is_rejected_unmodified(tmp_path):
    with closing(sqlite3.connect(tmp_path / "state.db")) as connection:
        connection.execute(f"PRAGMA user_version = {schema.VERSION + 1}")
    with StateDirectory(tmp_path) as state_directory, pytest.raises(UserError, match="later release"):
        state_directory.open_store()
    assert not list(tmp_path.glob("damaged-*"))


def test_a_migration_is_atomic_and_applied_once(tmp_path, monkeypatch):
    with Store(tmp_path / "state.db") as store:
        store.commit_changes([Changes(metadata={"kept": b"yes"})])
    released_migrations = schema.MIGRATIONS
    monkeypatch.setattr(schema, "VERSION", len(released_migrations) + 1)
    monkeypatch.setattr(schema, "MIGRATIONS", (*released_migrations, "DROP TABLE notes; nonsense;"))
    with pytest.raises(sqlite3.OperationalError):
        Store(tmp_path / "state.db")
    monkeypatch.setattr(schema, "MIGRATIONS", (*released_migrations, "CREATE TABLE later (x);"))
    for _ in range(2):
        with Store(tmp_path / "state.db") as store:
            assert (store.read_metadata("kept"), schema.read_version(store.connection)) == (
                b"yes",
                len(released_migrations) + 1,
            )


def test_input_rejects_are_limited_and_output_rejects_are_not(tmp_path):
    count = MAX_INPUT_REJECTS + 5
    rejects = [Reject(index, stage, "", "why", b"x") for index in range(count) for stage in (INPUT_STAGE, "influxdb")]
    with Store(tmp_path / "state.db") as store:
        store.commit_changes([Changes(rejects=rejects)])
        assert [reject.time_s for reject in store.read_rejects() if reject.stage == INPUT_STAGE] == list(
            range(5, count)
        )
        assert sum(reject.stage == "influxdb" for reject in store.read_rejects()) == count


def test_a_database_of_format_1_opens_with_all_its_records(tmp_path, broker, scada_client, influx, database):
    transformers = format_mqtt_transformer("T2") + format_mqtt_transformer("T1")
    daemon = Daemon(tmp_path, broker.toml + influx.format_toml(database) + transformers)
    daemon.state_dir.mkdir()
    with closing(sqlite3.connect(daemon.state_dir / "state.db")) as connection:
        connection.executescript(Path(__file__).with_name("state-1.sql").read_text())
    with daemon:
        [gas_alarm] = [alarm for alarm in daemon.get_status().transformers[0].alarms if alarm.kind == "gas"]
        assert (gas_alarm.severity, gas_alarm.acknowledged) == ("critical", True)
        assert [row["c2h2"] for row in export_rows(daemon, "samples")] == ["0.0"] * 3 + ["541.0"] * 2
        assert [row["event"] for row in export_rows(daemon, "alarms")][:3] == ["raised", "escalated", "acknowledged"]
        assert "operator" in [row["by"] for row in export_rows(daemon, "audit")]
        assert [row["payload"] for row in export_rows(daemon, "rejects")] == ["rubbish"]
        wait_until(lambda: count_points(influx, database) == 5)  # its outbox
    with StoreReader.open(daemon.state_dir) as store:
        assert store.assign_slots([]) == {"T1": 0, "T2": 1}


@pytest.mark.parametrize("retention_days", [1, 30])
@pytest.mark.parametrize("step_days", [0, 20, 4000])
def test_pruning_keeps_the_retention_period_across_a_clock_step(tmp_path, retention_days, step_days):
    days = [*range(100), 100 + step_days]
    samples = [Sample("T1", 1e9 + day * DAY_S, (1.0,) * len(QUANTITIES)) for day in days]
    with Store(tmp_path / "state.db") as store:
        store.commit_changes([Changes(samples, [ALL_GOOD] * len(samples))])
        assert store.prune_samples("T1", samples[-1].time_s, retention_days * DAY_S) == 100 - retention_days - bool(
            step_days
        )
