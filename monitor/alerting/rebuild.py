"""Rebuilds a transformer's detector from its stored monitor samples and marks, while the live one keeps running."""

from collections import deque
from collections.abc import Iterable
from math import inf

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.asset_state import AssetState
from monitor.alerting.clock import MAX_FIRST_GAP_S, UNSET_CLOCK_S, MonitorClock
from monitor.alerting.evaluation_context import EvaluationContext
from monitor.alerting.event_collector import EventCollector
from monitor.alerting.finding import DETECTOR_CAUSES
from monitor.alerting.lifecycle import GAS_ALARM, AlarmRegistry
from monitor.alerting.observation import Observation
from monitor.domain.events import SEVERITY_RANKS, Mark


class DetectorRebuild:
    """Replays history on a scratch state. Only `replace_detector` changes `live_state`, which must have a sample."""

    def __init__(self, live_state: AssetState, limits: AssetLimits) -> None:
        self.cursor_s = -inf  # the time of the last sample that was replayed or skipped
        self.clock_epoch = live_state.registry.clock_epoch  # a later clock step invalidates cursor_s
        self._live_state = live_state
        self._limits = limits
        self._applied_marks: set[Mark] = set()
        # Past offsets are not stored, so the current one converts every mark to the monitor's clock.
        clock = MonitorClock(offset_s=live_state.clock.offset_s)
        self._scratch_state = AssetState(AlarmRegistry(live_state.registry.asset), clock)

    @property
    def end_s(self) -> float:
        """The time of the live state's latest sample. Any stored sample after it is misdated."""
        return self._get_latest_observation().time_s

    def replay_history(self, observations: Iterable[Observation], marks: Iterable[Mark]) -> bool:
        """Replay `observations`, which are in time order, with the `marks` between them. Return whether it is complete.

        It is complete at the live state's latest sample, or if no observation is later than `cursor_s`.
        """
        clock, start_s, end_s = self._live_state.clock, self.cursor_s, self.end_s
        offset_s = self._scratch_state.clock.offset_s
        # As in a live run, a mark applies when it was entered, even if it is back-dated.
        new_marks = (mark for mark in marks if mark not in self._applied_marks)
        pending_marks = deque(sorted(new_marks, key=lambda mark: mark.time_s))
        collector, announced_since_s = EventCollector("", "", ""), self._get_announced_since_s()

        def replay_observation(observation: Observation) -> None:
            # Quiet mode keeps the detector from de-escalating a warning that was never sent.
            collector.is_quiet = observation.time_s < announced_since_s
            while pending_marks and pending_marks[0].time_s + offset_s < observation.time_s:
                self._applied_marks.add(pending_marks[0])
                self._scratch_state.apply_mark(collector, pending_marks.popleft())
            self.cursor_s = time_s = observation.time_s
            if not (time_s < UNSET_CLOCK_S < end_s or clock.is_misdated(time_s)):
                self._evaluate_sample(collector, observation)

        for observation in observations:
            if observation.time_s > end_s:
                break
            if observation.time_s > self.cursor_s:
                replay_observation(observation)
        else:
            if start_s < self.cursor_s < end_s:
                return False
        if self.cursor_s < end_s:  # the latest sample is not among the stored ones
            replay_observation(self._get_latest_observation())
        for mark in pending_marks:
            self._scratch_state.apply_mark(collector, mark)
        scratch_state = self._scratch_state
        context = EvaluationContext(
            collector, scratch_state.registry, self._limits, self._get_latest_observation(), end_s
        )
        scratch_state.gas_state.report_rises(context)  # such a mark ends the rates
        return True

    def replace_detector(self, collector: EventCollector, daemon_time_s: float) -> None:
        """Install the rebuilt detector, and report its findings unless that would lower a standing one."""
        state, registry = self._live_state, self._live_state.registry
        self._scratch_state.gas_state.adopt_findings(state.gas_state, registry, self.end_s)
        state.gas_state, state.needs_rebuild = self._scratch_state.gas_state, False
        for alarm in self._scratch_state.registry.get_visible_alarms():
            # The primary finding is first, so that the alarm is raised or escalated only once.
            for cause, finding in sorted(alarm.findings.items(), key=lambda item: item[1] is not alarm.primary_finding):
                standing_finding = registry.get_finding(cause)
                standing_rank = SEVERITY_RANKS[standing_finding.severity] if standing_finding else 0
                if SEVERITY_RANKS[finding.severity] >= standing_rank:
                    registry.report_finding(collector, daemon_time_s + state.clock.offset_s, cause, finding)

    def _evaluate_sample(self, collector: EventCollector, observation: Observation) -> None:
        state, time_s = self._scratch_state, observation.time_s
        interval_s = inf if state.clock.last_sample_s is None else time_s - state.clock.last_sample_s
        if interval_s >= MAX_FIRST_GAP_S:  # the first sample, or all earlier ones were misdated
            state.gas_state = self._live_state.gas_state.copy_history_before(self.end_s - time_s)
            state.registry.alarms, interval_s = {}, 0.0
        state.clock.last_sample_s = time_s
        context = EvaluationContext(collector, state.registry, self._limits, observation, time_s)
        state.gas_state.evaluate_sample(context, interval_s)

    def _get_announced_since_s(self) -> float:
        """Return the start of the live gas alarm if it was raised and reports gassing, and otherwise inf."""
        alarm = self._live_state.registry.alarms.get(GAS_ALARM)
        if alarm is None or not alarm.is_announced:
            return inf
        is_gassing = any(finding.is_gassing for cause, finding in alarm.findings.items() if cause in DETECTOR_CAUSES)
        return alarm.since_s if is_gassing else inf

    def _get_latest_observation(self) -> Observation:
        if (observation := self._live_state.latest_observation) is None:
            raise ValueError(f"{self._live_state.registry.asset} has no monitor sample to rebuild from")
        return observation
