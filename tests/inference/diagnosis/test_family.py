"""The fault family, from all gases and from subsets of them."""

import csv
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from monitor import api
from monitor.domain.faults import FAMILIES, FAULTS, get_family
from monitor.domain.quantities import C2H2, FAULT_GASES, QUANTITIES
from monitor.inference.diagnosis.verdict import compute_family_probabilities, compute_fault_probabilities

pytestmark = pytest.mark.filterwarnings("error")

MODEL = api.load_model()
MINERAL = api.Transformer()
TRANSFORMERS = [MINERAL, api.Transformer(fluid="synthetic-ester"), api.Transformer(compartment="tap-changer")]
VERSION_1_PATHS = sorted((Path(__file__).parents[1] / "models" / "version-1").glob("*.json"))
THREE_GASES = ("h2", "c2h4", "c2h2")


def draw_samples(sample_count=3000):
    """Return seeded samples in which each fault gas may be zero or unmeasured."""
    rng = np.random.default_rng(0)
    factors = rng.choice([1, 0, np.nan], (sample_count, len(FAULT_GASES)), p=[0.6, 0.1, 0.3])
    ppm = np.full((sample_count, len(QUANTITIES)), np.nan)
    ppm[:, : len(FAULT_GASES)] = rng.lognormal(3, 2, factors.shape) * factors
    return ppm


def predict_families(ppm, transformer=MINERAL, model=MODEL):
    probabilities = compute_family_probabilities(ppm, transformer, model)
    return [None if np.isnan(row[0]) else FAMILIES[row.argmax()] for row in probabilities]


def read_cases(path, gases):
    with path.open() as file:
        rows = [row for row in csv.DictReader(file) if row.get("unseen", "1") == "1"]
    ppm = api.gases(**{gas: [float(row[gas]) for row in rows] for gas in gases})
    return ppm, np.array([get_family(row["label"][:2]) for row in rows])


def test_each_fault_has_its_family():
    assert [get_family(fault) for fault in (*FAULTS, None)] == [
        *("partial-discharge", "discharge", "discharge", "thermal", "thermal", "thermal", None)
    ]


@pytest.mark.parametrize(
    ("gases", "expected_family"),
    [
        ({"h2": 160, "c2h4": 71, "c2h2": 118}, "discharge"),
        ({"h2": 0, "c2h4": 0, "c2h2": 20}, "discharge"),
        ({"h2": 555, "c2h4": 3520, "c2h2": 29}, "thermal"),
        ({"h2": 0, "c2h4": 100, "c2h2": 0}, "thermal"),
        ({"h2": 900, "c2h4": 0, "c2h2": 0}, "partial-discharge"),
        ({"h2": 9340, "ch4": 995, "c2h2": 7}, "partial-discharge"),
        ({"h2": 305, "ch4": 100, "c2h2": 541}, "discharge"),
        ({"h2": 29, "ch4": 204, "c2h6": 264, "c2h2": 0}, "thermal"),
        ({"h2": 900, "ch4": 0, "c2h4": 0, "c2h2": 0}, "partial-discharge"),
        ({"h2": 160, "c2h2": 118}, "discharge"),
        ({"h2": 900, "c2h2": 0}, None),  # partial discharge and thermal faults both give this
        ({"h2": 555, "ch4": 1050, "c2h6": 489, "c2h4": 3520}, "thermal"),
        ({"h2": 2850, "ch4": 1115, "c2h6": 138, "c2h4": 1987}, None),  # an arc whose acetylene is unmeasured
        ({"h2": 1230, "ch4": 163, "c2h6": 27, "c2h4": 233}, None),
        ({"ch4": 1115, "c2h6": 138, "c2h4": 1987}, None),
        ({"h2": 900}, None),
        ({"h2": 900, "co": 900}, None),
        ({"composite": 900}, None),
    ],
)
def test_gas_subset_gives_the_expected_family_and_no_type(gases, expected_family):
    ppm = api.gases(**gases)
    diagnoses = api.diagnose(ppm)
    assert predict_families(ppm) == diagnoses.families.tolist() == [expected_family]
    assert (diagnoses.summary(0).fault, diagnoses.summary(0).family) == (None, expected_family)


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_probabilities_are_normalized_and_depend_on_neither_scale_nor_batch(transformer):
    ppm = draw_samples()
    probabilities = compute_family_probabilities(ppm, transformer, MODEL)
    is_named = ~np.isnan(probabilities).all(axis=1)
    assert 0.1 < is_named.mean() < 0.9
    np.testing.assert_allclose(probabilities[is_named].sum(axis=1), 1)
    if transformer.compartment == "main":  # Triangle 2 has a minimum level
        np.testing.assert_allclose(compute_family_probabilities(ppm / 256, transformer, MODEL), probabilities)
    for row_index in range(100):
        row_probabilities = compute_family_probabilities(ppm[row_index, None], transformer, MODEL)
        np.testing.assert_allclose(row_probabilities[0], probabilities[row_index])
    assert compute_family_probabilities(ppm[:0], transformer, MODEL).shape == (0, 3)


