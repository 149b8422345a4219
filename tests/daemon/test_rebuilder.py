"""The daemon's detector rebuilds, after an upgrade and after an import."""

import socket
import sqlite3
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from monitor.alerting.gas_state import GasState
from monitor.alerting.serialization import deserialize_state
from monitor.config.load import load_config
from monitor.daemon import rebuilder
from monitor.daemon.housekeeping import create_scheduler
from monitor.daemon.site import Site
from monitor.daemon.supervisor import WorkerSupervisor
from monitor.domain.timestamps import DAY_S, format_time
from monitor.storage.reader import StoreReader
from monitor.storage.state_directory import StateDirectory
from tests.alerting.helpers import ARC_MIX, generate_history, make_mark, make_step, to_live_samples, to_time_s
from tests.readings import HEALTHY_PPM, START_S, export_rows
from tests.servers import Daemon, wait_until
from tests.storage.release import create_upgraded_daemon

TRANSFORMERS_TOML = "".join(f'[[transformers]]\nname = "{name}"\nfluid = "mineral"\n' for name in ("T1", "T2"))
SAMPLES = to_live_samples(generate_history(60))
STORED_SAMPLE_COUNT = 300


@contextmanager
def open_site(daemon):
    config = load_config(daemon.config)
    with (
        StateDirectory(config.state_dir) as state_directory,
        closing(Site(config, state_directory, lambda: to_time_s(50))) as site,
    ):
        yield site


def submit_items(site, items):
    site.loop.submit_items(items)
    site.loop.run_iteration(0)


def finish_rebuilds(site):
    while asset := site.rebuilder.find_next_asset():
        site.rebuilder.run_slice(asset)
    site.loop.commit_changes()


def read_saved_states(daemon):
    with StoreReader.open(daemon.state_dir) as store:
        return store.read_engine_states()


def read_flagged_assets(daemon):
    return {
        asset for asset, state in read_saved_states(daemon).items() if deserialize_state(asset, state).needs_rebuild
    }


def import_older_history(daemon, sample_count):
    values, path = ",".join(map(str, HEALTHY_PPM.values())), daemon.directory / "past.csv"
    rows = [f"{format_time(START_S - 3600 * hour)},{values}" for hour in range(1, sample_count + 1)]
    path.write_text("\n".join([",".join(["time", *HEALTHY_PPM]), *rows]))
    result = daemon.run_command("import", path, "--asset", "T1")
    assert result.returncode == 0, result.stderr
    return result


