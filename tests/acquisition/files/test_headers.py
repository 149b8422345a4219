"""Aliases and units come from the quantity table."""

import pytest

from monitor.acquisition.files.headers import parse_quantity_header, parse_unit
from monitor.domain.quantities import QUANTITY_TABLE, Quantity
from monitor.domain.units import IDENTITY, Unit

PER_UNIT = Unit(100.0)


@pytest.mark.parametrize("quantity", QUANTITY_TABLE.values(), ids=QUANTITY_TABLE)
def test_name_and_aliases_of_each_quantity_are_headers(quantity):
    for header in (quantity.name, *quantity.header_aliases.split()):
        assert parse_quantity_header(header).quantity == quantity.name


@pytest.mark.parametrize(
    ("text", "expected_unit"),
    [("Load (%)", IDENTITY), ("%", IDENTITY), ("Load [pu]", PER_UNIT), ("Load (ppb)", None), ("Load", None)],
)
def test_non_concentration_quantity_uses_only_its_own_units(monkeypatch, text, expected_unit):
    load = Quantity("load", "Load", unit="%", input_units={"pu": PER_UNIT})
    monkeypatch.setattr("monitor.acquisition.files.headers.QUANTITY_TABLE", {"load": load})
    assert parse_unit(text, "load") == expected_unit