def test_family_probabilities_are_the_sums_of_the_types_where_those_exist():
    ppm = draw_samples()
    fault_probabilities = compute_fault_probabilities(ppm, MINERAL, MODEL)
    has_type = ~np.isnan(fault_probabilities[:, 0])
    expected_probabilities = np.add.reduceat(fault_probabilities[has_type], [0, 1, 3], axis=1)
    np.testing.assert_allclose(compute_family_probabilities(ppm, MINERAL, MODEL)[has_type], expected_probabilities)


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_verdict_family_agrees_with_the_type_and_a_discharge_has_acetylene(transformer):
    ppm = draw_samples()
    diagnoses = api.diagnose(ppm, transformer)
    has_type = diagnoses.fault >= 0
    assert diagnoses.family.dtype == np.int8
    assert diagnoses.families[has_type].tolist() == list(map(get_family, diagnoses.faults[has_type]))
    assert (ppm[diagnoses.families == "discharge", C2H2] > 1).all()
    assert (np.isnan(diagnoses.family_probabilities[:, 0]) == (diagnoses.family < 0)).all()
    has_only_family = ~has_type & (diagnoses.family >= 0)
    assert has_only_family.any() == (transformer.compartment == "main")


def test_only_a_probable_thermal_fault_is_named_without_acetylene():
    ppm = draw_samples()
    ppm[:, C2H2] = np.nan
    assert set(predict_families(ppm)) == {None, "thermal"}
    assert np.nanmin(compute_family_probabilities(ppm, MINERAL, MODEL)[:, 2]) >= 0.9
    assert "cannot be excluded without C2H2" in api.diagnose(api.gases(h2=10, ch4=200, c2h4=300)).reason(0)


@pytest.mark.parametrize(
    ("gases", "warning_ppm"),
    [
        ({"h2": 16, "c2h4": 7, "c2h2": 4.5}, ()),  # typical levels
        ({"h2": 6, "c2h4": 1, "c2h2": 3}, (("h2", 5),)),  # abnormal, but too low for reliable proportions
    ],
)
def test_low_gas_gives_no_family(gases, warning_ppm):
    ppm = api.gases(**gases)
    assert predict_families(ppm) == ["discharge"]
    assert api.diagnose(ppm, api.Transformer(warning_ppm=warning_ppm)).families.tolist() == [None]


@pytest.mark.parametrize("path", VERSION_1_PATHS, ids=lambda path: path.stem)
def test_version_1_model_gives_families(path):
    ppm = api.gases(h2=[160, 2850], ch4=[None, 1115], c2h6=[None, 138], c2h4=[71, 1987], c2h2=[118, 3675])
    subset_family, five_gas_family = predict_families(ppm, model=api.load_model(path))
    assert subset_family == "discharge"
    assert five_gas_family in FAMILIES


def test_three_gases_give_the_documented_accuracy_on_unseen_data(data_directory):
    ppm, true_families = read_cases(data_directory / "labelled" / "dgalab.csv", THREE_GASES)
    assert np.mean(predict_families(ppm) == true_families) == pytest.approx(0.936, abs=0.005)


def test_small_noisy_increase_of_three_gases_keeps_its_family(data_directory):
    ppm, true_families = read_cases(data_directory / "labelled" / "iec-tc10.csv", THREE_GASES)
    ppm, true_families = np.tile(ppm, (5, 1)), np.tile(true_families, 5)
    resolution_ppm = api.gases(h2=2, c2h4=1, c2h2=0.3)
    increase_ppm = 30 * ppm / np.nansum(ppm, axis=1, keepdims=True)
    increase_ppm += resolution_ppm * np.random.default_rng(0).standard_normal(ppm.shape)
    assert np.mean(predict_families(np.where(increase_ppm < resolution_ppm, 0, increase_ppm)) == true_families) > 0.88


def test_inspected_discharges_are_rarely_called_thermal_without_acetylene(data_directory):
    for gases in (*combinations(FAULT_GASES[:4], 2), *combinations(FAULT_GASES[:4], 3), FAULT_GASES[:4]):
        ppm, true_families = read_cases(data_directory / "labelled" / "iec-tc10.csv", gases)
        assert predict_families(ppm[true_families == "discharge"]).count("thermal") <= 3, gases
