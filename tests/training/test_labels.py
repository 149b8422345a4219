"""Parsing of fault labels."""

import pytest

from monitor.training.labels import parse_label


@pytest.mark.parametrize(
    ("texts", "expected_label"),
    [
        (["PD", " pd ", "P.D.", "Partial Discharge", "corona", "局部放电"], "PD"),
        (["d1", "D-1", "Low energy discharge", "Discharge of low energy", "D1 - sparking", "Spark discharge"], "D1"),
        (["D2", "arcing", "High-Energy Discharge", "d2: arc"], "D2"),
        (["T1", "Thermal fault <300°C", "thermal fault, T < 300 ℃", "Low-temperature overheating"], "T1"),
        (["t2", "Thermal 300-700 C", "thermal fault of 300–700 °C", "Middle-temperature overheating"], "T2"),
        (["T3", "T>700", "high temperature thermal fault", "T3 (thermal fault above 700 °C)"], "T3"),
        (["T12", "t1/t2", "T1 or T2", "T1-T2", "T2+T1", "Low/Middle-temperature overheating"], "T1/T2"),
        (["N", "normal", "No fault", "NF"], "N"),
        (["1", "", "DT", "fault", "not arcing", "T4", "High", "D1 (arcing)", "-"], None),
    ],
)
def test_spellings_parse_to_the_expected_classes(texts, expected_label):
    expected_classes = expected_label and tuple(expected_label.split("/"))
    assert {text: parse_label(text) for text in texts} == dict.fromkeys(texts, expected_classes)