@pytest.fixture
def flagged_daemon(tmp_path, monkeypatch):
    """An unstarted daemon whose T1 needs a rebuild of six slices."""
    monkeypatch.setattr(rebuilder, "SAMPLES_PER_SLICE", STORED_SAMPLE_COUNT // 6)
    daemon = Daemon(tmp_path / "site", "[storage]\nkeep_samples_days = 30\n" + TRANSFORMERS_TOML)
    with open_site(daemon) as site:
        submit_items(site, [*SAMPLES[:60], make_mark(9.9, "calibrated", 8), *SAMPLES[60 : STORED_SAMPLE_COUNT - 1]])
        site.pipeline.engine.request_rebuild("T1")
        submit_items(site, [SAMPLES[STORED_SAMPLE_COUNT - 1]])
    return daemon


def test_store_returns_the_samples_and_marks_that_the_engine_processed(flagged_daemon):
    with StoreReader.open(flagged_daemon.state_dir) as store:
        assert (store.read_marks("T1"), store.read_marks("T2")) == ([make_mark(9.9, "calibrated", 8)], [])
        samples = store.read_monitor_samples("T1", SAMPLES[4].time_s, 3)
    assert [(sample.time_s, sample.values[:7]) for sample in samples] == [
        (sample.time_s, sample.values[:7]) for sample in SAMPLES[5:8]
    ]


def test_mark_of_the_first_release_is_recovered_from_the_audit_trail(tmp_path):
    with StoreReader.open(create_upgraded_daemon(tmp_path, "").state_dir) as store:
        [mark] = store.read_marks("T2")
        [entry] = [entry for entry in store.read_audit_entries("T2") if entry.action == "calibrated"]
    assert (mark.maintenance, mark.time_s) == ("calibrated", entry.time_s)
    assert f"at {format_time(mark.performed_at_s)}" == entry.detail


def test_live_samples_during_a_rebuild_are_each_learned_once(flagged_daemon, tmp_path):
    with open_site(flagged_daemon) as site:
        sample_count = STORED_SAMPLE_COUNT
        while asset := site.rebuilder.find_next_asset():
            site.pipeline.process_items(SAMPLES[sample_count : sample_count + 2])  # not yet committed
            sample_count += 2
            site.rebuilder.run_slice(asset)
        site.loop.commit_changes()
    assert sample_count > STORED_SAMPLE_COUNT + 10
    control_daemon = Daemon(tmp_path / "control", TRANSFORMERS_TOML)
    with open_site(control_daemon) as site:
        submit_items(site, [*SAMPLES[:60], make_mark(9.9, "calibrated", 8), *SAMPLES[60:sample_count]])
    assert read_saved_states(flagged_daemon)["T1"] == read_saved_states(control_daemon)["T1"]


@pytest.mark.parametrize("asset", ["T1", "T2"])
def test_arc_is_called_during_a_rebuild(flagged_daemon, asset):
    samples = to_live_samples(generate_history(51, make_step(ARC_MIX, 500, 50)))
    with open_site(flagged_daemon) as site:
        site.rebuilder.run_slice("T1")
        submit_items(site, [replace(sample, asset=asset) for sample in samples])
        assert site.rebuilder.is_due("T1")
        assert site.status_cache.statuses[asset].severity == "critical"
        events = list(site.store.read_events())
        finish_rebuilds(site)
        assert list(site.store.read_events()) == events


@pytest.mark.parametrize("slice_count", [3, 6])
def test_rebuild_that_was_not_committed_is_repeated(flagged_daemon, slice_count):
    with open_site(flagged_daemon) as site:
        for _ in range(slice_count):
            site.rebuilder.run_slice("T1")
        assert site.rebuilder.is_due("T1") == (slice_count < 6)
    assert read_flagged_assets(flagged_daemon) == {"T1"}
    with open_site(flagged_daemon) as site:
        finish_rebuilds(site)
    assert read_flagged_assets(flagged_daemon) == set()


def test_rebuild_waits_while_the_database_is_not_writable(flagged_daemon, monkeypatch):
    def fail_commit(_):
        raise sqlite3.OperationalError("database or disk is full")

    with open_site(flagged_daemon) as site:
        monkeypatch.setattr(site.store, "commit_changes", fail_commit)
        site.pipeline.process_items([SAMPLES[STORED_SAMPLE_COUNT]])
        site.rebuilder.run_slice("T1")
        assert site.pipeline.engine.get_rebuild_cursor_s("T1") == -float("inf")
        assert site.rebuilder.find_next_asset() is None


def test_failed_rebuild_keeps_the_detector_and_raises_an_alarm(flagged_daemon, monkeypatch):
    expected_state = read_saved_states(flagged_daemon)["T1"]
    monkeypatch.setattr(GasState, "adopt_findings", lambda *_: 1 / 0)
    with open_site(flagged_daemon) as site:
        finish_rebuilds(site)
        site.loop.commit_changes()
        assert site.pipeline.engine.serialize_state("T1") == expected_state
        assert "refused-engine" in site.pipeline.engine.get_active_causes("_daemon")
        assert ["ZeroDivisionError" in reject.reason for reject in site.store.read_rejects("T1")] == [True]
    assert read_flagged_assets(flagged_daemon) == {"T1"}


def test_samples_are_not_pruned_before_the_rebuild(flagged_daemon):
    def run_daily_job(site):
        site.state_directory.backup_path.unlink(missing_ok=True)  # the job then runs at once
        (scheduler := create_scheduler(site)).start()
        wait_until(lambda: site.loop.run_iteration(0) or site.state_directory.backup_path.exists())
        scheduler.shutdown()
        return len(site.store.read_monitor_samples("T1", 0.0, len(SAMPLES)))

    with open_site(flagged_daemon) as site:
        assert run_daily_job(site) == STORED_SAMPLE_COUNT
        finish_rebuilds(site)
        assert run_daily_job(site) < STORED_SAMPLE_COUNT


def test_watchdog_is_notified_during_a_rebuild(flagged_daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path is limited to about 100 bytes
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd, open_site(flagged_daemon) as site:
        systemd.bind("notify")
        supervisor = WorkerSupervisor(site)
        supervisor.run_iteration()
        is_in_progress = site.rebuilder.is_due("T1") and site.pipeline.engine.get_rebuild_cursor_s("T1") > 0
        wait_until(lambda: site.loop.run_iteration(0) or site.state_directory.backup_path.exists())
        supervisor.stop()
        supervisor.close()
        assert is_in_progress
        assert systemd.recv(100, socket.MSG_DONTWAIT) == b"WATCHDOG=1"


def test_upgraded_daemon_rebuilds_each_detector_and_keeps_its_alarm(tmp_path, broker):
    daemon = create_upgraded_daemon(tmp_path, broker.toml)
    assert read_flagged_assets(daemon) >= {"T1", "T2"}
    stored_event_count = len(export_rows(daemon, "alarms"))
    with daemon:
        wait_until(lambda: not read_flagged_assets(daemon))
        [alarm] = [alarm for alarm in daemon.get_status().transformers[0].alarms if alarm.kind == "gas"]
    assert (alarm.severity, alarm.active, alarm.acknowledged) == ("critical", True, False)
    new_events = export_rows(daemon, "alarms")[stored_event_count:]
    assert not {"raised", "escalated", "cleared"} & {row["event"] for row in new_events if row["alarm"] == "gas"}


def test_report_and_import_work_on_format_1_without_a_daemon(tmp_path):
    daemon = create_upgraded_daemon(tmp_path, "")
    saved_states = read_saved_states(daemon)
    daemon.get_output("report", "T1", "--output", tmp_path / "report.html")
    assert "critical" in (tmp_path / "report.html").read_text()
    assert read_saved_states(daemon) == saved_states

    sample_count = 3 * rebuilder.SAMPLES_PER_SLICE
    result = import_older_history(daemon, sample_count)
    assert f"{sample_count} monitor samples added" in result.stdout
    assert "not yet learned" not in result.stderr
    assert "T1" not in read_flagged_assets(daemon)
    assert [row["action"] for row in export_rows(daemon, "audit") if row["asset"] == "T1"] == ["imported"]
    [alarm] = deserialize_state("T1", read_saved_states(daemon)["T1"]).registry.get_visible_alarms("gas")
    assert alarm.primary_finding.severity == "critical"


def test_import_warns_that_a_wrong_clock_defers_the_rebuild(tmp_path):
    daemon = Daemon(tmp_path, TRANSFORMERS_TOML)
    with open_site(daemon) as site:
        submit_items(site, to_live_samples(generate_history(1), clock_error_s=3 * DAY_S))
    assert "not yet learned" in import_older_history(daemon, 10).stderr
    assert read_flagged_assets(daemon) == {"T1"}
