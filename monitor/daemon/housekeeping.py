"""The daily maintenance job: pruning and the backup."""

import functools
import sqlite3
import time
from datetime import UTC

import structlog
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.daemon.site import Site
from monitor.domain.timestamps import DAY_S
from monitor.storage.state_directory import is_corruption

PRUNE_STEP_TIMEOUT_S = 60.0

log = structlog.get_logger()


def create_scheduler(site: Site) -> BackgroundScheduler:
    """Return an unstarted scheduler that runs the job daily, and at once if the backup is over a day old."""
    # A late job runs exactly once, so that a clock step neither skips nor repeats it.
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"coalesce": True, "misfire_grace_time": None})
    scheduler.add_job(_run_daily_job, "cron", [site], hour=site.config.storage.backup_hour_utc)
    backup_path = site.state_directory.backup_path
    if not backup_path.exists() or abs(time.time() - backup_path.stat().st_mtime) > DAY_S:
        scheduler.add_job(_run_daily_job, args=[site])
    return scheduler


def _run_daily_job(site: Site) -> None:
    try:
        _prune_samples(site)
        site.state_directory.create_backup()
    except (sqlite3.DatabaseError, OSError) as error:
        log.error("backup failed", cause=str(error))
        site.health_monitor.backup_error = str(error)
        if isinstance(error, sqlite3.DatabaseError) and is_corruption(error):
            site.loop.submit_error(error)
    else:
        site.health_monitor.backup_error = None


def _prune_samples(site: Site) -> None:
    if (retention_days := site.config.storage.keep_samples_days) is None:
        return
    for asset in site.pipeline.assets:
        prune_step = functools.partial(_run_prune_step, site, asset, retention_days * DAY_S)
        # Only the commit loop writes. Small steps let it commit readings in between.
        while site.loop.submit_call(prune_step).result(PRUNE_STEP_TIMEOUT_S):
            pass


def _run_prune_step(site: Site, asset: str, retention_s: float) -> int:
    """Return the number of deleted samples. A due rebuild still needs them, so that asset waits for the next job."""
    return 0 if site.rebuilder.is_due(asset) else site.store.prune_samples(asset, site.clock(), retention_s)
