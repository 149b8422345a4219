"""The classic methods on published examples.

Pentagons: Duval and Lamarre, IEEE Electrical Insulation Magazine 30(6), 2014; Cheim, Duval and Haider, Energies
13:2859. Inspected faults: Duval and dePablo, IEEE Electrical Insulation Magazine 17(2), 2001. Other triangles: Duval's
2016 workbooks and IEEE C57.155 Annex H. Edge points: IEEE C57.104 working group, 2025. The other samples and codes
were derived from the standards' tables.
"""

import numpy as np
import pytest

from monitor import api
from tests.inference.helpers import build_ppm


def get_method_codes(ppm, *method_keys):
    """Return the first sample's codes, separated by spaces, with "-" for none."""
    codes_by_method = api.diagnose(ppm).methods
    return " ".join(codes_by_method[key][0] or "-" for key in method_keys)


@pytest.mark.parametrize(
    ("gases", "expected_centroid", "tolerance", "expected_codes"),
    [
        ((31, 192, 130, 31, 0), (-17.3, -9.1), 0.05, "T1 O T1 O - T1 -"),
        ((50, 120, 80, 60, 30), (-7.35, -5.79), 0.02, "T1 C D2 - - T1 -"),
        ((29, 204, 264, 17, 0), (-22.24, -4.26), 0.005, "T1 O T1 O - T1 -"),
        ((555, 1050, 489, 3520, 29), (6.29, -18.13), 0.005, "T3 T3-H T3 - T3 T3 T3"),
        ((754, 2647, 1127, 2590, 6), (-3.91, -14.63), 0.005, "T2 C T2 S C T2 T2"),
        ((2070, 31879, 1127, 38192, 55), (1.39, -25.29), 0.005, "T3 T3-H T3 - T3 T3 T3"),
        ((6, 46, 12, 9, 0), (-13.66, -15.93), 0.005, "T1 C T1 C - T1 -"),
    ],
)
def test_examples_of_the_pentagon_papers_give_their_centroids_and_zones(
    gases, expected_centroid, tolerance, expected_codes
):
    ppm = build_ppm(*gases)
    assert api.pentagon_centroid(ppm)[0] == pytest.approx(expected_centroid, abs=tolerance)
    duval_keys = ["duval_pentagon_1", "duval_pentagon_2", "duval_triangle_1", "duval_triangle_4", "duval_triangle_5"]
    assert get_method_codes(ppm, *duval_keys, "iec_60599", "rogers") == expected_codes


@pytest.mark.parametrize(
    ("gases", "expected_codes"),
    [
        ((37800, 1740, 249, 8, 8), "PD PD PD PD -"),
        ((9340, 995, 60, 6, 7), "PD PD PD - -"),
        ((305, 100, 33, 161, 541), "D1 D1 D1 D1 -"),
        ((2850, 1115, 138, 1987, 3675), "D2 D2 D2 D1+D2 D2"),
        ((440, 89, 19, 304, 757), "D2 D1 D1 D1+D2 D2"),
        ((1230, 163, 27, 233, 692), "D1 D1 D1 D1 D2"),
        ((6709, 10500, 1400, 17700, 750), "T3 T3 T3-H T3 T3"),
        ((2500, 10500, 4790, 13500, 6), "T3 T3 C T2 T2"),
    ],
)
def test_inspected_faults_give_the_expected_codes(gases, expected_codes):
    method_keys = ["duval_triangle_1", "duval_pentagon_1", "duval_pentagon_2", "iec_60599", "rogers"]
    assert get_method_codes(build_ppm(*gases), *method_keys) == expected_codes


