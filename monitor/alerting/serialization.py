"""Serializes a transformer's state as a format byte followed by msgpack.

Struct fields are stored by position. They may be renamed, and appended with a default, but not reordered or removed.
"""

from typing import Any

import msgspec
import numpy as np

from monitor.alerting.asset_state import AssetState
from monitor.alerting.clock import MonitorClock
from monitor.alerting.lifecycle import AlarmRegistry
from monitor.alerting.observation import Observation
from monitor.alerting.rules.laboratory import LaboratoryRule
from monitor.alerting.version_1 import convert_gas_state
from monitor.domain.samples import pad_quality, pad_values
from monitor.errors import UserError

FORMAT_VERSION = 2


class _Version1State(msgspec.Struct, array_like=True):
    """An AssetState of format 1."""

    registry: AlarmRegistry
    clock: MonitorClock
    gas_state_fields: list[Any]
    laboratory_rule: LaboratoryRule
    latest_observation: Observation | None
    imported_state: Any  # of an unfinished import; the rebuild reads its samples from the store
    clock_recovery_count: int


def _encode_array(array: np.ndarray[Any, Any] | np.generic) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    return array.shape, array.astype("<f8", copy=False).tobytes()


def _decode_array(_array_type: type, encoded_array: tuple[list[int], bytes]) -> np.ndarray[Any, Any]:
    shape, buffer = encoded_array
    return np.frombuffer(buffer, "<f8").reshape(shape).astype(np.float64)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_array)
_DECODER = msgspec.msgpack.Decoder(AssetState, dec_hook=_decode_array)


def serialize_state(state: AssetState) -> bytes:
    """Encode `state` in format FORMAT_VERSION."""
    return bytes([FORMAT_VERSION]) + _ENCODER.encode(state)


def deserialize_state(asset: str, saved_state: bytes) -> AssetState:
    """Decode and migrate `saved_state`. Raise UserError, naming `asset`, if it is damaged or has a newer format."""
    if saved_state and saved_state[0] > FORMAT_VERSION:
        raise UserError(
            f"the saved alarm state of {asset} has format {saved_state[0]}, from a later release; "
            f"this release reads formats up to {FORMAT_VERSION}: upgrade dga-monitor"
        )
    try:
        decode_state = _migrate_version_1 if saved_state.startswith(b"\x01") else _DECODER.decode
        state = decode_state(saved_state[1:])
    except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:  # gas_state_fields is untyped
        raise UserError(f"the saved alarm state of {asset} is damaged ({error}): restore the backup") from error
    _pad_observations(state)
    return state


def _migrate_version_1(encoded_state: bytes) -> AssetState:
    """Convert a state of format 1. Its detector is only an approximation until it is rebuilt."""
    state = msgspec.msgpack.decode(encoded_state, type=_Version1State)
    return AssetState(
        registry=state.registry,
        clock=state.clock,
        gas_state=convert_gas_state(state.gas_state_fields, state.registry, state.clock.last_sample_s),
        laboratory_rule=state.laboratory_rule,
        latest_observation=state.latest_observation,
        clock_recovery_count=state.clock_recovery_count,
        needs_rebuild=state.latest_observation is not None,
    )


def _pad_observations(state: AssetState) -> None:
    """Mark the quantities that were added after `state` was saved as missing in each of its observations."""
    latest_observations = state.latest_observation, state.laboratory_rule.latest_observation
    for observation in *latest_observations, *state.clock.out_of_order_samples:
        if observation is not None:
            observation.ppm = list(pad_values(observation.ppm))
            observation.quality = pad_quality(observation.quality)
