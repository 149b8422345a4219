"""The shipped model and its fusion with the zones."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import convert, json

from monitor.cli import main
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES, QUANTITIES
from monitor.inference.diagnosis.fusion import predict_and_fuse, select_candidates
from monitor.inference.models.file import load_model
from monitor.training.config import PRESETS, TrainingConfig

MODEL = load_model()
FAULT_GAS_VALUES = st.lists(st.one_of(st.just(0.0), st.floats(1e-3, 1e6)), min_size=5, max_size=5).filter(any)


def pad_fault_gases(*rows):
    """Return `rows` of the five fault gases, with NaN for the other quantities."""
    return np.pad(np.array(rows, float).reshape(-1, 5), ((0, 0), (0, len(QUANTITIES) - 5)), constant_values=np.nan)


def predict_families(ppm):
    return np.array([FAULTS[fault_index][0] for fault_index in predict_and_fuse(ppm, MODEL)[1].argmax(axis=1)])


@pytest.mark.parametrize(
    ("gases", "expected_family"),
    [
        # Duval and Lamarre (2014); Cheim, Duval and Haider (2020)
        ((31, 192, 130, 31, 0), "T"),
        ((50, 120, 80, 60, 30), "T"),
        ((29, 204, 264, 17, 0), "T"),
        ((555, 1050, 489, 3520, 29), "T"),
        ((754, 2647, 1127, 2590, 6), "T"),
        ((2070, 31879, 1127, 38192, 55), "T"),
        ((6, 46, 12, 9, 0), "T"),
        # Duval and dePablo (2001)
        ((37800, 1740, 249, 8, 8), "P"),
        ((9340, 995, 60, 6, 7), "P"),
        ((305, 100, 33, 161, 541), "D"),
        ((2850, 1115, 138, 1987, 3675), "D"),
        ((440, 89, 19, 304, 757), "D"),
        ((1230, 163, 27, 233, 692), "D"),
        ((6709, 10500, 1400, 17700, 750), "T"),
        ((2500, 10500, 4790, 13500, 6), "T"),
        # One gas alone, as in a small increase; and hydrogen with traces, which Triangle 1 classifies as D2
        ((20, 0, 0, 0, 0), "P"),
        ((0, 20, 0, 0, 0), "T"),
        ((0, 0, 20, 0, 0), "T"),
        ((0, 0, 0, 20, 0), "T"),
        ((0, 0, 0, 0, 20), "D"),
        ((1000, 1, 1, 1, 1), "P"),
    ],
)
def test_reference_case_gets_the_expected_fault_family(gases, expected_family):
    assert predict_families(pad_fault_gases(gases)) == [expected_family]


@given(FAULT_GAS_VALUES, st.sampled_from([2.0**-10, 2.0**-3, 64.0]))
def test_probabilities_sum_to_one_and_are_scale_invariant(gases, scale_factor):
    learner_probabilities, fused_probabilities = predict_and_fuse(
        pad_fault_gases(gases, np.array(gases) * scale_factor), MODEL
    )
    assert learner_probabilities.sum(axis=1) == pytest.approx([1, 1])
    assert fused_probabilities.sum(axis=1) == pytest.approx([1, 1])
    assert fused_probabilities[0] == pytest.approx(fused_probabilities[1])
    assert select_candidates(fused_probabilities, MODEL)[0, fused_probabilities[0].argmax()]


def test_prediction_does_not_depend_on_the_batch():
    rng = np.random.default_rng(0)
    ppm = pad_fault_gases(*rng.lognormal(3, 2, (9000, 5)))
    ppm[rng.random(ppm.shape) < 0.02] = np.nan
    fused_probabilities = predict_and_fuse(ppm, MODEL)[1]
    for row_index in rng.integers(len(ppm), size=60):
        np.testing.assert_allclose(
            predict_and_fuse(ppm[row_index, None], MODEL)[1][0], fused_probabilities[row_index], rtol=1e-10
        )


@pytest.mark.filterwarnings("error")
def test_missing_or_zero_gases_give_no_type():
    learner_probabilities, fused_probabilities = predict_and_fuse(
        pad_fault_gases((10, 20, np.nan, 30, 40), (0, 0, 0, 0, 0)), MODEL
    )
    assert np.isnan(learner_probabilities).all()
    assert np.isnan(fused_probabilities).all()
    assert not select_candidates(fused_probabilities, MODEL).any()
    assert predict_and_fuse(pad_fault_gases(), MODEL)[1].shape == (0, 6)


def test_metadata_shows_the_current_preset_a_swarm_and_no_test_data():
    config = convert(MODEL.metadata["settings"], TrainingConfig)
    assert config in PRESETS["shipped"].configs
    assert config.particle_count
    assert [file["name"] for file in MODEL.metadata["data"]] == ["pool.csv", "iec-tc10.csv"]


def test_small_noisy_increase_keeps_its_fault_family(data_directory):
    with (data_directory / "labelled" / "iec-tc10.csv").open() as file:
        cases = list(csv.DictReader(file)) * 5
    gases = np.array([[float(case[gas]) for gas in FAULT_GASES] for case in cases])
    resolution_ppm = np.array([2, 1, 1, 1, 0.3])
    noise_ppm = np.random.default_rng(0).normal(0, resolution_ppm, gases.shape)
    increase_ppm = 30 * gases / gases.sum(axis=1, keepdims=True) + noise_ppm
    predicted_families = predict_families(pad_fault_gases(*np.where(increase_ppm < resolution_ppm, 0, increase_ppm)))
    assert np.mean(predicted_families == [case["label"][0] for case in cases]) > 0.9


def test_accuracy_on_unseen_data_exceeds_that_of_triangle_1(data_directory, capsys):
    """Verifies the documented accuracy, coverage and noise tolerance."""
    path = data_directory / "labelled" / "dgalab.csv"
    main(["evaluate", str(path), "--where=unseen=1", "--model=shipped", "--format=jsonl"])
    results = {result["name"]: result for result in json.Decoder().decode_lines(capsys.readouterr().out)}
    verdict = results["shipped model verdict"]
    scores = verdict["scores"]
    assert (scores["faults"], round(scores["accuracy"], 1), round(scores["family"], 1)) == (345, 73.6, 94.8)
    assert round(results["duval_triangle_1"]["scores"]["accuracy"]) == 56
    assert scores["covered"] >= 90
    assert scores["candidates"] <= 2
    assert scores["accuracy"] - verdict["noisy_accuracy"] <= 5
