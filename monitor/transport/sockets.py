"""Listening sockets, and an interruptible wait on a socket."""

import select
import socket
from contextlib import suppress

from monitor.config.section import Address
from monitor.errors import UserError


def open_listener(address: Address, table_name: str) -> socket.socket:
    """Return a socket that listens on `address`. Raises a UserError that names the configuration's `table_name`."""
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    except (OSError, TypeError) as error:  # TypeError: the host cannot be encoded
        cause = getattr(error, "strerror", error)
        raise UserError(f"{table_name}.listen: cannot listen on {address.host}:{address.port}: {cause}") from error


class Waker:
    """Lets one thread interrupt another's wait. A wake-up that comes before the wait is not lost."""

    def __init__(self) -> None:
        self._receiver, self._sender = socket.socketpair()
        self._receiver.setblocking(False)
        self._sender.setblocking(False)

    def wake(self) -> None:
        with suppress(OSError):  # the buffer is full of wake-ups, or the waker is closed
            self._sender.send(b"!")

    def wait(self, timeout_s: float, descriptor: int | None = None, events: int = select.POLLIN) -> None:
        """Block until `wake` is called, `descriptor` has one of the poll `events`, or `timeout_s` has passed."""
        poller = select.poll()  # select() fails on descriptors above 1023, which a site with many monitors has
        poller.register(self._receiver, select.POLLIN)
        if descriptor is not None:
            poller.register(descriptor, events)
        if any(ready_descriptor != descriptor for ready_descriptor, _ in poller.poll(max(timeout_s, 0) * 1000)):
            self._receiver.recv(4096)

    def close(self) -> None:
        self._receiver.close()
        self._sender.close()
