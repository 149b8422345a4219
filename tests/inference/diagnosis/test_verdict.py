"""Verdicts, their reasons and their explanations."""

import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor import api
from monitor.api import Transformer
from monitor.domain.faults import FAULTS
from monitor.domain.quantities import FAULT_GASES, QUANTITIES
from monitor.domain.transformer import COMPARTMENTS, FLUIDS
from monitor.inference.diagnosis.verdict import compute_fault_probabilities
from monitor.inference.diagnosis.zone_probabilities import PERCENT_BY_ZONE

pytestmark = pytest.mark.filterwarnings("error")

HEALTHY_PPM = {"h2": 15, "ch4": 8, "c2h6": 5, "c2h4": 3, "c2h2": 0, "co": 250, "co2": 2400}
ARCING_PPM = {"h2": 2850, "ch4": 1115, "c2h6": 138, "c2h4": 1987, "c2h2": 3675}
OVERHEATING_PPM = {"h2": 555, "ch4": 1050, "c2h6": 489, "c2h4": 3520, "c2h2": 0}
TRANSFORMERS = st.builds(Transformer, fluid=st.sampled_from(FLUIDS), compartment=st.sampled_from(COMPARTMENTS))
TRACE_OR_INVALID_VALUES = st.sampled_from(
    [0.0, -0.0, 5e-324, 0.1, 1.0, np.nan, -1.0, -1e308, 2e6, 1e308, np.inf, -np.inf]
)


def diagnose_sample(gases, **transformer_fields):
    return api.diagnose(api.gases(**gases), Transformer(**transformer_fields)).summary(0)


def explain_sample(gases, **transformer_fields):
    return api.explain(api.assess(api.gases(**gases), Transformer(**transformer_fields)), 0)


def read_labelled_csv(path):
    table = np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")
    return api.gases(**{gas: table[gas] for gas in FAULT_GASES}), table["label"]


def test_typical_levels_give_probabilities_but_no_fault():
    summary = diagnose_sample(HEALTHY_PPM)
    assert summary.fault is None
    assert summary.reason.startswith("No fault")
    assert sum(summary.probabilities.values()) == pytest.approx(1)
    assert max(summary.probabilities, key=summary.probabilities.get) in summary.candidates


def test_carbon_oxides_alone_give_no_type():
    gases = HEALTHY_PPM | {"co": 2500, "co2": 6500, "c2h2": 1}
    assert diagnose_sample(gases).fault is None
    assert "CO and CO2 are above typical" in diagnose_sample(gases).reason
    assert explain_sample(gases)["Paper"].startswith("Possible")


def test_three_gases_get_the_type_of_triangle_1():
    summary = diagnose_sample({"ch4": 1050, "c2h4": 3520, "c2h2": 29})
    assert (summary.fault, summary.methods["network"], summary.centroids["pentagon"]) == ("T3", None, None)
    assert "triangle alone" in summary.reason


@pytest.mark.parametrize("sensor", ["h2", "composite"])
def test_single_gas_is_compared_with_its_level_but_gives_no_type(sensor):
    high_summary, low_summary = diagnose_sample({sensor: 900}), diagnose_sample({sensor: 20})
    assert (high_summary.fault, high_summary.probabilities, high_summary.candidates) == (None, None, None)
    assert "above typical, but there are too few gases" in high_summary.reason
    assert low_summary.fault is None
    assert "within typical" in low_summary.reason


@pytest.mark.parametrize("fluid", FLUIDS)
@pytest.mark.parametrize("trace_ppm", [0, 0.1, 1])
def test_hydrogen_with_only_traces_of_hydrocarbons_is_not_a_discharge(fluid, trace_ppm):
    assert diagnose_sample(dict.fromkeys(FAULT_GASES, trace_ppm) | {"h2": 1000}, fluid=fluid).fault in (
        None,
        "PD",
        "T1",
    )


@pytest.mark.parametrize(
    ("transformer_fields", "expected_method"),
    [
        ({"fluid": "silicone"}, "duval_triangle_3"),
        ({"fluid": "synthetic-ester"}, "duval_triangle_3"),
        ({"compartment": "tap-changer"}, "duval_triangle_2"),
        ({"compartment": "vacuum-tap-changer"}, "duval_triangle_1"),
    ],
)
def test_only_the_main_triangle_applies_outside_a_mineral_main_tank(transformer_fields, expected_method):
    assessment = api.assess(api.gases(**ARCING_PPM, co=900, co2=1000), Transformer(**transformer_fields))
    methods_with_a_code = [
        key for key, findings in (assessment.methods | assessment.severity).items() if findings.codes[0]
    ]
    assert methods_with_a_code == [expected_method]
    assert assessment.diagnoses.faults[0] is not None


def test_normal_switching_is_not_a_fault():
    summary = diagnose_sample({"h2": 9000, "ch4": 676, "c2h4": 907, "c2h2": 6418}, compartment="tap-changer")
    assert (summary.fault, summary.methods["duval_triangle_2"]) == (None, "N")
    assert diagnose_sample({"ch4": 2342, "c2h4": 3518, "c2h2": 12}, compartment="tap-changer").fault == "T3"


