"""The point table of every SCADA protocol. Names, offsets and codes are published: add new ones, and change none."""

from enum import Enum, IntEnum
from typing import NamedTuple

from monitor.domain.events import SEVERITY_RANKS
from monitor.domain.faults import FAULT_NAMES, FAULTS
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE, TRENDED_GASES, Quantity

type PointValue = bool | int | float | str | None  # None: unknown


class PointType(Enum):
    FLAG = "flag"
    CODE = "code"
    SECONDS = "seconds"
    NUMBER = "number"
    TIME = "time"
    TEXT = "text"


class OpcQuality(IntEnum):
    """The values of the quality point. With OPC's codes, a register that a master has never read means BAD."""

    BAD = 0
    UNCERTAIN = 64
    GOOD = 192


class Point(NamedTuple):
    name: str
    type: PointType
    offset: int | None  # in its block of Modbus registers; None: Sparkplug only
    description: str
    unit: str = ""
    codes: str = ""
    siml_name: str = ""
    in_sparkplug: bool = True


FAULT_CODES: dict[str | None, int] = {name: code for code, name in enumerate((None, *FAULTS))}
QUANTITY_BITS = {quantity: bit for bit, quantity in enumerate(QUANTITIES[:15])}  # the value bits of an int16
NO_SAMPLE_AGE_S = 2**31 - 1
MAX_HEARTBEAT = 2**15 - 1

_SEVERITY_LEGEND = "; ".join(f"{code}={name or 'none'}" for name, code in SEVERITY_RANKS.items())
_FAULT_LEGEND = "; ".join(["0=none named", *(f"{FAULT_CODES[name]}={name} ({FAULT_NAMES[name]})" for name in FAULTS)])
_QUALITY_LEGEND = (
    "0=bad (no current, usable sample); 64=uncertain (a value is unusable, or a monitor alarm is active); 192=good"
)
_BIT_LEGEND = "; ".join(f"bit {bit}={quantity}" for quantity, bit in QUANTITY_BITS.items())
_UNKNOWN_LEGEND = "; -1=unknown"


def _define_flag(name: str, offset: int, description: str, siml: str = "") -> Point:
    return Point(name, PointType.FLAG, offset, description, codes="0=no; 1=yes", siml_name=siml)


def _define_siml_flag(siml: str, offset: int, description: str) -> Point:
    return _define_flag(f"SIML/{siml}", offset, description, siml)


def _define_reading(quantity: Quantity) -> Point:
    name = f"SIML/{quantity.siml_name}" if quantity.siml_name else f"DGA/{quantity.name.title().replace('_', '')}"
    description, ascii_unit = f"{quantity.label} ({quantity.name})", quantity.unit.replace("°", "deg")
    return Point(name, PointType.NUMBER, quantity.modbus_offset, description, ascii_unit, siml_name=quantity.siml_name)


HEARTBEAT = Point(
    "DGA/Heartbeat",
    PointType.CODE,
    0,
    f"Increments each second while the daemon is operational; {MAX_HEARTBEAT} is followed by 0",
    in_sparkplug=False,
)
QUALITY = Point("DGA/Quality", PointType.CODE, 0, "Quality of this transformer's points", codes=_QUALITY_LEGEND)
SEVERITY = Point(
    "DGA/Severity", PointType.CODE, 1, "Severity of the gas alarm", codes=_SEVERITY_LEGEND + _UNKNOWN_LEGEND
)
FAULT = Point("DGA/Fault", PointType.CODE, 2, "Fault type of the gas alarm", codes=_FAULT_LEGEND + _UNKNOWN_LEGEND)
GAS_ALARM = _define_siml_flag("GasInsAlm", 3, "The gas alarm is a warning or critical")
CRITICAL = _define_siml_flag("InsAlm", 4, "The gas alarm is critical")
ACTIVE = _define_flag(
    "DGA/Active", 5, "The gas alarm's cause is still present; a critical alarm stays latched until acknowledged"
)
UNACKNOWLEDGED = _define_flag("DGA/Unacknowledged", 6, "A warning or critical alarm is not acknowledged")
SHELVED = _define_flag("DGA/Shelved", 7, "An alarm is shelved")
MONITOR_SEVERITY = Point(
    "DGA/MonitorSeverity",
    PointType.CODE,
    8,
    "Highest severity of the monitor or daemon alarms",
    codes=_SEVERITY_LEGEND + _UNKNOWN_LEGEND,
)
TEST_SEVERITY = Point(
    "DGA/TestSeverity", PointType.CODE, 9, "Severity of a point-to-point test alarm", codes=_SEVERITY_LEGEND
)
IN_SERVICE = _define_flag("DGA/InService", 10, "The transformer is not marked out of service")
DIAGNOSIS = Point(
    "DGA/Diagnosis",
    PointType.CODE,
    11,
    "Fault type of the latest sample, alarm or not",
    codes=_FAULT_LEGEND + _UNKNOWN_LEGEND,
)
BELOW_DETECTION = Point(
    "DGA/BelowDetection", PointType.CODE, 12, "Values below detection, which read 0", codes=_BIT_LEGEND
)
ABOVE_RANGE = Point(
    "DGA/AboveRange", PointType.CODE, 13, "Values above range, which are lower bounds", codes=_BIT_LEGEND
)
SAMPLE_AGE = Point(
    "DGA/SampleAge",
    PointType.SECONDS,
    14,
    "Age of the latest sample",
    "s",
    f"{NO_SAMPLE_AGE_S}=no sample",
    in_sparkplug=False,
)
CONFIDENCE = Point("DGA/Confidence", PointType.NUMBER, 16, "Probability of the gas alarm's fault type, from 0 to 1")
SAMPLE_TIME = Point("DGA/SampleTime", PointType.TIME, None, "Time of the latest sample")
MESSAGE = Point("DGA/Message", PointType.TEXT, None, "Message of the most severe alarm; empty if there is none")
ALARMS = Point("DGA/Alarms", PointType.TEXT, None, "Each alarm in full: the state topic's `alarms`, as JSON")
EVENT = Point("DGA/Event", PointType.TEXT, None, "Each alarm event: the alert topic's JSON; empty in a birth")

READINGS = {quantity.name: _define_reading(quantity) for quantity in QUANTITY_TABLE.values()}
RATES = {
    gas: Point(f"DGA/Rate/{gas.upper()}", PointType.NUMBER, 42 + 2 * column, f"Rate of change of {gas}", "ppm/day")
    for column, gas in enumerate(TRENDED_GASES)
}

# The points that are derived from one sample, and become stale with it.
SAMPLE_POINTS = (DIAGNOSIS, BELOW_DETECTION, ABOVE_RANGE, *READINGS.values(), *RATES.values(), SAMPLE_TIME)
GAS_ALARM_POINTS = (SEVERITY, FAULT, GAS_ALARM, CRITICAL, ACTIVE, CONFIDENCE)
_COMMON_ALARM_POINTS = (UNACKNOWLEDGED, SHELVED, MONITOR_SEVERITY, TEST_SEVERITY, MESSAGE, ALARMS, EVENT)

DAEMON_POINTS = (HEARTBEAT, *_COMMON_ALARM_POINTS)
TRANSFORMER_POINTS = tuple(
    sorted(
        (QUALITY, IN_SERVICE, SAMPLE_AGE, *GAS_ALARM_POINTS, *_COMMON_ALARM_POINTS, *SAMPLE_POINTS),
        key=lambda point: (point.offset is None, point.offset),
    )
)
