"""The control protocol and its client: one request and one reply over a Unix socket in the state directory.

Access is controlled by the directory's permissions. The requests are tagged with their class names.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, field

from monitor.domain.events import AlarmEvent, AnyCommand, AssetStatus, Severity
from monitor.domain.health import Health
from monitor.domain.samples import Sample
from monitor.errors import UserError

SOCKET_NAME = "control.sock"
MAX_REQUEST_BYTES = 16 << 20
REPLY_TIMEOUT_S = 300.0
_MAX_SOCKET_PATH_BYTES = 100


class NotRunningError(UserError):
    """No daemon listens on the control socket."""


class ShowStatus(Struct, tag=True):
    pass


class SendTestAlarm(Struct, tag=True):
    asset: str
    severity: Severity
    duration_s: float
    by: str
    note: str


class AddHistory(Struct, tag=True):
    samples: list[Sample]


class LearnHistory(Struct, tag=True):
    """Ends an import: raises the alarms that are still active at the end of the history.

    If the detector needs a rebuild, each request runs one slice. The client repeats it while the result `is_pending`.
    """

    asset: str
    by: str
    note: str


Request = ShowStatus | SendTestAlarm | AddHistory | LearnHistory | AnyCommand


class SiteStatus(Struct):
    site: str
    transformers: list[AssetStatus]  # highest risk first
    daemon: AssetStatus
    health: Health


class RequestResult(Struct):
    events: list[AlarmEvent] = []
    added_count: int = field(default=0, name="added")
    conflict_count: int = field(default=0, name="conflicts")
    is_pending: bool = False
    is_deferred: bool = False  # the rebuild that an import needs cannot run now


class Reply(Struct):
    error: str | None = None
    result: msgspec.Raw = msgspec.Raw()


@contextmanager
def open_socket_address(state_dir: Path) -> Iterator[str]:
    """Yield the socket's address. A path over the limit of about 100 bytes is reached through a descriptor instead."""
    if len(os.fsencode(state_dir / SOCKET_NAME)) <= _MAX_SOCKET_PATH_BYTES:
        yield str(state_dir / SOCKET_NAME)
        return
    descriptor = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)


def send_request[T](state_dir: Path, request: Request, result_type: type[T]) -> T:
    """Send `request` to the daemon that runs on `state_dir`, and return its result. Raises UserError."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(REPLY_TIMEOUT_S)
        try:
            with open_socket_address(state_dir) as address:
                connection.connect(address)
            connection.sendall(msgspec.msgpack.encode(request))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                reply = msgspec.msgpack.decode(stream.read(), type=Reply)
        except FileNotFoundError, ConnectionRefusedError:
            raise NotRunningError(f"no daemon is running on {state_dir}; start it, or check --config") from None
        except PermissionError:
            raise UserError(f"this user may not use {state_dir}; use sudo, or join the daemon's group") from None
        except (OSError, msgspec.DecodeError) as error:
            raise UserError(f"the daemon did not answer ({error}); see its log") from None
    if reply.error is not None:
        raise UserError(reply.error)
    return msgspec.msgpack.decode(reply.result, type=result_type)
