"""The engine: turns samples, ticks, conditions and commands into diagnoses and alarm events.

It has no clock and does no I/O. The same inputs give the same events however they are split into batches, and across
a save and restore at any point.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import inf
from operator import attrgetter

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.alerting import serialization
from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.asset_state import TIME_TOLERANCE_S, AssetState
from monitor.alerting.batch_result import BatchResult, DiagnosisGroups
from monitor.alerting.event_collector import EventCollector
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.observation import Observation
from monitor.alerting.rebuild import DetectorRebuild
from monitor.alerting.status import build_status
from monitor.domain.arrays import Floats, convert_rows_to_bytes
from monitor.domain.events import (
    DAEMON_ASSET,
    MAX_SHELVING_HOURS,
    AnyCommand,
    AssetStatus,
    Condition,
    DiagnosisSummary,
    Input,
    Mark,
    Shelve,
    Tick,
    Unshelve,
)
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Quality, Sample
from monitor.domain.timestamps import DAY_S, HOUR_S
from monitor.domain.transformer import Transformer
from monitor.errors import UserError
from monitor.inference.diagnosis.verdict import diagnose_samples
from monitor.inference.models.model import Model
from monitor.normalization.quality import assess_quality, mask_unusable_values

MAX_TICK_INTERVAL_S = 90 * DAY_S  # a longer interval between two ticks is a step of the daemon's clock
_MAX_UNSUMMARIZED_BATCH_COUNT = 12  # bounds the memory of the diagnoses whose summaries are deferred


class Engine:
    """Runs normalization, inference and alerting for the `transformers` of one site.

    `saved_states` maps asset names to earlier results of `serialize_state`. Each event carries the id of `model` and
    the identifier `configuration`. `site` makes the event ids unique across sites.
    """

    def __init__(
        self,
        transformers: Sequence[Transformer],
        model: Model,
        configuration: str = "",
        saved_states: Mapping[str, bytes] = frozendict(),
        site: str = "",
    ) -> None:
        self._model, self._event_identifiers = model, (site, model.id, configuration)
        all_transformers = (*transformers, Transformer(DAEMON_ASSET, monitored=False))
        self._transformers = {transformer.name: transformer for transformer in all_transformers}
        self._limits = _build_limits(self._transformers, model)
        self._states = {
            asset: serialization.deserialize_state(asset, saved_states[asset])
            if asset in saved_states
            else AssetState(AlarmRegistry(asset))
            for asset in self._transformers
        }
        self._summaries: dict[str, DiagnosisSummary] = {}
        # Each batch's diagnoses, with the row index of each asset's latest sample.
        self._unsummarized_batches: list[tuple[DiagnosisGroups, dict[str, int]]] = []
        self._suspended_assets = set(self._states)  # their timers resume with the next input that has a daemon time
        self._last_tick_s: float | None = None
        self._deadlines_s: dict[str, float] = {}  # of each asset's next timer
        self._next_deadline_s = inf
        self._dirty_assets: set[str] = set()  # their entries in _deadlines_s are out of date
        self._rebuilds: dict[str, DetectorRebuild] = {}  # in progress; not saved, so a restart repeats them
        self._rebuild_candidates = {asset: None for asset, state in self._states.items() if state.needs_rebuild}
        self._importing_assets: set[str] = set()  # from their first quiet batch until announce_alarms
        self._diagnose_restored_samples()

    def process_batch(self, inputs: Sequence[Input], *, quiet: bool = False) -> BatchResult:
        """Process `inputs` in order. With `quiet`, import them as history: `announce_alarms` raises alarms later.

        An imported monitor sample that is not newer than the latest one only requests a rebuild.
        """
        result, observations = self._diagnose_batch([sample for sample in inputs if type(sample) is Sample])
        collector = EventCollector(*self._event_identifiers, quiet, result.events, result.audit)
        states, limits, suspended_assets = self._states, self._limits, self._suspended_assets
        changed_assets, indexed_observations = result.changed_assets, enumerate(observations)
        latest_row_indices: dict[str, int] = {}
        for engine_input in inputs:
            if isinstance(engine_input, Tick):
                self._process_tick(collector, engine_input.time_s, changed_assets)
                continue
            asset = engine_input.asset
            state = states[asset]
            changed_assets.add(asset)
            self._dirty_assets.add(asset)
            if not isinstance(engine_input, Sample):
                self._resume_timers(asset, engine_input.time_s)
                if isinstance(engine_input, Condition):
                    state.apply_condition(collector, engine_input)
                else:
                    state.execute_command(collector, limits[asset], engine_input)
                continue
            row_index, observation = next(indexed_observations)
            if engine_input.received_s is not None and asset in suspended_assets:
                self._resume_timers(asset, engine_input.received_s)
            if engine_input.source == "lab":
                state.process_laboratory_sample(collector, limits[asset], observation)
            elif state.process_monitor_sample(collector, limits[asset], observation, engine_input.has_source_time):
                latest_row_indices[asset] = row_index
                result.rate_inputs_by_row[row_index] = state.gas_state.get_rate_inputs()
        if latest_row_indices:
            self._unsummarized_batches.append((result.diagnosis_groups, latest_row_indices))
            if len(self._unsummarized_batches) > _MAX_UNSUMMARIZED_BATCH_COUNT:
                self._update_summaries()
        if quiet:  # the end of an imported history must not start the silence timer
            suspended_assets.update(latest_row_indices)
            for asset in {sample.asset for sample in result.samples}:
                self._importing_assets.add(asset)
                if states[asset].needs_rebuild:
                    self.request_rebuild(asset)
        result.discarded_count = collector.discarded_count
        return result

    def announce_alarms(self, asset: str, time_s: float) -> BatchResult:
        """Raise the alarms of `asset` that are still active after a quiet import. `time_s` is the daemon's clock."""
        result, _ = self._diagnose_batch([])
        collector = EventCollector(*self._event_identifiers, events=result.events, audit=result.audit)
        state = self._states[asset]
        self._importing_assets.discard(asset)
        self._suspended_assets.add(asset)
        self._resume_timers(asset, time_s)
        state.finish_import(collector, self._limits[asset], time_s)
        result.changed_assets.add(asset)
        return result

    def request_rebuild(self, asset: str) -> None:
        """Flag the detector of `asset` for a rebuild, and restart one in progress. The caller must save the state."""
        state = self._states[asset]
        if state.latest_observation is not None:
            state.needs_rebuild = True
            self._rebuild_candidates[asset] = None
            self._rebuilds.pop(asset, None)

    def needs_rebuild(self, asset: str) -> bool:
        """Return whether the detector of `asset` is flagged for a rebuild, even if that cannot run now."""
        return self._states[asset].needs_rebuild

    def is_rebuild_due(self, asset: str) -> bool:
        """Return whether `asset` needs a rebuild that can run now. It waits while the monitor's clock is wrong."""
        return self._states[asset].is_rebuild_due()

    def find_due_rebuilds(self) -> Iterator[str]:
        """Yield the assets whose rebuild is due, except those being imported, whose stored history is incomplete."""
        for asset in self._rebuild_candidates:
            if asset not in self._importing_assets and self.is_rebuild_due(asset):
                yield asset

    def get_rebuild_cursor_s(self, asset: str) -> float:
        """Return the time after which the due rebuild of `asset` needs its next stored samples; -inf at first."""
        return self._get_or_start_rebuild(asset).cursor_s

    def advance_rebuild(
        self, asset: str, samples: Iterable[Sample], marks: Iterable[Mark], time_s: float
    ) -> BatchResult:
        """Replay one chunk of the due rebuild of `asset`. Live inputs may be processed between the calls.

        `samples` are the next stored monitor samples after `get_rebuild_cursor_s`, in time order; none means that no
        more are stored. `marks` are all marks of `asset`, and `time_s` is the daemon's clock. The chunk that reaches
        the latest live sample completes the rebuild: only then does the state change, and the result have events.
        """
        rebuild = self._get_or_start_rebuild(asset)
        _, observations = self._diagnose_batch(list(samples))
        result, _ = self._diagnose_batch([])
        if rebuild.replay_history(observations, marks):
            is_quiet = asset in self._importing_assets
            rebuild.replace_detector(EventCollector(*self._event_identifiers, is_quiet, result.events), time_s)
            del self._rebuilds[asset], self._rebuild_candidates[asset]
            self._dirty_assets.add(asset)
            result.changed_assets.add(asset)
        return result

    def get_status(self, asset: str) -> AssetStatus:
        """Return the current reading, diagnosis and alarms of `asset`."""
        if self._unsummarized_batches:
            self._update_summaries()
        bank = self._transformers[asset].bank
        return build_status(self._states[asset], self._limits[asset], bank, self._summaries.get(asset))

    def get_active_causes(self, asset: str) -> list[str]:
        """Return the causes of the active alarms of `asset`, including the names of active Conditions."""
        return [*alarm.findings for alarm in self._states[asset].registry.alarms.values()]

    def serialize_state(self, asset: str) -> bytes:
        """Return the state of `asset`, for the `saved_states` of a later Engine."""
        return serialization.serialize_state(self._states[asset])

    def validate_command(self, command: AnyCommand) -> None:
        """Raise UserError if `command` is invalid or does not apply to the current alarms."""
        asset = command.asset
        if asset not in self._states or (asset == DAEMON_ASSET and isinstance(command, Mark)):
            raise UserError(f"there is no transformer named {asset!r}; `dga-monitor status` lists them")
        if isinstance(command, Mark):
            if command.performed_at_s > command.time_s + TIME_TOLERANCE_S:
                lead_hours = (command.performed_at_s - command.time_s) / HOUR_S
                raise UserError(
                    f"the maintenance time is {lead_hours:,.1f} hours in the future; mark the work after it is done"
                )
            return
        if isinstance(command, Shelve) and not 0 < command.duration_s <= MAX_SHELVING_HOURS * HOUR_S:
            raise UserError(
                f"the shelving duration must be more than 0 and at most {MAX_SHELVING_HOURS} hours, "
                f"got {command.duration_s / HOUR_S:g}"
            )
        registry = self._states[asset].registry
        if isinstance(command, Unshelve):
            alarm_description, alarms = "shelved alarm", registry.get_shelved_alarms()
        else:
            alarm_description, alarms = "alarm", registry.get_visible_alarms()
        alarm_names = [alarm.name for alarm in alarms]
        if not alarm_names:
            raise UserError(f"{asset} has no {alarm_description}")
        if command.alarm not in (None, *alarm_names):
            raise UserError(
                f"{asset} has no {alarm_description} named {command.alarm!r}; it has: {', '.join(alarm_names)}"
            )

    def _get_or_start_rebuild(self, asset: str) -> DetectorRebuild:
        state, rebuild = self._states[asset], self._rebuilds.get(asset)
        if not state.is_rebuild_due():
            raise ValueError(f"no rebuild of {asset} is due")
        if rebuild is None or rebuild.clock_epoch != state.registry.clock_epoch:
            rebuild = self._rebuilds[asset] = DetectorRebuild(state, self._limits[asset])
        return rebuild

    def _diagnose_batch(self, samples: list[Sample]) -> tuple[BatchResult, Iterator[Observation]]:
        """Run the vectorized stages on `samples`. Return their results as arrays, and as one Observation each."""
        sample_count = len(samples)
        shape = sample_count, len(QUANTITIES)
        values = np.fromiter(chain.from_iterable([sample.values for sample in samples]), np.float64).reshape(shape)
        quality = np.frombuffer(b"".join([sample.quality for sample in samples]), np.uint8).reshape(shape)
        ppm = values
        if samples:
            quality = assess_quality(values, quality)
            ppm = mask_unusable_values(values, quality)
        result = BatchResult(
            samples,
            quality,
            ppm,
            fault=np.empty(sample_count, np.int8),
            probabilities=np.empty((sample_count, len(FAULTS))),
            triangle_xy=np.empty((sample_count, 2)),
            pentagon_xy=np.empty((sample_count, 2)),
        )
        row_indices_by_limits = defaultdict(list)
        for row_index, sample in enumerate(samples):
            row_indices_by_limits[self._limits[sample.asset]].append(row_index)
        levels, family_indices = np.empty((2, sample_count), np.int64), np.empty(sample_count, np.int8)
        for limits, index_list in row_indices_by_limits.items():
            row_indices = np.array(index_list)
            group_ppm = ppm[row_indices]
            diagnoses = diagnose_samples(group_ppm, limits.transformer, self._model)
            levels[:, row_indices] = limits.classify_levels(group_ppm, diagnoses.fault)
            result.diagnosis_groups[limits] = diagnoses, row_indices
            result.fault[row_indices], family_indices[row_indices] = diagnoses.fault, diagnoses.family
            result.probabilities[row_indices] = diagnoses.probabilities
            result.triangle_xy[row_indices] = diagnoses.triangle_xy
            result.pentagon_xy[row_indices] = diagnoses.pentagon_xy
        return result, _build_observations(result, values, levels, family_indices) if samples else iter(())

    def _diagnose_restored_samples(self) -> None:
        """Diagnose each asset's restored latest sample again, as the model or the configuration may have changed."""
        samples = [
            Sample(asset, observation.time_s, tuple(observation.ppm), observation.quality)
            for asset, state in self._states.items()
            if (observation := state.latest_observation) is not None
        ]
        result, _ = self._diagnose_batch(samples)
        row_indices = {sample.asset: row_index for row_index, sample in enumerate(samples)}
        self._unsummarized_batches.append((result.diagnosis_groups, row_indices))

    def _update_summaries(self) -> None:
        """Summarize each asset's latest diagnosis. This is deferred because it is too slow to do for every batch."""
        latest_diagnoses = {
            asset: (groups, row_index)
            for groups, row_indices in self._unsummarized_batches
            for asset, row_index in row_indices.items()
        }
        for asset, (groups, row_index) in latest_diagnoses.items():
            diagnoses, group_row_indices = groups[self._limits[asset]]
            index_in_group = row_index if len(groups) == 1 else int(group_row_indices.searchsorted(row_index))
            self._summaries[asset] = diagnoses.summary(index_in_group)
        self._unsummarized_batches = []

    def _resume_timers(self, asset: str, daemon_time_s: float) -> bool:
        """Resume the timers of `asset` if they are suspended, and return whether its state changed."""
        if asset not in self._suspended_assets:
            return False
        self._suspended_assets.remove(asset)
        self._dirty_assets.add(asset)
        return self._states[asset].resume_timers(self._limits[asset], daemon_time_s)

    def _process_tick(self, collector: EventCollector, time_s: float, changed_assets: set[str]) -> None:
        """Fire the timers that expire before the daemon time `time_s`, and add their assets to `changed_assets`."""
        interval_s = 0.0 if self._last_tick_s is None else time_s - self._last_tick_s
        self._last_tick_s = time_s
        if not -TIME_TOLERANCE_S < interval_s < MAX_TICK_INTERVAL_S:
            for state in self._states.values():
                state.handle_daemon_clock_step(time_s, interval_s)
            changed_assets.update(self._states)
            self._dirty_assets.update(self._states)
        changed_assets.update([asset for asset in list(self._suspended_assets) if self._resume_timers(asset, time_s)])
        if self._dirty_assets:
            self._deadlines_s.update({asset: self._states[asset].get_next_deadline_s() for asset in self._dirty_assets})
            self._next_deadline_s = min(self._deadlines_s.values())
            self._dirty_assets.clear()
        if self._next_deadline_s < time_s:
            for asset in sorted(asset for asset, deadline_s in self._deadlines_s.items() if deadline_s < time_s):
                self._states[asset].advance_time(collector, time_s)
                changed_assets.add(asset)
                self._dirty_assets.add(asset)