@pytest.mark.parametrize(
    ("gases", "expected_codes"),
    [
        ((555, 1050, 489, 3520, 29), "thermal"),
        ((754, 2647, 1127, 2590, 6), "thermal"),
        ((2070, 31879, 1127, 38192, 55), "thermal"),
        ((37800, 1740, 249, 8, 8), "corona"),
        ((2850, 1115, 138, 1987, 3675), "arcing"),
        ((6709, 10500, 1400, 17700, 750), "thermal"),
        ((2500, 10500, 4790, 13500, 6), "thermal"),
        ((60, 200, 100, 90, 1), None),  # no gas is at twice its limit
        ((60, 300, 40, 400, 0), None),  # neither gas of C2H6/C2H2 is over its limit
    ],
)
def test_doernenburg_classifies_only_significant_gas_levels(gases, expected_codes):
    assert api.doernenburg(build_ppm(*gases)).codes[0] == expected_codes


@pytest.mark.parametrize(
    ("fluid", "gases", "expected_zone"),
    [
        (None, (2342, 3518, 12), "T3"),
        (None, (6.76, 9.07, 64.18), "N"),
        (None, (50, 9, 9), None),
        (None, (19, 22, 59), "X1"),
        (None, (62, 23, 15), "X3"),
        (None, (1, 10, 89), "D1"),
        ("soybean-ester", (55, 46, 226), "D1"),
        ("soybean-ester", (1, 2, 2), "D2"),
        ("soybean-ester", (2, 3, 2), "DT"),
        ("silicone", (600, 50, 2), "T1"),
        ("silicone", (200, 0, 0), "PD"),
        ("synthetic-ester", (42.41, 67.85, 1.5), "T2"),
        ("sunflower-ester", (19, 81, 0), "T2"),
    ],
)
def test_triangles_2_and_3_give_the_published_zones(fluid, gases, expected_zone):
    ppm = api.gases(ch4=gases[0], c2h4=gases[1], c2h2=gases[2])
    assert (api.duval_triangle_3(ppm, fluid) if fluid else api.duval_triangle_2(ppm)).codes[0] == expected_zone


@pytest.mark.parametrize("scale", [1, 0.07, 13.1])
@pytest.mark.parametrize(
    ("method", "gas_names", "points_by_zone"),
    [
        (
            api.duval_triangle_4,
            ("h2", "ch4", "c2h6"),
            {
                "O": "9,0,91 9,21,70 9,45,46 9,51,40",
                "C": "9,61,30 0,70,30 15,55,30 15,61,24 26,50,24 40,36,24 54,36,10 64,36,0 30,50,20",
                "PD": "85,15,0 84,15,1 91,8,1 97,2,1",
                "S": "15204,4627,1286",
            },
        ),
        (
            api.duval_triangle_5,
            ("ch4", "c2h4", "c2h6"),
            {
                "T2": "78,10,12 63,25,12 53,35,12 59,35,6 65,35,0",
                "T3": "43,45,12 37,49,14 36,50,14 21,65,14",
                "C": "10,70,20 315,274,151",
                "PD": "85,1,14 86,0,14 97,1,2",
                "O": "94,5,1",
            },
        ),
    ],
)
def test_boundary_points_give_the_published_zone_at_any_scale(method, gas_names, points_by_zone, scale):
    for zone, points in points_by_zone.items():
        columns = np.array([point.split(",") for point in points.split()], float).T * scale
        assert set(method(api.gases(**dict(zip(gas_names, columns, strict=True)))).codes) == {zone}


@pytest.mark.parametrize("scale", [1, 0.01, 0.37])
def test_triangle_1_matches_ieee_table_6_at_every_whole_percent(scale):
    def get_table_6_zone(ch4, c2h4, c2h2):
        conditions = {
            "PD": ch4 >= 98,
            "T1": c2h2 < 4 and c2h4 < 20,
            "T2": c2h2 < 4 and c2h4 < 50,
            "T3": c2h2 < 15 and c2h4 >= 50,
            "D1": c2h2 >= 13 and c2h4 < 23,
            "D2": c2h2 >= 29 or (c2h2 >= 13 and c2h4 < 40),
        }
        return next((zone for zone, is_match in conditions.items() if is_match), "DT")

    points = [(ch4, c2h4, 100 - ch4 - c2h4) for ch4 in range(101) for c2h4 in range(101 - ch4)]
    ch4, c2h4, c2h2 = np.array(points).T * scale
    findings = api.duval_triangle_1(api.gases(ch4=ch4, c2h4=c2h4, c2h2=c2h2))
    assert findings.codes.tolist() == [get_table_6_zone(*point) for point in points]


