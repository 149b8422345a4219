"""Header interpretation, the search for the header row, column mapping and asset names."""

import pytest

from monitor.acquisition.files.headers import parse_quantity_header
from monitor.errors import UserError

HEADERS_BY_QUANTITY = {
    "h2": [
        "H2",
        " h₂ ",
        "MAIN: Hydrogen (ppm)",
        "H2_ppm",
        "H2ppm",
        "HydrogenPPM",
        "DGA.H2",
        "Ｈ２（ｐｐｍ）",
        "Hydrogène",
    ],
    "ch4": ["CH4 [µL/L]", "methane ul/l", "Methane (CH4)", "CH4 % v/v"],
    "c2h6": ["Ethane", "C₂H₆", "C_2H_6"],
    "c2h4": ["Ethylene", "ethene", "c2h4Value"],
    "c2h2": ["ACETYLENE", "C2H2 (ml/m³)", "dissolvedAcetylene"],
    "co": ["CO", "Carbon Monoxide", "carbon_monoxide", "CarbonMonoxide"],
    "co2": ["CO2", "CO₂", "CO 2", "CO_2", "C02", "Carbon dioxide"],
    "water": ["H2O", "Moisture (mg/kg)", "Water content ppm"],
    "oil_temperature": ["oil_temperature", "Top Oil Temp (°C)", "OilTempF", "Temperature"],
}
NON_QUANTITY_HEADERS = [
    *(
        "CO2/CO",
        "C2H2 / C2H4",
        "O2:N2",
        "ch4_h2",
        "CO2 ratio",
        "H2 (ppm/day)",
        "H2 ppm/d",
        "H2 ppm/24h",
        "H2 ROC",
        "H2 ppm/mo",
        "O2 (ml/100ml)",
    ),
    *("ΔH2", "H2 limit", "C2H2 Alarm", "h2_quality", "TDCG", "TDCG (H2+CO)", "Water (%RS)", "Moisture %", "H2 mg/kg"),
    *("Relative saturation", "Ambient temperature", "Winding temp", "Ethane (C2H4)", "Condition", "Company", "C3H8"),
]


@pytest.mark.parametrize("quantity", HEADERS_BY_QUANTITY)
def test_header_aliases_map_to_their_quantity(quantity):
    headers = HEADERS_BY_QUANTITY[quantity]
    quantity_by_header = {header: getattr(parse_quantity_header(header), "quantity", None) for header in headers}
    assert quantity_by_header == dict.fromkeys(headers, quantity)


def test_derived_columns_are_not_quantities():
    assert [header for header in NON_QUANTITY_HEADERS if parse_quantity_header(header)] == []


def test_header_units_are_converted(read_samples):
    result = read_samples("H2 (ppb),O2 %,CH4 µL/L,N2 (ml/l),Oil temp (°F)\n1500,0.12,7,55,212\n")
    assert result.values == {"h2": [1.5], "ch4": [7], "o2": [1200], "n2": [55000], "oil_temperature": [100]}


def test_value_that_overflows_in_conversion_is_unreadable(read_samples):
    result = read_samples("O2 %,CH4\n1e308,1\n")
    assert result.values == {"ch4": [1]}
    assert "cannot read '1e308' as o2" in result.warnings


def test_first_table_with_five_rows_is_not_skipped_as_limits(read_samples):
    with pytest.raises(UserError, match="row 7 begins a table"):
        read_samples("h2,ch4\n" + "1,2\n" * 5 + "date,h2,ch4\n2024-01-01,1,2\n")


def test_unit_row_is_merged_into_the_header(read_samples):
    result = read_samples("Date,H2,H2,O2,Oil temp\n,ppm,ppm/day,%,°F\n2024-01-01,10,2,1.5,32\n")
    assert (result.values, result.row_numbers) == ({"h2": [10], "o2": [15000], "oil_temperature": [0]}, [3])


def test_relative_percentages_are_rejected(read_samples):
    with pytest.raises(UserError, match="share of the total"):
        read_samples("%CH4,%C2H4,%C2H2\n20,30,50\n")
    assert read_samples("CH4,%CH4,H2\n20,30,50\n").values == {"h2": [50], "ch4": [20]}


def test_duplicate_gas_columns_require_a_selection(read_samples):
    text = "MAIN: H2,MAIN: CH4,LTC: H2,LTC: CH4\n1,2,3,4\n"
    with pytest.raises(UserError, match=r"#1 'MAIN: H2' and #3 'LTC: H2' are both h2.*--column h2=#1"):
        read_samples(text)
    assert read_samples(text, columns_with="ltc").values == {"h2": [3], "ch4": [4]}
    assert read_samples(text, columns=(("h2", "#3"), ("Methane", "main ch4"))).values == {"h2": [3], "ch4": [2]}


def test_header_without_unknown_words_is_preferred_and_reported(read_samples):
    result = read_samples("H2 other,H2 (ppm),Utility Co,CH4\n1,2,Acme,3\n")
    assert result.values == {"h2": [2], "ch4": [3]}
    assert "h2 from 'H2 (ppm)', not 'H2 other'" in result.warnings


def test_missing_gas_columns_are_reported(read_samples):
    assert "no column found for c2h6, c2h2, co2;" in read_samples("h2,ch4,c2h4,co,Acetlene\n1,2,3,4,5\n").warnings