def _build_limits(transformers: Mapping[str, Transformer], model: Model) -> dict[str, AssetLimits]:
    """Return the limits by asset. Identically configured transformers share one object, and are diagnosed together."""
    limits_by_configuration: dict[Transformer, AssetLimits] = {}
    limits_by_asset = {}
    for asset, transformer in transformers.items():
        configuration = replace(transformer, name="", bank=None)
        if configuration not in limits_by_configuration:
            limits_by_configuration[configuration] = AssetLimits(configuration, model)
        limits_by_asset[asset] = limits_by_configuration[configuration]
    return limits_by_asset


def _build_observations(
    result: BatchResult, raw_values: Floats, levels: NDArray[np.int64], family_indices: NDArray[np.int8]
) -> Iterator[Observation]:
    """Convert the arrays of `result` and the two rows of `levels` to one Observation per sample."""
    # A value below the detection limit is given as that limit; 0 would cause a step at each crossing.
    ppm = np.where(result.quality == Quality.BELOW_DETECTION, raw_values, result.ppm)
    confidences = result.probabilities[np.arange(len(ppm)), result.fault]
    return map(
        Observation,
        map(attrgetter("time_s"), result.samples),
        map(attrgetter("received_s"), result.samples),
        ppm.tolist(),
        convert_rows_to_bytes(result.quality),
        *levels.tolist(),
        result.fault.tolist(),
        confidences.tolist(),
        family_indices.tolist(),
        strict=True,
    )
