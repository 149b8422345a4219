"""Formats the dga_gas, dga_diagnosis, dga_alarm and dga_health measurements in InfluxDB's line protocol.

The lines are formatted here rather than by influxdb-client's Point class, which costs more than the rest of a reading's
processing. Every number is written as a float, so that a field's type never changes.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

import msgspec
import numpy as np

from monitor.alerting.batch_result import BatchResult
from monitor.domain.events import DAEMON_ASSET, SEVERITY_RANKS, AlarmEvent, AssetStatus
from monitor.domain.faults import FAULTS
from monitor.domain.health import Health
from monitor.domain.quantities import QUANTITIES, TRENDED_GASES
from monitor.domain.samples import Quality
from monitor.domain.timestamps import parse_time
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.limits import get_typical_ppm

type _Fields = dict[str, str | float | None]

_TAG_ESCAPES = str.maketrans({",": r"\,", " ": r"\ ", "=": r"\=", "\\": "/", "\n": r"\ "})
_STRING_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": " ", "\r": " "})

# InfluxDB's cost is per field, and most samples have no fault. The methods' results mean nothing for those samples, so
# they carry only the zones that the dashboards plot.
_PLOTTED_METHODS = ("duval_triangle_1", "duval_pentagon_1")
_DIAGNOSIS_FLOAT_FIELDS = (
    *(f"p_{fault.lower()}" for fault in FAULTS),
    *("triangle_x", "triangle_y", "pentagon_x", "pentagon_y"),
    *(f"rate_{gas}" for gas in TRENDED_GASES),
)
_DIAGNOSIS_DECIMALS = 4
# Attributes of AlarmEvent and of Health that are written as fields of the same name.
_ALARM_STRING_FIELDS = (
    *("id", "alarm", "kind", "event", "severity", "fault", "family"),
    *("message", "action", "by", "model", "configuration"),
)
_DAEMON_HEALTH_FIELDS = ("uptime_s", "samples", "rejects", "free_mb", "database_mb")


@functools.lru_cache(maxsize=1 << 14)
def _format_tags(site: str, asset: str, source: str = "") -> str:
    tags = f"asset={asset.translate(_TAG_ESCAPES)},site={site.translate(_TAG_ESCAPES)}"
    return f"{tags},source={source}" if source else tags


def _to_nanoseconds(time_s: float) -> int:
    """Round to microseconds first: a float epoch time is not more precise than that."""
    return round(time_s * 1e6) * 1000


def _format_fields(fields: Mapping[str, str | float | None]) -> str:
    """Return the field set for the strings and finite numbers in `fields`."""
    return ",".join(
        f'{key}="{value.translate(_STRING_ESCAPES)}"' if isinstance(value, str) else f"{key}={float(value)!r}"
        for key, value in fields.items()
        if isinstance(value, str) or (value is not None and math.isfinite(value))
    )


def _format_float_fields(names: Sequence[str], values: Sequence[float]) -> str:
    """Return the field set for the finite `values`."""
    return ",".join([f"{name}={value!r}" for name, value in zip(names, values, strict=True) if math.isfinite(value)])


def _format_gas_fields(result: BatchResult) -> list[str]:
    """Return each sample's dga_gas field set, which is empty if it has no usable value."""
    field_sets = [_format_float_fields(QUANTITIES, values) for values in result.ppm.tolist()]
    is_above_range = result.quality == Quality.ABOVE_RANGE
    for row_index in np.flatnonzero(is_above_range.any(axis=1)):
        field_sets[row_index] += f',above_range="{" ".join(compress(QUANTITIES, is_above_range[row_index]))}"'
    return field_sets


@functools.lru_cache(maxsize=4096)  # few combinations of codes occur
def _format_code_fields(
    fault: str | None, family: str | None, method_names: tuple[str, ...], method_codes: tuple[str | None, ...]
) -> str:
    codes = dict(zip(method_names, method_codes, strict=True))
    if not fault:
        codes = {method: codes[method] for method in _PLOTTED_METHODS}
    code_fields = {key: code or "none" for key, code in ({"fault": fault} | codes).items()}
    return _format_fields({**code_fields, "family": family})


