"""The server side of the control socket."""

import functools
import socket
import sqlite3
from contextlib import suppress

import msgspec

from monitor.daemon.control import (
    MAX_REQUEST_BYTES,
    REPLY_TIMEOUT_S,
    SOCKET_NAME,
    Request,
    ShowStatus,
    open_socket_address,
)
from monitor.daemon.requests import get_site_status, handle_request
from monitor.daemon.site import Site
from monitor.domain.timestamps import HOUR_S
from monitor.errors import UserError
from monitor.transport.sockets import Waker

CLIENT_TIMEOUT_S = 5.0


class ControlServer:
    """A Worker that serves one client at a time."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._waker = Waker()
        self._is_stopping = False
        self._listener = socket.socket(socket.AF_UNIX)
        socket_path = site.state_directory.path / SOCKET_NAME
        try:
            socket_path.unlink(missing_ok=True)  # stale, since this process holds the directory's lock
            with open_socket_address(site.state_directory.path) as address:
                self._listener.bind(address)
            socket_path.chmod(0o660)
        except OSError as error:
            raise UserError(f"cannot create the control socket {socket_path}: {error}") from error
        self._listener.listen()
        self._listener.setblocking(False)

    def run(self) -> None:
        with self._listener:
            while not self._is_stopping:
                self._waker.wait(HOUR_S, self._listener.fileno())
                with suppress(OSError), self._listener.accept()[0] as client, client.makefile("rb") as stream:
                    client.settimeout(CLIENT_TIMEOUT_S)
                    client.sendall(msgspec.msgpack.encode(self._build_reply(stream.read(MAX_REQUEST_BYTES))))
        self._waker.close()

    def stop(self) -> None:
        self._is_stopping = True
        self._waker.wake()

    def is_alive(self) -> bool:
        return True

    def _build_reply(self, encoded_request: bytes) -> dict[str, object]:
        try:
            request = msgspec.msgpack.decode(encoded_request, type=Request)
            if isinstance(request, ShowStatus):  # served from the cache, so that a busy commit loop does not delay it
                return {"result": get_site_status(self._site)}
            if write_error := self._site.loop.write_error:
                raise UserError(f"the state database cannot be written ({write_error}); free disk space first")
            future = self._site.loop.submit_call(functools.partial(handle_request, self._site, request))
            return {"result": future.result(REPLY_TIMEOUT_S)}
        except (UserError, ValueError, RecursionError, sqlite3.OperationalError) as error:
            return {"error": str(error)}
