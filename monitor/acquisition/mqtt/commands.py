"""Commands from SCADA that acknowledge, shelve or unshelve alarms."""

from typing import Annotated, Literal

import msgspec

from monitor.acquisition.mqtt.payloads import PayloadError, parse_json, reject_message
from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET, MAX_SHELVING_HOURS, Acknowledge, AnyCommand, Shelve, Unshelve
from monitor.domain.timestamps import HOUR_S, parse_time
from monitor.storage.records import Reject
from monitor.transport.mqtt_connection import ReceivedMessage, build_site_topic

# A delayed command could apply to an alarm that its sender never saw.
MAX_COMMAND_AGE_S = 300.0

ShortText = Annotated[str, msgspec.Meta(max_length=500)]


class CommandPayload(msgspec.Struct, forbid_unknown_fields=True):
    """The payload of the command topic."""

    command: Literal["acknowledge", "ack", "shelve", "unshelve"]
    by: ShortText = "SCADA"
    note: ShortText = ""
    alarm: ShortText | None = None
    hours: Annotated[float, msgspec.Meta(gt=0, le=MAX_SHELVING_HOURS)] | None = None
    time: ShortText | None = None


def parse_command(asset: str, payload: bytes, now_s: float) -> AnyCommand:
    """Return the command for `asset` in `payload`, dated `now_s`. Raises PayloadError if it is invalid or expired."""
    try:
        request = msgspec.convert(parse_json(payload), CommandPayload)
        age_s = now_s - parse_time(request.time) if request.time else 0.0
    except ValueError as error:
        raise PayloadError(f"invalid command: {error}") from None
    if age_s > MAX_COMMAND_AGE_S:
        raise PayloadError(
            f"the command is {age_s:.0f} s old according to `time`; the limit is {MAX_COMMAND_AGE_S:g} s"
        )
    for key, text in ("by", request.by), ("note", request.note), ("alarm", request.alarm or ""):
        if not text.isprintable():
            raise PayloadError(f"`{key}` must be one line of printable text, got {text[:40]!r}")

    sender, note, alarm = f"{request.by} (over MQTT)", request.note, request.alarm
    if request.command != "shelve":
        command_type = Unshelve if request.command == "unshelve" else Acknowledge
        return command_type(asset=asset, time_s=now_s, by=sender, note=note, alarm=alarm)
    if request.hours is None:
        raise PayloadError("the shelve command needs `hours`")
    return Shelve(asset=asset, time_s=now_s, by=sender, note=note, alarm=alarm, duration_s=request.hours * HOUR_S)


class CommandRouter:
    """Converts the messages on each asset's command topic to commands."""

    role = "commands"  # part of the client id and the condition name
    is_persistent = False  # a command that was queued during an outage could apply to a later alarm
    needs_retain_flag = True  # to reject a retained command even when it arrives live

    def __init__(self, config: Config) -> None:
        assets = [DAEMON_ASSET, *config.transformers_by_name]
        self._assets_by_topic = {build_site_topic(config.site, asset, "command"): asset for asset in assets}
        self.topic_filters = list(self._assets_by_topic)

    def route_message(self, message: ReceivedMessage, now_s: float) -> AnyCommand | Reject | None:
        """Return the command in `message`, received at `now_s`; a Reject if it is invalid; None to ignore it."""
        asset = self._assets_by_topic.get(message.topic)
        if asset is None or not message.payload:
            return None
        try:
            if message.retain:
                raise PayloadError("a retained command is not executed; publish it without the retain flag")
            return parse_command(asset, message.payload, now_s)
        except PayloadError as error:
            return reject_message(asset, message, error, now_s)
