"""The public interface of monitor.api: its names, validation, blockwise processing and documented examples."""

import doctest
from pathlib import Path

import numpy as np
import pytest

from monitor import api
from monitor.inference.models.file import SHIPPED_MODEL_PATH
from tests.inference.helpers import build_ppm

pytestmark = pytest.mark.filterwarnings("error")

DOCUMENTATION_PATH = Path(__file__).parents[1] / "docs/api.md"


def test_results_do_not_depend_on_block_boundaries():
    ppm = build_ppm(*np.random.default_rng(0).lognormal(3, 2, (5, 40_000)))
    all_diagnoses, tail_diagnoses = api.diagnose(ppm), api.diagnose(ppm[-100:])
    assert list(map(all_diagnoses.reason, range(-100, 0))) == list(map(tail_diagnoses.reason, range(100)))
    np.testing.assert_allclose(all_diagnoses.probabilities[-100:], tail_diagnoses.probabilities, atol=1e-6)
    assert api.rogers(ppm).codes[-100:].tolist() == tail_diagnoses.methods["rogers"].tolist()


def test_empty_input_gives_empty_results():
    assert api.assess(api.gases(h2=[])).diagnoses.faults.tolist() == []


def test_invalid_arguments_raise_errors_that_name_them():
    with pytest.raises(TypeError, match="unknown quantity H2"):
        api.gases(H2=1)
    with pytest.raises(ValueError, match="fluid 'FR3' is not one of"):
        api.diagnose(api.gases(h2=1), api.Transformer(fluid="FR3"))
    with pytest.raises(ValueError, match="compartment 'bushing' is not one of"):
        api.assess(api.gases(h2=1), api.Transformer(compartment="bushing"))
    with pytest.raises(ValueError, match=r"got \(3, 5\).*gases"):
        api.diagnose(np.ones((3, 5)))


def test_every_method_key_is_an_exported_function_of_that_name():
    method_keys = api.assess(api.gases(h2=1)).methods.keys() - {"network"}
    assert method_keys < set(api.__all__)
    assert all(getattr(api, key).__name__ == key for key in method_keys)
    assert all(hasattr(api, name) for name in api.__all__)


def test_documented_examples_pass():
    results = doctest.testfile(str(DOCUMENTATION_PATH), module_relative=False)
    assert results.attempted > 10
    assert results.failed == 0
    assert doctest.testmod(api).failed == 0


def test_load_model_accepts_a_string_path():
    assert api.load_model(str(SHIPPED_MODEL_PATH)).id == api.load_model().id
