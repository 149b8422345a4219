import msgspec
import pytest

from monitor.alerting.rules.banks import compare_banks
from monitor.domain.transformer import Transformer
from monitor.engine import Engine
from tests.alerting.helpers import (
    HEALTHY_PPM,
    get_model,
    make_sample,
)


def test_bank_comparison_names_the_differing_unit():
    engine = Engine([*(Transformer(name, bank="north") for name in "ABCD"), Transformer("E")], get_model())
    engine.process_batch(
        [
            make_sample(0, HEALTHY_PPM | {"h2": h2_ppm}, asset=name)
            for name, h2_ppm in zip("ABCE", (30, 40, 110, 900), strict=True)
        ]
    )
    (comparison,) = compare_banks(map(engine.get_status, "ABCDE"))
    encoded_comparison = msgspec.to_builtins(comparison)
    assert (encoded_comparison["compared"], encoded_comparison["left_out"]) == (["A", "B", "C"], ["D"])
    assert encoded_comparison["differences"] == [
        {"asset": "C", "gas": "h2", "unit": "ppm", "value": 110, "sisters": 35}
    ]
    assert comparison.summary == "C exceeds the other units of its bank: H2 110 ppm against 35."


@pytest.mark.parametrize(("co_ppm", "difference_count"), [(140, 0), (160, 1)])
def test_co_difference_must_exceed_100_ppm(co_ppm, difference_count):
    engine = Engine([Transformer(name, bank="north") for name in "AB"], get_model())
    engine.process_batch(
        [make_sample(0, HEALTHY_PPM | {"co": ppm}, asset=name) for name, ppm in [("A", 50), ("B", co_ppm)]]
    )
    (comparison,) = compare_banks(map(engine.get_status, "AB"))
    assert len(comparison.differences) == difference_count


@pytest.mark.parametrize(("co_ppm_per_day", "difference_count"), [(6, 0), (8, 1)])
def test_co_rate_difference_must_exceed_100_ppm_in_14_days(co_ppm_per_day, difference_count):
    engine = Engine([Transformer(name, bank="north") for name in "AB"], get_model())
    engine.process_batch([make_sample(0, HEALTHY_PPM, asset=name) for name in "AB"])
    statuses = [
        msgspec.structs.replace(engine.get_status(name), rates_ppm_per_day={"co": ppm_per_day})
        for name, ppm_per_day in [("A", 0), ("B", co_ppm_per_day)]
    ]
    (comparison,) = compare_banks(statuses)
    assert len(comparison.differences) == difference_count