def _format_diagnosis_fields(result: BatchResult) -> list[str]:
    """Return each sample's dga_diagnosis field set."""
    code_fields = np.empty(len(result.samples), object)
    for diagnoses, row_indices in result.diagnosis_groups.values():
        codes_by_method = diagnoses.methods
        method_names = tuple(codes_by_method)
        code_rows = zip(*(codes.tolist() for codes in codes_by_method.values()), strict=True)
        faults, families = diagnoses.faults.tolist(), diagnoses.families.tolist()
        code_fields[row_indices] = [
            _format_code_fields(fault, family, method_names, method_codes)
            for fault, family, method_codes in zip(faults, families, code_rows, strict=True)
        ]

    probabilities = np.where(result.fault[:, None] < 0, np.nan, result.probabilities)
    float_table = np.hstack([probabilities, result.triangle_xy, result.pentagon_xy, result.rates_ppm_per_day])
    float_rows = float_table.round(_DIAGNOSIS_DECIMALS).tolist()
    float_fields = [_format_float_fields(_DIAGNOSIS_FLOAT_FIELDS, values) for values in float_rows]
    return [
        f"{codes},{floats}" if floats else codes
        for codes, floats in zip(code_fields.tolist(), float_fields, strict=True)
    ]


def format_sample_lines(site: str, result: BatchResult) -> list[str]:
    """Return a dga_gas line and a dga_diagnosis line for each sample of `result` that has a usable value."""
    if not result.samples:
        return []
    lines = []
    rows = zip(result.samples, _format_gas_fields(result), _format_diagnosis_fields(result), strict=True)
    for sample, gas_fields, diagnosis_fields in rows:
        if gas_fields:
            tags, time_ns = _format_tags(site, sample.asset, sample.source), _to_nanoseconds(sample.time_s)
            lines += [f"dga_gas,{tags} {gas_fields} {time_ns}", f"dga_diagnosis,{tags} {diagnosis_fields} {time_ns}"]
    return lines


def format_alarm_line(site: str, event: AlarmEvent) -> str:
    """Return the dga_alarm line for `event`."""
    # Points with equal tags and time overwrite each other, and one sample may cause several events.
    tags = f"{_format_tags(site, event.asset)},sequence={event.sequence}"
    fields = {key: getattr(event, key) for key in _ALARM_STRING_FIELDS} | {"level": SEVERITY_RANKS[event.severity]}
    time_ns = _to_nanoseconds(parse_time(event.time))
    return f"dga_alarm,{tags} {_format_fields(fields)},test={str(event.test).lower()} {time_ns}"


def format_health_lines(
    site: str, health: Health, statuses: Sequence[AssetStatus], transformers: Mapping[str, Transformer]
) -> Iterator[str]:
    """Yield a dga_health line with the current alarm state and counters for each of `statuses`.

    The lines have no timestamp, so the server's clock applies: a wrong gateway clock cannot hide an alarm or an outage.
    """
    for status in statuses:
        fields = _build_alarm_fields(status)
        if status.asset == DAEMON_ASSET:
            fields |= {key: getattr(health, key) for key in _DAEMON_HEALTH_FIELDS}
            fields |= {f"backlog_{name}": destination.backlog for name, destination in health.destinations.items()}
        else:
            fields |= {"fault": status.fault or "none", "family": status.family or "none"}
            fields |= {"confidence": status.confidence, "risk": status.risk}
            fields |= {"stale": status.stale, "in_service": status.in_service}
            fields |= msgspec.structs.asdict(health.assets[status.asset])
            fields |= _build_limit_fields(transformers[status.asset])
        yield f"dga_health,{_format_tags(site, status.asset)} {_format_fields(fields)}"


def _build_alarm_fields(status: AssetStatus) -> _Fields:
    alarms = status.non_test_alarms
    unsuppressed_alarms = [alarm for alarm in alarms if status.in_service and not alarm.shelved_until]
    monitor_levels = [SEVERITY_RANKS[alarm.severity] for alarm in alarms if alarm.kind == "monitor" and alarm.active]
    return {
        "level": SEVERITY_RANKS[status.severity],
        "monitor_level": max(monitor_levels, default=0),
        "unacknowledged": sum(not alarm.acknowledged for alarm in alarms),
        "critical_alarms": sum(alarm.severity == "critical" for alarm in unsuppressed_alarms),
        "message": status.most_severe_message,
    }


def _build_limit_fields(transformer: Transformer) -> _Fields:
    limits_by_level = {
        "typical": zip(QUANTITIES, get_typical_ppm(transformer).tolist(), strict=True),
        "warning": transformer.warning_ppm,
        "critical": transformer.critical_ppm,
    }
    return {f"{level}_{gas}": limit_ppm for level, limits in limits_by_level.items() for gas, limit_ppm in limits}


def format_heartbeat_line(site: str) -> str:
    """Return a line that any working server accepts. It has no timestamp, so no retention policy excludes it."""
    return f"dga_health,{_format_tags(site, DAEMON_ASSET)} heartbeat=1.0"
