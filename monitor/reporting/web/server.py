"""The worker that serves the local page with waitress, and its limits on connections.

waitress has only an inactivity timeout, which a client resets with every byte, and it stops accepting at its
connection limit. This module therefore runs waitress's event loop one iteration at a time, and between iterations
closes the connections that are past their deadline or that block a new one.
"""

import logging
import time
from math import inf
from typing import Any, override

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.server import BaseWSGIServer, create_server
from waitress.task import ErrorTask

from monitor.config.servers import is_loopback
from monitor.config.site import Config
from monitor.reporting.web.app import MAX_PENDING_PAGES, SECURITY_HEADERS, create_app
from monitor.storage.status_cache import StatusCache
from monitor.transport.sockets import open_listener

MAX_CONNECTIONS = 32
MAX_REQUEST_BYTES = 32 << 10  # for the headers, and for a body
TRANSFER_TIMEOUT_S = 10.0  # for receiving a whole request, and for sending a whole response
THREAD_COUNT = MAX_PENDING_PAGES + 1  # so that /health never waits for a page
_MAX_RESPONSE_BUFFER_BYTES = 16 << 20  # waitress writes a larger response to a temporary file
_DEADLINE_CHECK_INTERVAL_S = 0.5
_IDLE_POLL_TIMEOUT_S = 3600.0


class _SingleRequestParser(HTTPRequestParser):
    connection_close = True  # no keep-alive or pipelining, with which a client could hold a connection indefinitely


class _SecurityHeadersErrorTask(ErrorTask):
    """The response to a request that waitress rejects before it reaches the application."""

    @override
    def execute(self) -> None:
        self.response_headers = [*self.response_headers, *SECURITY_HEADERS.items()]
        super().execute()


class _Connection(HTTPChannel):
    """A connection that serves one request, with a deadline for the request and another for the response."""

    parser_class = _SingleRequestParser
    error_task_class = _SecurityHeadersErrorTask

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._deadline_s = time.monotonic() + TRANSFER_TIMEOUT_S
        self._has_started_response = False
        super().__init__(*args, **kwargs)

    @override
    def service(self) -> None:
        """Run the application. Called on a thread of waitress's pool."""
        self._has_started_response, self._deadline_s = True, inf
        try:
            super().service()
        finally:
            self._deadline_s = time.monotonic() + TRANSFER_TIMEOUT_S

    @override
    def handle_expt(self) -> None:
        """Close on TCP urgent data. waitress never reads it, so the event loop would spin."""
        self.handle_close()

    def is_awaiting_request(self) -> bool:
        return not self.requests and not self._has_started_response

    def is_expired(self) -> bool:
        return not self.requests and time.monotonic() > self._deadline_s


class PageServer:
    """A Worker that serves the page on `config.web.listen`. Raises UserError if it cannot listen there."""

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        assert config.web
        listener = open_listener(config.web.listen, "web")
        loopback_hostname = config.web.listen.host.lower() if is_loopback(listener.getsockname()[0]) else None
        logging.getLogger("waitress").setLevel(logging.CRITICAL)  # it warns of every queued request
        self._is_stopping = False
        self._socket_map: dict[int, Any] = {}  # waitress's listener, wake-up pipe and connections, oldest first
        options: dict[str, Any] = {
            "sockets": [listener],
            "threads": THREAD_COUNT,
            "connection_limit": MAX_CONNECTIONS + 3,  # it also counts the listener, the pipe and the displacing client
            "max_request_header_size": MAX_REQUEST_BYTES,
            "max_request_body_size": MAX_REQUEST_BYTES,
            "outbuf_overflow": _MAX_RESPONSE_BUFFER_BYTES,
            "asyncore_use_poll": True,  # select() fails on descriptors above 1023
            "log_socket_errors": False,
            "ident": "dga-monitor",
        }
        server = create_server(create_app(config, status_cache, loopback_hostname), self._socket_map, **options)
        assert isinstance(server, BaseWSGIServer)  # as there is one socket
        server.channel_class = _Connection
        self._server = server

    def run(self) -> None:
        try:
            while not self._is_stopping:
                wasyncore.loop(self._get_poll_timeout(), use_poll=True, map=self._socket_map, count=1)
                self._enforce_connection_limits()
        finally:
            for connection in self._get_connections():
                connection.handle_close()
            self._server.close()
            self._server.task_dispatcher.shutdown()

    def stop(self) -> None:
        self._is_stopping = True
        self._server.pull_trigger()

    def is_alive(self) -> bool:
        """Always True: the event loop never blocks, and a slow page is no reason to restart the daemon."""
        return True

    def _get_connections(self) -> list[_Connection]:
        return [dispatcher for dispatcher in self._socket_map.values() if isinstance(dispatcher, _Connection)]

    def _get_poll_timeout(self) -> float:
        # When it runs out of descriptors, waitress stops polling the listener for a second.
        is_accept_paused = not self._server.readable()
        return _DEADLINE_CHECK_INTERVAL_S if is_accept_paused or self._get_connections() else _IDLE_POLL_TIMEOUT_S

    def _enforce_connection_limits(self) -> None:
        for connection in self._get_connections():
            if connection.is_expired():
                connection.handle_close()
        connections = self._get_connections()
        if len(connections) > MAX_CONNECTIONS:
            # The new connection displaces the oldest one without a request, so that idle clients cannot block others.
            for connection in connections[:-1]:
                if connection.is_awaiting_request():
                    connection.handle_close()
                    break