def test_fluid_without_typical_levels_is_assessed_by_trend_and_acetylene():
    assert diagnose_sample(OVERHEATING_PPM, fluid="synthetic-ester").fault is None
    for gases in OVERHEATING_PPM, ARCING_PPM:
        assert "judged by trend and acetylene" in diagnose_sample(gases, fluid="synthetic-ester").reason
    history_ppm = api.gases(
        **{gas: [level_ppm / 2, level_ppm, level_ppm * 1.1] for gas, level_ppm in OVERHEATING_PPM.items()}
    )
    assessment = api.assess(history_ppm, Transformer(fluid="synthetic-ester"), time_s=[0, 1e7, 2e7])
    assert assessment.diagnoses.faults.tolist() == [None, "T3", None]  # a rise of 10 % is within measurement error


def test_natural_ester_has_a_higher_ethane_limit():
    gases = HEALTHY_PPM | {"c2h6": 200, "co": 100}
    assert diagnose_sample(gases).fault is not None
    assert diagnose_sample(gases, fluid="soybean-ester").fault is None
    assert "natural esters make C2H6" in explain_sample(gases | {"c2h6": 400}, fluid="soybean-ester")["Stray gassing"]


def test_lower_configured_limit_replaces_the_typical_level():
    gases = HEALTHY_PPM | {"c2h4": 45}
    assert diagnose_sample(gases).fault is None
    assert diagnose_sample(gases, warning_ppm=(("c2h4", 30.0),)).fault is not None


def test_fault_probabilities_do_not_require_abnormal_levels():
    probabilities = compute_fault_probabilities(api.gases(**ARCING_PPM) / 1000, Transformer(), api.load_model())
    assert FAULTS[probabilities.argmax()] == "D2"


def test_explanation_covers_stray_gassing_paper_agreement_and_zone_edges():
    stray_paragraphs = explain_sample({"h2": 400, "ch4": 90, "c2h6": 120, "c2h4": 2, "c2h2": 0})
    assert stray_paragraphs["Stray gassing"].startswith("Possible")
    arcing_paragraphs = explain_sample(ARCING_PPM | {"co": 2330, "co2": 4330})
    assert arcing_paragraphs["Paper"].startswith("Likely")
    assert arcing_paragraphs["Agreement"].startswith("For: Network, Triangle 1")
    assert "at once" in arcing_paragraphs["Next"]
    assert "from T3 to T2" in explain_sample({"ch4": 490, "c2h4": 510, "c2h2": 0})["Zone edge"]
    assert "stays in" in explain_sample(OVERHEATING_PPM)["Zone edge"]


def test_explanation_lists_readings_with_units_other_than_ppm():
    paragraphs = explain_sample({"h2": 12, "water": 8, "oil_temperature": 45, "composite": 30})
    assert paragraphs["Gases"] == "H2 12, water 8, oil temperature 45 °C, the composite reading 30"


def test_communicating_tap_changer_changes_the_advice_but_not_the_verdict():
    gases = HEALTHY_PPM | {"c2h2": 60, "c2h4": 12}
    paragraphs = explain_sample(gases, tap_changer_communicates=True)
    assert paragraphs["Verdict"] == explain_sample(gases)["Verdict"]
    assert "tap changer" in paragraphs["Next"]
    assert "Tap changer" in paragraphs


@given(st.fixed_dictionaries(dict.fromkeys(QUANTITIES, TRACE_OR_INVALID_VALUES)), TRANSFORMERS)
def test_zeros_traces_and_impossible_values_give_no_fault(gases, transformer):
    assert api.assess(api.gases(**gases), transformer).diagnoses.faults[0] is None


@given(
    st.fixed_dictionaries(dict.fromkeys(QUANTITIES, TRACE_OR_INVALID_VALUES | st.floats(0, 1e6) | st.floats())),
    TRANSFORMERS,
)
def test_arbitrary_values_give_a_consistent_summary(gases, transformer):
    assessment = api.assess(api.gases(**gases), transformer)
    summary = assessment.diagnoses.summary(0)
    json.dumps(msgspec.to_builtins(summary), allow_nan=False)
    assert api.explain(assessment, 0)["Verdict"] == summary.reason
    assert (summary.probabilities is None) == (summary.candidates is None)
    if summary.probabilities:
        assert sum(summary.probabilities.values()) == pytest.approx(1)
    if summary.fault:
        assert summary.fault == max(summary.probabilities, key=summary.probabilities.get)
        assert summary.fault in summary.candidates
    if summary.fault in ("D1", "D2"):
        assert gases["c2h2"] > 1


def test_typical_levels_separate_inspected_faults_from_healthy_units(data_directory):
    inspected_ppm, _ = read_labelled_csv(data_directory / "labelled/iec-tc10.csv")
    assert (api.diagnose(inspected_ppm).fault >= 0).mean() > 0.95
    pool_ppm, labels = read_labelled_csv(data_directory / "labelled/pool.csv")
    assert (api.diagnose(pool_ppm[labels == "N"]).fault >= 0).mean() < 0.1


def test_zone_probabilities_match_the_labelled_faults(data_directory):
    weights_by_zone = {}
    for name in "iec-tc10", "pool":
        ppm, labels = read_labelled_csv(data_directory / f"labelled/{name}.csv")
        has_fault = labels != "N"
        for zone, label in zip(api.duval_triangle_1(ppm[has_fault]).codes, labels[has_fault], strict=True):
            fault_types = [label] if label != "T12" else [zone] if zone in ("T1", "T2") else ["T1", "T2"]
            weights_by_zone[zone] = (
                weights_by_zone.get(zone, 0) + np.isin(FAULTS, fault_types) / len(fault_types) / has_fault.sum()
            )
    for zone in (*FAULTS, "DT"):
        assert PERCENT_BY_ZONE[zone] == pytest.approx(
            100 * weights_by_zone[zone] / weights_by_zone[zone].sum(), abs=0.51
        )
