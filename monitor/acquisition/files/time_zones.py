"""Converts local times to UTC, including the hours that daylight saving time skips or repeats."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
lazy import zoneinfo

import numpy as np

from monitor.domain.arrays import Floats
from monitor.domain.timestamps import DAY_S
from monitor.errors import UserError


def parse_time_zone(name: str) -> tzinfo:
    """Return the zone for `name`: an IANA name, or a fixed offset such as +05:30 or UTC-5."""
    if match := re.fullmatch(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name, re.IGNORECASE):
        return timezone(int(match[1] + "1") * timedelta(hours=int(match[2]), minutes=int(match[3] or 0)))
    try:
        return zoneinfo.ZoneInfo(name.upper() if name.lower() == "utc" else name)
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        raise UserError(
            f"--timezone must be a zone such as Europe/London, or an offset such as +05:30, got {name!r}"
        ) from None


class LocalTimeConverter:
    """Converts one file's local times in `zone`. They must be passed in file order, which resolves repeated hours."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = zone
        self._previous_time_s: dict[str, float] = {}  # by asset
        self._is_descending: dict[tuple[str, float], bool] = {}  # by asset and local day

    def to_utc(self, local_s: Floats, assets: list[str]) -> tuple[Floats, list[int]]:
        """Convert `local_s`, in seconds since the local epoch, for the rows of `assets`.

        Returns the UTC times, with NaN for a nonexistent local time, and the indices of the ambiguous local times.
        """
        # The offset is computed per row only on the days when it changes.
        midnights_s, day_indices = np.unique(local_s // DAY_S * DAY_S, return_inverse=True)
        day_offsets_s = [
            (self._compute_offset_s(midnight_s, fold=0), self._compute_offset_s(midnight_s + DAY_S, fold=1))
            for midnight_s in midnights_s.tolist()
        ]
        offsets_s = np.array(day_offsets_s)[day_indices]
        earlier_s, later_s = local_s - offsets_s[:, 0], local_s - offsets_s[:, 1]
        for index in np.flatnonzero(earlier_s != later_s).tolist():
            earlier_s[index] = local_s[index] - self._compute_offset_s(local_s[index], fold=0)
            later_s[index] = local_s[index] - self._compute_offset_s(local_s[index], fold=1)
        time_s = np.where(earlier_s > later_s, np.nan, earlier_s)

        ambiguous_indices = np.flatnonzero(earlier_s < later_s).tolist()
        start_index = 0
        for index in ambiguous_indices:
            self._record_times(assets[start_index:index], time_s[start_index:index])
            day = local_s[index] // DAY_S
            time_s[index] = self._resolve_ambiguous_time(assets[index], day, earlier_s[index], later_s[index])
            start_index = index
        self._record_times(assets[start_index:], time_s[start_index:])
        return time_s, ambiguous_indices

    def _record_times(self, assets: list[str], time_s: Floats) -> None:
        self._previous_time_s.update(zip(assets, time_s.tolist(), strict=True))

    def _resolve_ambiguous_time(self, asset: str, day: float, earlier_s: float, later_s: float) -> float:
        """Choose the time that continues the order, ascending or descending, of the asset's previous rows."""
        previous_s = self._previous_time_s.get(asset, -np.inf)
        if self._is_descending.setdefault((asset, day), previous_s > later_s):
            return later_s if later_s < previous_s else earlier_s
        return earlier_s if earlier_s > previous_s else later_s

    def _compute_offset_s(self, local_s: float, fold: int) -> float:
        local_time = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=local_s)
        return (local_time.replace(tzinfo=self._zone, fold=fold).utcoffset() or timedelta()).total_seconds()