def test_column_option_maps_any_role(read_samples):
    columns = (("h2", "g1"), ("o2", "G2 (%)"), ("time", "t"), ("asset", "who"), ("label", "what"), ("ch4", ""))
    result = read_samples(
        "Title\nwho;t;G1;G2 (%);what;CH4\nA;2024-05-06;7;1;D1;9\n", columns=columns, text_roles=["label"]
    )
    assert (result.values, result.assets, result.texts) == ({"h2": [7], "o2": [10000]}, ["A"], {"label": ["D1"]})
    assert result.times == ["2024-05-06T00:00:00Z"]


@pytest.mark.parametrize("preamble", ["", "a;b;c\n"])
def test_columns_can_be_mapped_by_number(read_samples, preamble):
    result = read_samples(
        preamble + "2024-05-06;1;2\n2024-05-07;3;4\n", columns=(("h2", "#2"), ("ch4", "#3")), require_time=True
    )
    assert result.values == {"h2": [1, 3], "ch4": [2, 4]}


@pytest.mark.parametrize(
    ("column", "message"),
    [(("h3", "a"), "must be one of h2.*got 'h3'"), (("ch4", "b"), "'b' is not the header.*#2 'a'")],
)
def test_invalid_column_mapping_is_rejected(read_samples, column, message):
    with pytest.raises(UserError, match=message):
        read_samples("h2,a\n1,2\n", columns=(column,))


@pytest.mark.parametrize(
    "preamble",
    [
        "Acme Power Co\n\n",
        "sep=,\n",
        "Hydrogen and methane; exported 2024\nOil temperature,45\n",
        ",hydrogen,methane,ethane\nLimit,100,120,65\n\n",
        ",hydrogen,methane,ethane\n,100,120,65\n,700,400,100\n\n",
        "Sample,Gases,\n",
    ],
)
def test_rows_above_the_header_are_skipped(read_samples, preamble):
    result = read_samples(preamble + "Date,H2,CH4\n2024-01-01,1,2\n")
    assert (result.values, result.row_numbers) == ({"h2": [1], "ch4": [2]}, [preamble.count("\n") + 2])


def test_two_row_header_is_merged(read_samples):
    result = read_samples("Transformer,Date,Gases,\n,,H2,CH4\nT1,2024-01-01,1,2\n")
    assert (result.values, result.assets, result.times) == ({"h2": [1], "ch4": [2]}, ["T1"], ["2024-01-01T00:00:00Z"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("a,b\n1,2\n", "no gas column was found.*'a,b'.*--column"),
        ("h2,ch4\n", "no sample"),
        ("Gas,2023-01-01,2024-01-01\nH2,1,2\nCH4,1,2\nC2H2,0,0\n", "needs its own column"),
        ("date,gas,ppm\n2024-01-01,H2,1\n2024-01-01,CH4,1\n2024-01-01,CO,1\n", "needs its own column"),
    ],
)
def test_file_without_a_sample_table_is_rejected(read_samples, text, message):
    with pytest.raises(UserError, match=message):
        read_samples(text)


def test_asset_column_is_inferred_and_reported(read_samples):
    result = read_samples("Location,Unit,Transformer ID,H2\nYard,ppm,T1,1\n")
    assert result.assets == ["T1"]
    assert "asset from 'Transformer ID'" in result.warnings
    assert read_samples("Unit,H2\nppm,1\n").assets == [""]


def test_asset_name_is_filled_forward_within_its_group(read_samples, small_blocks):
    result = read_samples("asset,h2\nA,1\n" + ",2\n" * 50 + 'B,\n,3\n",4\n')
    assert result.assets == ["A"] * 51 + ["B"] * 2


def test_blank_asset_is_not_filled_when_names_recur(read_samples):
    result = read_samples("asset,h2\nA,1\nB,1\nA,1\n,2\nB,1\n")
    assert result.assets == ["A", "B", "A", "", "B"]
    assert "no transformer name (1): 5" in result.warnings


def test_asset_names_are_normalized(read_samples):
    assert set(read_samples("asset,h2\nTé 1,1\n té 1 ,1\nTe\u0301\xa01,1\n").assets) == {"Té 1"}


def test_substation_disambiguates_equal_asset_names(read_samples):
    text = "Substation,Transformer,Phase,H2\nNorth,T1,A,1\nSouth,T1,A,2\nSouth,T2,B,3\n"
    assert read_samples(text).assets == ["North/T1", "South/T1", "South/T2"]
    assert read_samples(text.replace("South,T1", "North,T1")).assets == ["T1", "T1", "T2"]
    assert read_samples(text, columns=(("asset", "transformer"), ("asset", "phase"))).assets == ["T1/A", "T1/A", "T2/B"]


def test_requested_text_columns_are_returned(read_samples):
    result = read_samples(
        "H2,Fault type,Oil type,Batch\n1, D1 ,FR3,7\n", text_roles=["label", "fluid", "batch", "source"]
    )
    assert result.texts == {"label": ["D1"], "fluid": ["FR3"], "batch": ["7"]}


def test_unit_column_with_a_unit_other_than_ppm_is_rejected(read_samples):
    assert read_samples("H2,Unit\n1,ppm\n2,µL/L\n").h2 == [1, 2]
    with pytest.raises(UserError, match="row 3 states its own unit"):
        read_samples("H2,Unit\n1,ppm\n2000,ppb\n")
