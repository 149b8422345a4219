"""Converts the polls of one transformer's monitor into samples, and link, identity and device conditions."""

import math
import time
from collections.abc import Callable

import structlog

from monitor.acquisition.modbus.bus import Bus
from monitor.acquisition.modbus.decode import DeviceAlarm, Measurement
from monitor.acquisition.modbus.errors import ProfileMismatchError, ReadError, RequestRejectedError
from monitor.acquisition.modbus.link_health import LinkHealth
from monitor.acquisition.modbus.reader import MeasurementReader
from monitor.config.modbus import ModbusSource
from monitor.config.modbus_profile import AlarmFlag
from monitor.domain.events import AlarmKind, Condition, Severity
from monitor.domain.quantities import GASES, QUANTITIES
from monitor.domain.samples import Quality, Sample

type EmitCallback = Callable[[Sample | Condition], None]

_LINK_CONDITION, _IDENTITY_CONDITION = "link", "identity"
_DEVICE_ALARM_HINTS: dict[AlarmKind, str] = {
    "gas": "Compare the gas levels and rates with the limits that are set in the monitor.",
    "monitor": "Check the monitor's display, and look the signal up in its manual.",
}

log = structlog.get_logger()


def format_read_hint(source: ModbusSource, error: ReadError) -> str:
    """Return a sentence on what to check after a read of `source` has failed with `error`."""
    if isinstance(error, RequestRejectedError):
        return "Check the profile, unit and address_offset."
    link_items = "baud, parity, wiring and the port's permissions" if source.serial else "host, port and framing"
    return f"Check the monitor's power and cable, then the unit, {link_items}."


def _format_condition_name(flag: AlarmFlag) -> str:
    return f"device-{flag.name}"


class DevicePoller:
    """Polls the monitor of `asset` on request, and passes each sample and each changed condition to `emit`."""

    def __init__(
        self, asset: str, source: ModbusSource, bus: Bus, emit: EmitCallback, clock: Callable[[], float]
    ) -> None:
        self.asset = asset
        self.source = source
        self.reader = MeasurementReader(source, bus)
        self.counters = {"polls": 0, "poll_failures": 0, "polls_skipped": 0}
        self._profile = source.resolved_profile
        self._emit = emit
        self._clock = clock
        self._link_health = LinkHealth()
        self._gas_indices = [QUANTITIES.index(name) for name in GASES if name in self._profile.values]
        self._message_by_condition: dict[str, str | None] = {}  # as last emitted; None if inactive
        self._warm_up_end_s: dict[int, float] = {}  # monotonic, by quantity index

    def get_condition_names(self) -> set[str]:
        """Return the name of every condition that this poller can emit."""
        return {_LINK_CONDITION, _IDENTITY_CONDITION, *map(_format_condition_name, self._profile.alarms)}

    async def poll_monitor(self) -> None:
        """Read the monitor once. A failure is reported as a condition, not raised."""
        try:
            measurement = await self.reader.read_measurement()
        except ReadError as error:
            self._count_poll(has_failed=True)
            self._report_read_error(error)
        except ProfileMismatchError as error:
            self._count_poll(has_failed=True)
            self._report_link_up()
            if not self._is_condition_active(_IDENTITY_CONDITION):
                message = f"The monitor does not match its profile, so no samples are stored: {error}."
                self._set_condition(_IDENTITY_CONDITION, True, message, error.hint)
        else:
            self._count_poll(has_failed=False)
            self._report_link_up()
            self._set_condition(_IDENTITY_CONDITION, False, "The monitor matches its profile.")
            self._emit_measurement(measurement)

    def _count_poll(self, *, has_failed: bool) -> None:
        self.counters["polls"] += 1
        self.counters["poll_failures"] += has_failed

    def _report_read_error(self, error: ReadError) -> None:
        self._link_health.record_failure()
        if self._link_health.is_down and not self._is_condition_active(_LINK_CONDITION):
            message = f"The monitor at {self.source.link}, unit {self.source.unit_id} cannot be read: {error}."
            self._set_condition(_LINK_CONDITION, True, message, format_read_hint(self.source, error))

    def _report_link_up(self) -> None:
        self._link_health.record_success()
        self._set_condition(_LINK_CONDITION, False, "The monitor is responding.")

    def _emit_measurement(self, measurement: Measurement) -> None:
        now_s, quality = self._clock(), self._extend_warm_up(measurement.quality)
        self._emit(
            Sample(
                self.asset,
                measurement.time_s or now_s,
                measurement.values,
                quality,
                received_s=now_s,
                has_source_time=measurement.time_s is not None,
            )
        )
        # A monitor clears its gas alarms when it restarts or its values are invalid, although the gas remains.
        has_invalid_gases = self._has_invalid_gases(quality)
        for alarm in measurement.alarms:
            if alarm.is_active or alarm.flag.kind == "monitor" or not has_invalid_gases:
                self._report_device_alarm(alarm)

    def _has_invalid_gases(self, quality: bytes) -> bool:
        """Return whether the monitor's status invalidates any gas, or no gas is usable."""
        gas_qualities = [quality[index] for index in self._gas_indices]
        if not gas_qualities:
            return False
        return max(gas_qualities) >= Quality.UNRELIABLE or min(gas_qualities) >= Quality.MISSING

    def _extend_warm_up(self, quality: bytes) -> bytes:
        """Keep each WARMING_UP in `quality` for the profile's `warm_up_seconds` after its status has cleared."""
        warm_up_s = self._profile.warm_up_seconds
        if not warm_up_s:
            return quality
        now_s = time.monotonic()
        for index, code in enumerate(quality):
            if code == Quality.WARMING_UP:
                self._warm_up_end_s[index] = now_s + warm_up_s
        return bytes(
            Quality.WARMING_UP if now_s < self._warm_up_end_s.get(index, -math.inf) else code
            for index, code in enumerate(quality)
        )

    def _report_device_alarm(self, alarm: DeviceAlarm) -> None:
        flag = alarm.flag
        details = f": {', '.join(alarm.details)}" if alarm.details else ""
        message = f"The monitor's own '{flag.name}' signal is {'on' if alarm.is_active else 'off'}{details}."
        hint = _DEVICE_ALARM_HINTS[flag.kind] if alarm.is_active else ""
        self._set_condition(_format_condition_name(flag), alarm.is_active, message, hint, flag.severity, flag.kind)

    def _is_condition_active(self, name: str) -> bool:
        return self._message_by_condition.get(name) is not None

    def _set_condition(
        self,
        name: str,
        is_active: bool,
        message: str,
        hint: str = "",
        severity: Severity = "warning",
        kind: AlarmKind = "monitor",
    ) -> None:
        """Emit the condition `name`, unless it is unchanged since it was last emitted."""
        active_message = message if is_active else None
        if name in self._message_by_condition and self._message_by_condition[name] == active_message:
            return
        log.debug(message, asset=self.asset, condition=name)  # the resulting alarm is logged at a higher level
        self._message_by_condition[name] = active_message
        self._emit(Condition(self.asset, self._clock(), name, is_active, message, severity, kind, hint))
