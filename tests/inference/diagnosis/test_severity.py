"""Severity scales, and the deltas and rates that they use."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor import api
from monitor.api import Transformer
from monitor.domain.timestamps import DAY_S, YEAR_S, parse_time

pytestmark = pytest.mark.filterwarnings("error")

NOW_S = parse_time("2026-06-01")
BASELINE_PPM = {"h2": 60, "ch4": 30, "c2h6": 5, "c2h4": 10, "c2h2": 0, "co": 20, "co2": 50}
LOW_PPM = BASELINE_PPM | {"h2": 10, "ch4": 5}


def assess_history(months, gases, **transformer_fields):
    time_s = NOW_S + np.array(months) * YEAR_S / 12
    return api.assess(api.gases(**gases), Transformer(**transformer_fields), time_s=time_s)


def get_ieee_statuses(assessment):
    return "".join(assessment.severity["ieee_status"].codes)


@pytest.mark.parametrize(
    ("gases", "transformer_fields", "expected_status"),
    [
        ({"o2": 6000, "n2": 60000}, {"commissioned": 2004}, "1"),
        ({"o2": 13200, "n2": 60000}, {"commissioned": 2004}, "2"),
        ({"o2": 13200, "n2": 60000, "ch4": 31}, {"commissioned": 1991}, "3"),
        ({"o2": 12000, "n2": 60000}, {}, "1"),  # exactly 0.2
        ({}, {}, "2"),
        ({}, {"sealed": True}, "1"),
        ({"o2": 30000, "n2": 60000}, {"sealed": True}, "2"),  # the measurement overrides the configuration
        ({"h2": 80}, {"sealed": True}, "1"),  # on the limit
        ({"ch4": 60}, {"sealed": True, "commissioned": 2017}, "2"),
        ({"ch4": 60}, {"sealed": True, "commissioned": 2016}, "1"),
    ],
)
def test_ieee_status_depends_on_level_o2_n2_and_age(gases, transformer_fields, expected_status):
    assert get_ieee_statuses(assess_history([0], BASELINE_PPM | gases, **transformer_fields)) == expected_status


def test_high_rate_gives_status_3_pending_confirmation():
    gases = LOW_PPM | {"h2": [10, 20, 30], "n2": 60000}
    assert get_ieee_statuses(assess_history([0, 3, 6], gases | {"o2": 6000})) == "111"
    breathing_assessment = assess_history([0, 3, 6], gases | {"o2": 18000})
    assert breathing_assessment.trend.rates_ppm_per_year[2, 0] == pytest.approx(40)
    assert get_ieee_statuses(breathing_assessment) == "113"
    assert breathing_assessment.action.codes[2] == "confirm"


def test_longer_span_has_the_lower_rate_limit():
    assert get_ieee_statuses(assess_history([0, 4.5, 9], LOW_PPM | {"h2": [10, 16, 22]})) == "111"
    assert get_ieee_statuses(assess_history([0, 6, 12], LOW_PPM | {"h2": [10, 18, 26]})) == "113"


def test_high_delta_gives_status_2():
    assert get_ieee_statuses(assess_history([0, 1], LOW_PPM | {"h2": [10.1, 35.1]})) == "11"
    assert get_ieee_statuses(assess_history([0, 1], LOW_PPM | {"h2": [10, 36]})) == "12"
    assert get_ieee_statuses(assess_history([0, 1], LOW_PPM | {"c2h2": [0, 0.5]})) == "12"


@pytest.mark.parametrize("months", [[0, 6], [0, 1, 3], [0, 20, 26], [0, 0, 6]])
def test_rate_requires_three_samples_over_4_to_24_months(months):
    assert np.isnan(assess_history(months, LOW_PPM | {"h2": np.arange(len(months))}).trend.rates_ppm_per_year).all()


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 500)), min_size=1, unique_by=lambda sample: sample[0]))
def test_rates_are_least_squares_slopes_in_any_order(samples):
    months, h2 = np.array(samples).T
    trend = assess_history(months, LOW_PPM | {"h2": h2}).trend
    for row_index, month in enumerate(months):
        window_samples = sorted(sample for sample in samples if month - 24 <= sample[0] <= month)[-6:]
        has_rate = len(window_samples) >= 3 and month - window_samples[0][0] >= 4
        expected_rate = 12 * np.polyfit(*np.array(window_samples).T, 1)[0] if has_rate else np.nan
        assert trend.rates_ppm_per_year[row_index, 0] == pytest.approx(expected_rate, nan_ok=True, abs=1e-6)
        previous_sample = max((sample for sample in samples if sample[0] < month), default=(0, np.nan))
        assert trend.deltas_ppm[row_index, 0] == pytest.approx(h2[row_index] - previous_sample[1], nan_ok=True)


def test_delta_skips_a_missing_value():
    assert assess_history([0, 1, 2], LOW_PPM | {"h2": [30, np.nan, 32]}).trend.deltas_ppm[2, 0] == 2


def test_each_asset_has_its_own_trend():
    ppm = api.gases(**LOW_PPM | {"h2": [1, 100, 3, 120]})
    trend = api.assess(ppm, time_s=[0, 1e7, 2e7, 3e7], assets=["A", "B", "A", "B"]).trend
    np.testing.assert_equal(trend.deltas_ppm[:, 0], [np.nan, np.nan, 2, 20])


def test_monitor_noise_does_not_raise_the_status():
    ppm = api.gases(**LOW_PPM | {"c2h2": [0.1, 0.3] * 20})
    assert set(get_ieee_statuses(api.assess(ppm, time_s=np.arange(40) * DAY_S))) == {"1"}


def test_iec_cigre_and_ieee_2008_severity_increase_with_hydrogen():
    gases = LOW_PPM | {"h2": [10, 140, 250, 300, 800]}
    untimed_severity = api.assess(api.gases(**gases)).severity
    assert untimed_severity["iec_typical"].codes.tolist() == ["normal", "normal", "alert", "alert", "alert"]
    assert untimed_severity["ieee_2008_condition"].codes.tolist() == ["1", "2", "2", "2", "3"]
    assert untimed_severity["cigre_level"].codes.tolist() == [
        *("typical", "above typical", "above intermediate 1", "above intermediate 2", "above pre-failure")
    ]
    assert assess_history([0, 3, 6, 9, 12], gases).severity["iec_typical"].codes[-1] == "alarm"


def test_iec_allows_more_acetylene_with_a_communicating_tap_changer():
    gases = LOW_PPM | {"c2h2": 100}
    assert assess_history([0], gases).severity["iec_typical"].codes[0] != "normal"
    assert assess_history([0], gases, tap_changer_communicates=True).severity["iec_typical"].codes[0] == "normal"
