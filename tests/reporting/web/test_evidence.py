"""The formatting of an alarm's evidence."""

from monitor.reporting.web.evidence import format_evidence


def test_rates_within_their_uncertainty_are_omitted_and_unknown_keys_are_displayed():
    evidence = {
        "rates_ppm_per_day": {"c2h2": 4.0, "co": 0.5},
        "rate_uncertainty_ppm_per_day": {"c2h2": 0.3, "co": 2.0},
        "load_percent": 81.0,
    }
    assert format_evidence(evidence) == [("Rates, ppm a day", ["C₂H₂ +4 ± 0.3"]), ("Load percent", ["81"])]
