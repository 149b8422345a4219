"""Loading and validation of model files."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from monitor.errors import UserError
from monitor.inference.models.file import SHIPPED_MODEL_PATH, encode_model, load_model
from monitor.inference.models.learners import Anfis, Network, Rbf
from monitor.inference.models.network import Layout

FILE_CONTENT = SHIPPED_MODEL_PATH.read_bytes()
MODEL = load_model()


@pytest.fixture(scope="module")
def load_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"

    def write_and_load(content):
        path.write_bytes(content)
        return load_model(path)

    return write_and_load


def test_model_round_trips_with_any_line_endings(load_content):
    assert encode_model(MODEL) == FILE_CONTENT
    assert load_content(FILE_CONTENT.replace(b"\n", b"\r\n")).id == MODEL.id


def test_shipped_model_id_is_stable():
    assert MODEL.id == "9456a68196d2"


def test_id_depends_on_the_weights():
    assert replace(MODEL, learner=replace(MODEL.learner, weights=MODEL.learner.weights[1:])).id != MODEL.id


@given(st.integers(0, len(FILE_CONTENT) - 2))
def test_truncated_file_is_rejected(load_content, length):
    with pytest.raises(UserError, match="not a usable model"):
        load_content(FILE_CONTENT[:length])


@given(st.sampled_from([index for index, byte in enumerate(FILE_CONTENT) if byte > ord(" ")]), st.integers(1, 255))
def test_file_with_a_changed_byte_is_rejected(load_content, byte_index, xor_mask):
    with pytest.raises(UserError, match="not a usable model"):
        load_content(
            FILE_CONTENT[:byte_index] + bytes([FILE_CONTENT[byte_index] ^ xor_mask]) + FILE_CONTENT[byte_index + 1 :]
        )


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (FILE_CONTENT.replace(b'"version": 1', b'"version": 2'), "version 2"),
        (json.dumps({"format": "other", "version": 1}).encode(), "format"),
        (b"\x80\x04\x95 a pickle", "not a usable model"),
        (b'{"model": ' + b"[" * 100_000, "not a usable model"),
        (b" " * 16_000_001, "over 16 MB"),
    ],
    ids=["newer", "other format", "pickle", "nested", "huge"],
)
def test_unsupported_content_is_rejected(load_content, content, expected_message):
    with pytest.raises(UserError, match=expected_message):
        load_content(content)


@pytest.mark.parametrize(
    "changed_fields",
    [
        {"encoding": replace(MODEL.encoding, input_vector="centroids")},
        {"encoding": replace(MODEL.encoding, input_vector="unknown")},
        {"encoding": replace(MODEL.encoding, gas_count=7)},
        {"encoding": replace(MODEL.encoding, mean=[0.0], scale=[1.0])},
        {"encoding": replace(MODEL.encoding, scale=[0.0] * len(MODEL.encoding.scale))},
        {"has_normal_class": True},
        {"output_type": "number"},
        {"learner": replace(MODEL.learner, weights=[])},
        {"learner": replace(MODEL.learner, weights=[[*row, 0.0] for row in MODEL.learner.weights])},
        {"learner": replace(MODEL.learner, weights=[MODEL.learner.weights[0], [1.0]])},
        {"learner": replace(MODEL.learner, weights=[[float("nan")] * MODEL.learner.layout.parameter_count])},
        {"learner": replace(MODEL.learner, layout=replace(MODEL.learner.layout, activations=()))},
        {"learner": Network([[]], Layout((), ()))},
        {"learner": Rbf([[1.0, 0.0]] * 6, [[0.0, 0.0]], 1.0)},
        {"learner": Anfis([[1.0] * 3] * 6, [[[1.0] * 3]] * 3)},
    ],
)
def test_inconsistent_model_is_rejected_despite_a_valid_checksum(load_content, changed_fields):
    with pytest.raises(UserError, match="not a usable model"):
        load_content(encode_model(replace(MODEL, **changed_fields)))


def test_error_for_a_missing_file_names_its_path(tmp_path):
    with pytest.raises(UserError, match=r"cannot read the model .*absent"):
        load_model(tmp_path / "absent.json")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("version-1").glob("*.json")), ids=lambda path: path.stem
)
def test_version_1_file_gives_its_recorded_probabilities(path):
    """These files represent users' existing models, so they must never be regenerated."""
    expected_probabilities = json.loads(path.with_suffix(".expected").read_text())
    ppm = np.array([[305.0, 100, 33, 161, 541, 440, 3700]])
    assert load_model(path).predict_probabilities(ppm)[0] == pytest.approx(expected_probabilities)
