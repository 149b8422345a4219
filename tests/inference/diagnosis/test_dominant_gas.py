"""The type of a sample that is nearly all ethane or hydrogen."""

from itertools import product

import numpy as np
import pytest

from monitor import api
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.diagnosis.verdict import compute_fault_probabilities
from tests.inference.helpers import build_ppm

TRACE_PPM = (0, 0.1, 1, 2, 5, 10)


@pytest.mark.parametrize(("dominant_gas", "max_c2h2_ppm", "expected_fault"), [("c2h6", 10, "T1"), ("h2", 5, "PD")])
def test_traces_do_not_decide_the_type(dominant_gas, max_c2h2_ppm, expected_fault):
    other_gases = [gas for gas in FAULT_GASES if gas != dominant_gas]
    traces_ppm = np.array([row for row in product(TRACE_PPM, repeat=4) if row[-1] <= max_c2h2_ppm])
    ppm = api.gases(**{dominant_gas: 500}, **dict(zip(other_gases, traces_ppm.T, strict=True)))
    diagnoses = api.diagnose(ppm)
    assert set(diagnoses.faults) == {expected_fault}
    assert diagnoses.candidates[:, api.FAULTS.index(expected_fault)].all()
    increase_probabilities = compute_fault_probabilities(ppm / 16, api.Transformer(), api.load_model())
    np.testing.assert_allclose(increase_probabilities, diagnoses.probabilities)
    np.testing.assert_allclose(increase_probabilities.sum(axis=1), 1)


def test_ethane_alone_is_explained_and_marked_as_possible_stray_gassing():
    paragraphs = api.explain(api.assess(build_ppm(3, 0, 500, 8, 0)), 0)
    assert paragraphs["Verdict"].startswith("T1")
    assert "dominant gas" in paragraphs["Verdict"]
    assert paragraphs["Stray gassing"].startswith("Possible")


def test_dominant_hydrogen_overrules_the_triangle():
    diagnoses = api.diagnose(build_ppm(900, 1, None, 40, 0))
    assert (diagnoses.triangle.codes[0], diagnoses.faults[0]) == ("T3", "PD")
    assert "PD" in diagnoses.get_candidate_codes(0)


@pytest.mark.parametrize(
    "gases",
    [
        (500, 5, 1, 5, 50),
        (150, 0, 0, 0, 8),
        (20, 5, 5000, 10, 90),  # under 2 % of acetylene, but far more than a trace
    ],
)
def test_dominant_gas_does_not_hide_acetylene(gases):
    assert api.diagnose(build_ppm(*gases)).families.tolist() == ["discharge"]


def test_rule_does_not_apply_to_other_fluids_or_to_much_ethylene():
    assert api.diagnose(build_ppm(0, 5, 900, 60, 0), api.Transformer(fluid="silicone")).faults.tolist() == ["T3"]
    assert api.diagnose(build_ppm(850, 10, None, 140, 0)).faults.tolist() == ["T3"]
