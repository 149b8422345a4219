"""Compares the sister units of a transformer bank. They share design, age and load, so an outlier is suspicious."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from msgspec import Struct, field

from monitor.domain.events import AssetStatus
from monitor.domain.quantities import FAULT_GASES
from monitor.inference.diagnosis.limits import SIGNIFICANT_PPM
from monitor.inference.diagnosis.reasons import QUANTITY_LABELS, join_words

_SISTER_RATIO = 2.0  # times the median of the other units
_SISTER_MIN_CO_DIFFERENCE_PPM = 100.0
_SISTER_RATE_HORIZON_DAYS = 14.0  # a difference in rate counts if it gives a significant level difference in this time
_MIN_DIFFERENCE_PPM = dict(zip(FAULT_GASES, (SIGNIFICANT_PPM / 2).tolist(), strict=True))
_MIN_DIFFERENCE_PPM |= {"co": _SISTER_MIN_CO_DIFFERENCE_PPM, "composite": _MIN_DIFFERENCE_PPM["h2"]}


class Difference(Struct, frozen=True):
    """A level or a rate of one transformer that is well above those of its sister units."""

    asset: str
    gas: str
    unit: str  # "ppm" or "ppm a day"
    value: float
    sister_median: float = field(name="sisters")


class BankComparison(Struct, frozen=True):
    """The result for one bank. Its JSON encoding is part of the output of `status`."""

    bank: str
    compared_assets: list[str] = field(name="compared")
    excluded_assets: list[str] = field(name="left_out")  # stale, out of service, or with no usable reading
    differences: list[Difference]
    summary: str


def compare_banks(statuses: Iterable[AssetStatus]) -> list[BankComparison]:
    """Compare the levels and rates in each of `statuses` with the median of the other units of its bank."""
    statuses_by_bank: dict[str, list[AssetStatus]] = defaultdict(list)
    for status in sorted(statuses, key=lambda status: status.asset):
        if status.bank is not None:
            statuses_by_bank[status.bank].append(status)
    return [_compare_units(bank, statuses_by_bank[bank]) for bank in sorted(statuses_by_bank)]


def _compare_units(bank: str, statuses: list[AssetStatus]) -> BankComparison:
    usable_statuses = [status for status in statuses if status.in_service and not status.stale and status.reading]
    compared_assets = [status.asset for status in usable_statuses]
    excluded_assets = [status.asset for status in statuses if status.asset not in compared_assets]
    levels_by_asset = {status.asset: status.reading for status in usable_statuses}
    rates_by_asset = {status.asset: status.rates_ppm_per_day for status in usable_statuses}
    differences = [
        *_find_differences(levels_by_asset, "ppm", 1.0),
        *_find_differences(rates_by_asset, "ppm a day", 1 / _SISTER_RATE_HORIZON_DAYS),
    ]
    if len(usable_statuses) < 2:
        summary = "Too few units have fresh readings to compare."
    elif differences:
        differing_assets = dict.fromkeys(difference.asset for difference in differences)
        summary = " ".join(_format_differences(asset, differences) for asset in differing_assets)
    else:
        summary = f"{join_words(compared_assets)} are alike."
    return BankComparison(bank, compared_assets, excluded_assets, differences, summary)


def _find_differences(
    values_by_asset: dict[str, dict[str, float]], unit: str, units_per_ppm: float
) -> Iterator[Difference]:
    """Yield each value that is well above its sisters'. `units_per_ppm` converts the minimum difference to `unit`."""
    for asset, values_by_gas in values_by_asset.items():
        for gas, min_difference_ppm in _MIN_DIFFERENCE_PPM.items():
            sister_values = [values[gas] for name, values in values_by_asset.items() if name != asset and gas in values]
            if gas in values_by_gas and sister_values:
                sister_median = max(median(sister_values), 0.0)
                limit = max(_SISTER_RATIO * sister_median, sister_median + units_per_ppm * min_difference_ppm)
                if values_by_gas[gas] > limit:
                    yield Difference(asset, gas, unit, values_by_gas[gas], sister_median)


def _format_differences(asset: str, differences: list[Difference]) -> str:
    phrases = [
        f"{QUANTITY_LABELS[difference.gas]} {round(difference.value, 1):g} {difference.unit} "
        f"against {round(difference.sister_median, 1):g}"
        for difference in differences
        if difference.asset == asset
    ]
    return f"{asset} exceeds the other units of its bank: {join_words(phrases)}."
