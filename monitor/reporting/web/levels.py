"""The concentration levels that readings are compared with in tables and charts."""

from math import inf
from typing import NamedTuple

from monitor.domain.quantities import QUANTITIES
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.limits import get_pre_failure_ppm, get_typical_ppm


class Limit(NamedTuple):
    name: str
    value: float


def get_typical_levels(transformer: Transformer) -> dict[str, float]:
    """Return the typical level in ppm of each quantity of `transformer`; infinite where there is none."""
    return dict(zip(QUANTITIES, get_typical_ppm(transformer).tolist(), strict=True))


def get_limits(quantity: str, transformer: Transformer) -> list[Limit]:
    """Return the limits of `quantity` in ascending order. A configured limit replaces an equal published one."""
    column_index = QUANTITIES.index(quantity)
    names_by_level = {
        float(get_typical_ppm(transformer)[column_index]): "typical",
        float(get_pre_failure_ppm(transformer)[column_index]): "pre-failure",
        dict(transformer.warning_ppm).get(quantity, inf): "warning",
        dict(transformer.critical_ppm).get(quantity, inf): "critical",
    }
    return [Limit(names_by_level[level], level) for level in sorted(names_by_level) if level < inf]
