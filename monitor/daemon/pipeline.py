"""Turns submitted items into the changes to commit: deduplication, the engine, and each output's encoding."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import structlog

from monitor.acquisition.source import SourceItem
from monitor.alerting.batch_result import BatchResult
from monitor.config.site import Config
from monitor.domain.arrays import convert_rows_to_bytes
from monitor.domain.events import DAEMON_ASSET, AnyCommand, AssetStatus, AuditEntry, Command, Input, Tick
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import PartialSample, Sample
from monitor.engine import Engine
from monitor.errors import UserError
from monitor.normalization.assembly import SampleAssembler
from monitor.normalization.deduplication import ConflictError, SampleDeduplicator
from monitor.outputs.output import Output
from monitor.storage.reader import StoreReader
from monitor.storage.records import (
    ENGINE_STAGE,
    INPUT_STAGE,
    SAMPLE_COUNT_KEY,
    Changes,
    DeliveryReceipt,
    Reject,
    get_backlog_key,
    get_reject_count_key,
)

MAX_ENGINE_BATCH_SIZE = 1000  # large enough to vectorise, small enough to bound the memory
_PARTIAL_SAMPLES_KEY = "pieces"  # in the store's metadata

type PipelineItem = SourceItem | DeliveryReceipt

log = structlog.get_logger()


class Pipeline:
    """Accumulates its results in `changes`, until `pop_changes` passes them on to be committed."""

    def __init__(
        self, config: Config, store: StoreReader, clock: Callable[[], float], outputs: Sequence[Output]
    ) -> None:
        self.model = config.loaded_model
        self.config_fingerprint = config.compute_fingerprint()
        self.assets = dict.fromkeys([DAEMON_ASSET, *config.transformers_by_name])  # an ordered set
        self.changes = Changes()
        self._site_name = config.site
        self._clock = clock
        self._outputs = outputs
        self._transformers = list(config.transformers_by_name.values())
        self.deduplicator = SampleDeduplicator(store, self._transformers)
        self._assembler = SampleAssembler(store.read_metadata(_PARTIAL_SAMPLES_KEY))
        self._saved_states = store.read_engine_states()
        self._inputs_since_save: list[Input] = []  # with the saved states, enough to rebuild the engine
        self.engine = self._restore_engine()
        self._unsaved_assets: set[str] = set()
        self._changed_assets = set(self.assets)
        self._audit_version_change(store, "model", self.model.id, self.model.id)
        self._audit_version_change(store, "configuration", self.config_fingerprint, config.to_json())

    def process_items(self, items: Iterable[PipelineItem]) -> None:
        """Process `items`. One that is invalid is recorded as a Reject, and does not affect the others."""
        inputs: list[Input] = []
        for item in items:
            if isinstance(item, Sample):
                self._append_new_samples([item], inputs)
            elif isinstance(item, PartialSample):
                self._append_new_samples(self._assembler.add_partial_sample(item), inputs)
            elif isinstance(item, Tick):
                self._append_new_samples(self._assembler.pop_expired_samples(item.time_s), inputs)
                inputs.append(item)
            elif isinstance(item, Reject):
                self._record_reject(item)
            elif isinstance(item, DeliveryReceipt):
                self._record_delivery(item)
            elif isinstance(item, Command):
                self._run_engine_by_asset(inputs)  # a command is validated against everything before it
                inputs = []
                self._execute_or_reject_command(item)
            else:
                inputs.append(item)
        self._run_engine_by_asset(inputs)

    def execute_command(self, command: AnyCommand) -> None:
        """Apply `command`. Raises UserError if it is not applicable."""
        self.require_asset(command.asset)
        self.engine.validate_command(command)
        self._run_engine([command])

    def require_asset(self, asset: str) -> None:
        """Raise UserError unless `asset` is configured."""
        if asset not in self.assets:
            raise UserError(f"there is no transformer {asset!r}; this site has {', '.join(list(self.assets)[1:21])}")

    def record_history(self, result: BatchResult) -> None:
        """Record the `result` of an import or a rebuild. The state is saved at once, as no input reproduces it."""
        self._record_result(result)
        self._save_engine_states()

    def roll_back_engine(self) -> None:
        """Replace the engine, after it raised an exception, with one that has processed only the recorded inputs."""
        self.engine = self._restore_engine()
        self.engine.process_batch(self._inputs_since_save)  # their results are already recorded

    def pop_changes(self) -> tuple[Changes, dict[str, AssetStatus]]:
        """Return the changes since the last call, and the status of each affected asset."""
        if (partial_samples := self._assembler.serialize_if_changed()) is not None:
            self.changes.metadata[_PARTIAL_SAMPLES_KEY] = partial_samples
        self._save_engine_states()
        statuses = {asset: self.engine.get_status(asset) for asset in sorted(self._changed_assets)}
        changes, self.changes, self._changed_assets = self.changes, Changes(), set()
        return changes, statuses

    def _restore_engine(self) -> Engine:
        return Engine(self._transformers, self.model, self.config_fingerprint, self._saved_states, self._site_name)

    def _audit_version_change(self, store: StoreReader, key: str, version: str, detail: str) -> None:
        if (previous_version := (store.read_metadata(key) or b"none").decode()) != version:
            self.changes.metadata[key] = version.encode()
            note = f"from {previous_version} to {version}"
            self.changes.audit.append(AuditEntry(self._clock(), DAEMON_ASSET, key, "daemon", note, detail))

    def _append_new_samples(self, samples: Iterable[Sample], inputs: list[Input]) -> None:
        for sample in samples:
            try:
                if sample.asset in self.assets and (new_sample := self.deduplicator.filter_sample(sample)):
                    inputs.append(new_sample)
            except ConflictError as error:
                self._record_reject(Reject(self._clock(), INPUT_STAGE, sample.asset, str(error), _encode_input(sample)))

    def _execute_or_reject_command(self, command: AnyCommand) -> None:
        try:
            self.execute_command(command)
        except UserError as error:
            self._record_reject(Reject(self._clock(), INPUT_STAGE, command.asset, str(error), _encode_input(command)))

    def _run_engine_by_asset(self, inputs: list[Input]) -> None:
        """Group `inputs` by asset, with ticks last, because a fleet's state does not fit in the processor's cache."""
        inputs.sort(key=lambda item: "\U0010ffff" if isinstance(item, Tick) else item.asset)
        for start in range(0, len(inputs), MAX_ENGINE_BATCH_SIZE):
            self._run_engine(inputs[start : start + MAX_ENGINE_BATCH_SIZE])

    def _run_engine(self, inputs: list[Input]) -> None:
        """If the engine raises, bisect `inputs` and reject the cause. Exiting would only have it redelivered."""
        try:
            result = self.engine.process_batch(inputs)
        except Exception as error:
            if len(inputs) == 1 and isinstance(inputs[0], Tick):
                raise
            self.roll_back_engine()
            if len(inputs) > 1:
                self._run_engine(inputs[: len(inputs) // 2])
                self._run_engine(inputs[len(inputs) // 2 :])
            else:
                log.exception("the engine failed on an input, which is rejected")
                asset = getattr(inputs[0], "asset", "")
                self._record_reject(Reject(self._clock(), ENGINE_STAGE, asset, repr(error), _encode_input(inputs[0])))
        else:
            self._inputs_since_save += inputs
            self._record_result(result)

    def _record_result(self, result: BatchResult) -> None:
        if not (result.samples or result.changed_assets or result.events or result.audit):
            return
        changes = self.changes
        changes.samples += result.samples
        changes.quality += convert_rows_to_bytes(result.quality)
        changes.events += result.events
        changes.audit += result.audit
        if result.samples:
            changes.counter_increments[SAMPLE_COUNT_KEY] += len(result.samples)
        self._unsaved_assets |= result.changed_assets
        for output in self._outputs:
            for entry in output.encode(result):
                changes.outbox_entries.append((output.name, entry))
                changes.counter_increments[get_backlog_key(output.name)] += entry.item_count

    def _record_reject(self, reject: Reject) -> None:
        self.changes.rejects.append(reject)
        self.changes.counter_increments[get_reject_count_key(reject.stage, reject.asset)] += 1

    def _record_delivery(self, receipt: DeliveryReceipt) -> None:
        self.changes.delivered_sequences[receipt.output_name] = receipt.last_sequence
        self.changes.counter_increments[get_backlog_key(receipt.output_name)] -= receipt.item_count
        for payload, reason in receipt.rejected_items:
            self._record_reject(Reject(self._clock(), receipt.output_name, "", reason, payload))

    def _save_engine_states(self) -> None:
        """Serialize each changed asset once per commit, however many samples it had."""
        for asset in self._unsaved_assets:
            self._saved_states[asset] = self.changes.engine_states[asset] = self.engine.serialize_state(asset)
        self._changed_assets |= self._unsaved_assets
        self._unsaved_assets, self._inputs_since_save = set(), []


def _encode_input(item: Input) -> bytes:
    if isinstance(item, Sample):
        return msgspec.json.encode({"time": item.time_s, **dict(zip(QUANTITIES, item.values, strict=True))})
    return msgspec.json.encode(item)
