"""The outputs equal the recorded ones, apart from wording."""

import pytest

from tests.regression.recorders import FLEET_RECORDERS, RECORDERS, read_recording


def flatten_record(value, path=""):
    """Return each scalar of a nested JSON value by its path, in the order of the keys."""
    if not value or not isinstance(value, dict | list):
        return {path: repr(value) if isinstance(value, dict | list) else value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flatten_record(item, f"{path}/{key}").items()}


@pytest.mark.parametrize("name", RECORDERS)
def test_output_equals_recording(name, tmp_path, request):
    if name in FLEET_RECORDERS:
        request.getfixturevalue("data_directory")
    actual_records, expected_records = RECORDERS[name](tmp_path), read_recording(name)
    for index, pair in enumerate(zip(actual_records, expected_records, strict=False)):
        actual, expected = map(flatten_record, pair)
        assert list(actual) == list(expected), f"keys of record {index}"
        # The tolerance allows for another processor's floating-point rounding.
        expected |= {path: pytest.approx(leaf, rel=1e-9) for path, leaf in expected.items() if isinstance(leaf, float)}
        assert actual == expected, f"record {index}"
    assert len(actual_records) == len(expected_records)