@pytest.mark.parametrize(
    ("gases", "expected_rogers_4", "expected_iec_1978"),
    [
        ((100, 50, 20, 10, 0), "normal", "normal"),
        ((1000, 50, 20, 10, 0), "PD", "PD"),
        ((1000, 50, 20, 10, 10), "PD", "PD"),
        ((100, 200, 300, 100, 0), "T1", "T1"),
        ((100, 200, 100, 200, 0), "T2", "T2"),
        ((100, 200, 100, 500, 0), "T3", "T3"),
        ((100, 50, 20, 10, 10), "D1", None),
        ((100, 50, 10, 100, 100), "D2", "D2"),
        ((100, 50, 10, 100, 400), "D2", "D1"),
    ],
)
def test_rogers_4_and_iec_599_match_their_tables(gases, expected_rogers_4, expected_iec_1978):
    assert api.rogers_4(build_ppm(*gases)).codes[0] == expected_rogers_4
    assert api.iec_599_1978(build_ppm(*gases)).codes[0] == expected_iec_1978


def test_ratio_within_rounding_error_of_a_limit_equals_the_limit():
    assert 0.3 / 3 < 0.1
    assert api.rogers(build_ppm(3, 0.3, 2, 1, 0)).codes[0] == "normal"  # PD needs CH4/H2 under 0.1


def test_zero_denominator_gives_an_undefined_or_infinite_ratio():
    assert api.rogers(build_ppm(100, 5, 3, 0, 0)).outcome(0) == (None, "both gases of a ratio are zero")
    assert api.rogers(build_ppm(0, 50, -0.0, 80, 0)).codes[0] == "T3"


def test_key_gas_classifies_the_typical_profiles():
    ppm = build_ppm([2, 0, 85, 60], [16, 0, 13, 5], [19, 0, 1, 2], [63, 0, 1, 3], [0, 0, 0, 30], co=[0, 92, 0, 0])
    assert api.key_gas(ppm).codes.tolist() == ["hot-oil", "hot-paper", "corona", "arcing"]


def test_supplementary_ratios_give_each_code():
    oxide_ppm = api.gases(co=[1500, 400, 500, 400, np.nan], co2=[3000, 800, 12000, 3000, 3000])
    assert api.co2_co(oxide_ppm).codes.tolist() == ["paper-fault", "paper-possible", "paper-ageing", "normal", None]
    air_ppm = api.gases(o2=[12800, 16000, 32000, np.nan], n2=64000)
    assert api.o2_n2(air_ppm).codes.tolist() == ["sealed", "depleted", "breathing", None]
    assert api.c2h2_h2(api.gases(c2h2=[90, 90, 1], h2=[20, 200, 0])).codes.tolist() == ["tap-changer", "normal", None]


def test_nei_and_tdcg_match_reference_values():
    ppm = build_ppm(50, 120, 80, 60, 30, co=500, co2=5000)
    assert api.nei_oil_kj_per_kl(ppm)[0] == pytest.approx(1.4017, abs=1e-4)
    assert api.nei_paper_kj_per_kl(ppm)[0] == pytest.approx(9.0045, abs=1e-4)
    assert api.tdcg_ppm(ppm)[0] == 840
    assert np.isnan(api.tdcg_ppm(build_ppm(50, 120, 80, 60, 30))[0])


def test_published_solubility_gives_100_percent_saturation():
    ppm = api.gases(water=[55, 121, 242, 446, 772], oil_temperature=[20, 40, 60, 80, 100])
    assert api.relative_saturation_percent(ppm) == pytest.approx(100, abs=1.5)
