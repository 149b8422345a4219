"""Handles the requests of the control socket."""

from msgspec.structs import replace

from monitor.daemon.control import AddHistory, LearnHistory, RequestResult, SendTestAlarm, SiteStatus
from monitor.daemon.site import Site
from monitor.domain.events import DAEMON_ASSET, AnyCommand, AuditEntry, Condition
from monitor.errors import UserError
from monitor.normalization.deduplication import ConflictError


def get_site_status(site: Site) -> SiteStatus:
    """Return the current status of `site`. Thread-safe."""
    cache = site.status_cache
    return SiteStatus(cache.site, cache.get_ranked_statuses(), cache.statuses[DAEMON_ASSET], cache.get_health())


def handle_request(site: Site, request: SendTestAlarm | AddHistory | LearnHistory | AnyCommand) -> RequestResult:
    """Apply `request` to `site`, on the commit loop's thread. Raises UserError."""
    if isinstance(request, AddHistory):
        return _add_history(site, request)
    pipeline = site.pipeline
    pipeline.require_asset(request.asset)
    if isinstance(request, LearnHistory):
        return _learn_history(site, request)
    first_event_index = len(pipeline.changes.events)
    if isinstance(request, SendTestAlarm):
        _send_test_alarm(site, request)
    else:
        pipeline.execute_command(replace(request, time_s=site.clock()))
    return RequestResult(pipeline.changes.events[first_event_index:])


def _send_test_alarm(site: Site, request: SendTestAlarm) -> None:
    if any(alarm.test and alarm.active for alarm in site.pipeline.engine.get_status(request.asset).alarms):
        raise UserError(f"a test alarm on {request.asset} is still running; wait until it expires")
    now_s = site.clock()
    message = "TEST: this is a point-to-point test, and needs no action."
    site.pipeline.changes.audit.append(AuditEntry(now_s, request.asset, "test-alarm", request.by, request.note))
    condition = Condition(request.asset, now_s, "test", True, message, request.severity, "gas")
    site.timed_conditions.raise_condition(condition, request.duration_s)


def _learn_history(site: Site, request: LearnHistory) -> RequestResult:
    pipeline = site.pipeline
    site.loop.commit_changes()  # so that the pending events are only those of this request
    if site.rebuilder.is_due(request.asset):
        site.rebuilder.run_slice(request.asset)
        if site.rebuilder.is_due(request.asset):
            return RequestResult(is_pending=True)
    pipeline.changes.audit.append(AuditEntry(site.clock(), request.asset, "imported", request.by, request.note))
    pipeline.record_history(pipeline.engine.announce_alarms(request.asset, site.clock()))
    return RequestResult(list(pipeline.changes.events), is_deferred=pipeline.engine.needs_rebuild(request.asset))


def _add_history(site: Site, request: AddHistory) -> RequestResult:
    pipeline, new_samples, conflict_count = site.pipeline, [], 0
    for asset in {sample.asset for sample in request.samples}:
        pipeline.require_asset(asset)
    for sample in request.samples:
        try:
            if new_sample := pipeline.deduplicator.filter_sample(sample):
                new_samples.append(new_sample)
        except ConflictError:
            conflict_count += 1
    pipeline.record_history(pipeline.engine.process_batch(new_samples, quiet=True))
    return RequestResult(added_count=len(new_samples), conflict_count=conflict_count)
