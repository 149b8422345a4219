"""The model file: versioned JSON with a checksum. It contains only numbers and names, never code."""

from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Raw, Struct, json

from monitor.domain.quantities import TRENDED_GASES
from monitor.errors import UserError
from monitor.inference.models.model import Model
from monitor.normalization.features import compute_features

SHIPPED_MODEL_PATH = Path(__file__).with_name("shipped.json")
FORMAT_NAME = "dga-monitor model"
# Also covers the formulas in monitor.normalization.features. A new version must still read files of the old one.
FORMAT_VERSION = 1
_MAX_FILE_BYTES = 16_000_000


class _Envelope(Struct):
    format: str
    version: int
    sha256: str = ""
    model: Raw = Raw(b"null")


def _compute_checksum(model_json: bytes | Raw) -> str:
    """Return the SHA-256 of `model_json` without its white space, which an editor or version control may change."""
    return sha256(json.format(bytes(model_json), indent=-1)).hexdigest()


def encode_model(model: Model) -> bytes:
    """Return the content of a model file for `model`."""
    model_json = json.encode(model)
    envelope = _Envelope(FORMAT_NAME, FORMAT_VERSION, _compute_checksum(model_json), Raw(model_json))
    return json.format(json.encode(envelope), indent=1) + b"\n"


def load_model(path: str | Path | None = None) -> Model:
    """Read the model file at `path`, or the shipped model.

    Raises UserError if the file is unreadable, damaged, inconsistent or of an unsupported version.
    """
    path = Path(path) if path else SHIPPED_MODEL_PATH
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read the model {path}: {error.strerror}") from None
    try:
        return _decode_model(content)
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        hint = "Copy the file again, or create one with `dga-monitor train`"
        raise UserError(f"{path} is not a usable model: {error}. {hint}") from None


def _decode_model(content: bytes) -> Model:
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"the file is over {_MAX_FILE_BYTES // 10**6} MB")
    envelope = json.decode(content, type=_Envelope)
    if envelope.format != FORMAT_NAME:
        raise ValueError(f"format must be {FORMAT_NAME!r}, got {envelope.format[:40]!r}")
    if envelope.version != FORMAT_VERSION:
        raise ValueError(f"the file has version {envelope.version}, and this release reads version {FORMAT_VERSION}")
    if envelope.sha256 != _compute_checksum(envelope.model):
        raise ValueError("the sha256 checksum does not match, so the file was damaged or edited")
    model = json.decode(envelope.model, type=Model)
    if not _is_consistent(model):
        raise ValueError("its inputs, weights and classes are inconsistent")
    return model


def _is_consistent(model: Model) -> bool:
    """Check the array shapes and run a trial prediction, so that a bad model fails on loading, not at a fault."""
    trial_ppm = np.geomspace(1, 1000, 3 * len(TRENDED_GASES)).reshape(3, -1)
    encoding = model.encoding
    input_count = len(compute_features(trial_ppm, encoding.input_vector, encoding.gas_count))
    output_count = 1 if model.output_type == "number" else len(model.classes)
    with np.errstate(all="ignore"):
        return (
            len(encoding.mean) == len(encoding.scale) == input_count
            and model.learner.has_valid_shapes(input_count, output_count)
            and bool(np.isfinite(model.predict_probabilities(trial_ppm)).all())
        )
