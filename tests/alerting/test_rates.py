"""The current rate of each gas: its accuracy, its stated interval, and that every output has the same one."""

import re

import numpy as np
import pytest

from monitor.domain.quantities import TRENDED_GASES
from tests.alerting.helpers import (
    ARC_MIX,
    HEALTHY_PPM,
    OPT100_NOISE_PPM,
    THERMAL_MIX,
    create_engine,
    generate_history,
    make_mark,
    make_ramp,
    make_sample,
    make_step,
)

STATED_RATE_PATTERN = re.compile(r"\(([\d.]+) ± ([\d.]+) ppm a day\)")


def iterate_alarms(samples, start_index):
    """Yield the status and the gas alarm after each of `samples` from `start_index`, while that alarm has rates."""
    engine = create_engine()
    engine.process_batch(samples[:start_index])
    for sample in samples[start_index:]:
        result = engine.process_batch([sample])
        status = engine.get_status("T1")
        assert list(status.rates_ppm_per_day.values()) == [rate for rate in result.rates_ppm_per_day[0] if rate == rate]
        if status.alarms and status.alarms[0].evidence.get("rates_ppm_per_day"):
            yield status, status.alarms[0]


@pytest.mark.parametrize(
    ("mix", "ppm_per_day", "cycle_hours", "noise"),
    [
        (THERMAL_MIX, 69, 4, 1),
        (ARC_MIX, 6, 8, 1),
        (THERMAL_MIX, 15, 4, OPT100_NOISE_PPM),
        ({"co": 1}, 25, 8, 1),
    ],
)
def test_stated_interval_holds_the_true_rate_about_95_percent_of_the_time(mix, ppm_per_day, cycle_hours, noise):
    evidence_hits, message_hits, last_errors = [], [], []
    for seed in range(8):
        ramp = make_ramp(mix, ppm_per_day, 20 + seed / 20)
        samples = generate_history(45 if "co" in mix else 28, ramp, cycle_hours=cycle_hours, noise=noise, seed=seed)
        for status, alarm in iterate_alarms(samples, 20 * 24 // cycle_hours):
            rates, uncertainties = alarm.evidence["rates_ppm_per_day"], alarm.evidence["rate_uncertainty_ppm_per_day"]
            assert rates == pytest.approx(status.rates_ppm_per_day, abs=1e-3)
            evidence_hits += [abs(rates[gas] - ppm_per_day * mix.get(gas, 0)) <= uncertainties[gas] for gas in rates]
            if match := STATED_RATE_PATTERN.search(alarm.message):
                true_rate = ppm_per_day * sum(mix.get(gas, 0) for gas in alarm.evidence["rising"])
                message_hits.append(abs(float(match[1]) - true_rate) <= float(match[2]))
        last_errors.append(max(uncertainties[gas] for gas in mix) / ppm_per_day)
    assert 0.92 < np.mean(evidence_hits) < 0.999
    assert np.mean(message_hits) > 0.92
    assert np.median(last_errors) < 0.2  # the interval is not simply wide


def test_rate_returns_to_zero_when_gassing_stops():
    *_, (status, alarm) = iterate_alarms(generate_history(30, make_ramp(THERMAL_MIX, 20, 20, 25)), 170)
    assert status.rates_ppm_per_day["c2h4"] == pytest.approx(0, abs=1)
    assert int(re.search(r"have risen by (\d+) ppm", alarm.message)[1]) == pytest.approx(100, abs=3)


@pytest.mark.parametrize("ppm", [5000, -30])
def test_outlier_does_not_change_the_rate(ppm):
    rates = create_engine().process_batch(generate_history(35, make_step({"h2": 1}, ppm, 30, 30.1))).rates_ppm_per_day
    assert np.nanmax(np.abs(rates[170:, 0])) < 0.1


def test_degassing_mark_ends_the_old_rate_at_once():
    engine = create_engine()
    engine.process_batch(generate_history(25, make_ramp(THERMAL_MIX, 20, 20)))
    assert STATED_RATE_PATTERN.search(engine.get_status("T1").alarms[0].message)
    assert engine.process_batch([make_mark(24.9, "degassed")]).events == []
    status = engine.get_status("T1")
    assert status.rates_ppm_per_day == status.alarms[0].evidence["rates_ppm_per_day"] == {}
    assert "a day" not in status.alarms[0].message

    degassed_ppm = {gas: ppm / 5 for gas, ppm in HEALTHY_PPM.items()}
    engine.process_batch([make_sample(25 + index / 6, degassed_ppm) for index in range(6)])
    assert engine.get_status("T1").rates_ppm_per_day == pytest.approx(dict.fromkeys(TRENDED_GASES, 0), abs=1e-6)
