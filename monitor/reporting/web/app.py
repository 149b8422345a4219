"""The Flask application of the local page: routes, request validation and response headers."""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import structlog
from flask import Flask, Response, request

from monitor.config.servers import is_loopback
from monitor.config.site import Config
from monitor.storage.status_cache import StatusCache
lazy from monitor.reporting.web.pages import Page, PageRenderer  # uses memory only once a page is requested

MAX_PENDING_PAGES = 16  # being rendered or waiting; further page requests get status 503
RENDER_LOCK_TIMEOUT_S = 10.0
ALLOWED_METHODS = ("GET", "HEAD")
SECURITY_HEADERS = frozendict(
    {
        "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-store",
        "Allow": ", ".join(ALLOWED_METHODS),
    }
)
_STATIC_DIRECTORY = Path(__file__).parent / "static"
_STATIC_MIME_TYPES = frozendict({"view.css": "text/css", "page.js": "text/javascript"})

log = structlog.get_logger()


def create_app(config: Config, status_cache: StatusCache, loopback_hostname: str | None) -> Flask:
    """Return the WSGI application that displays `status_cache` and the state database of `config`.

    `loopback_hostname` is the configured host if the server listens on loopback; the Host header must then be that
    name or a loopback name. With None, any Host header is accepted.
    """
    views = _Views(config, status_cache)
    app = Flask(__name__, static_folder=None)
    app.url_map.merge_slashes = False  # it redirects to an absolute URL, which is wrong behind a reverse proxy
    app.before_request(_validate_method)
    app.before_request(partial(_validate_host, loopback_hostname))
    app.after_request(_add_security_headers)
    app.add_url_rule("/", view_func=views.serve_fleet_page)
    app.add_url_rule("/transformer", view_func=views.serve_transformer_page)
    app.add_url_rule("/health", view_func=views.serve_health)
    for filename in _STATIC_MIME_TYPES:
        app.add_url_rule(f"/{filename}", filename, partial(_serve_static_file, filename))
    app.register_error_handler(HTTPStatus.NOT_FOUND, views.serve_not_found_page)
    app.register_error_handler(Exception, _handle_exception)
    return app


class _Views:
    """The view functions that share state. They are called on several threads."""

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        self._config = config
        self._status_cache = status_cache
        self._pending_page_semaphore = threading.Semaphore(MAX_PENDING_PAGES)
        self._render_lock = threading.Lock()

    def serve_fleet_page(self) -> Response:
        return self._serve_page(lambda renderer: renderer.render_fleet_page(_get_query()))

    def serve_transformer_page(self) -> Response:
        return self._serve_page(lambda renderer: renderer.render_transformer_page(_get_query()))

    def serve_not_found_page(self, _error: Exception) -> Response:
        return self._serve_page(lambda renderer: renderer.render_not_found_page())

    def serve_health(self) -> Response:
        health = self._status_cache.get_health()
        http_status = HTTPStatus.OK if health.is_operational else HTTPStatus.SERVICE_UNAVAILABLE
        return Response(msgspec.json.encode(health), http_status, mimetype="application/json")

    def _serve_page(self, render_page: Callable[[PageRenderer], Page]) -> Response:
        """Render one page at a time. This protects the renderer's cache and limits the CPU taken from acquisition."""
        with ExitStack() as stack:
            if not self._pending_page_semaphore.acquire(blocking=False):
                return _create_busy_response(f"{MAX_PENDING_PAGES} page requests are pending")
            stack.callback(self._pending_page_semaphore.release)
            if not self._render_lock.acquire(timeout=RENDER_LOCK_TIMEOUT_S):
                return _create_busy_response(f"rendering did not start within {RENDER_LOCK_TIMEOUT_S:g} s")
            stack.callback(self._render_lock.release)
            page = render_page(self._renderer)
        return Response(page.html, page.http_status, mimetype="text/html")

    @cached_property
    def _renderer(self) -> PageRenderer:
        return PageRenderer(self._config, self._status_cache)


def _validate_method() -> Response | None:
    if request.method in ALLOWED_METHODS:
        return None
    message = f"The page is read-only: the method must be {' or '.join(ALLOWED_METHODS)}, got {request.method!r}"
    return _create_text_response(HTTPStatus.METHOD_NOT_ALLOWED, message)


def _validate_host(loopback_hostname: str | None) -> Response | None:
    """Reject DNS rebinding, in which another site's script reaches loopback under that site's own host name."""
    host_header = request.headers.get("Host") or "localhost"
    try:
        hostname = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return _create_text_response(HTTPStatus.BAD_REQUEST, f"Host must be HOST or HOST:PORT, got {host_header!r}")
    if loopback_hostname and hostname != loopback_hostname and not is_loopback(hostname):
        message = f"Host must be localhost or a loopback address such as 127.0.0.1, got {host_header!r}"
        return _create_text_response(HTTPStatus.FORBIDDEN, message)
    return None


def _add_security_headers(response: Response) -> Response:
    response.headers.update(SECURITY_HEADERS)
    return response


def _serve_static_file(filename: str) -> Response:
    return Response((_STATIC_DIRECTORY / filename).read_bytes(), mimetype=_STATIC_MIME_TYPES[filename])


def _handle_exception(error: Exception) -> Response:
    if isinstance(error, sqlite3.Error | OSError):
        log.warning("the local page cannot read the state", path=request.path, cause=str(error))
    else:
        log.exception("a request to the local page failed", path=request.path)
    return _create_text_response(HTTPStatus.INTERNAL_SERVER_ERROR, "The request failed; see the daemon's log")


def _get_query() -> dict[str, str]:
    """Return the last non-empty value of each query parameter."""
    return {name: value for name, value in request.args.items(multi=True) if value}


def _create_busy_response(cause: str) -> Response:
    return _create_text_response(HTTPStatus.SERVICE_UNAVAILABLE, f"The server is busy ({cause}); retry later")


def _create_text_response(http_status: HTTPStatus, message: str) -> Response:
    return Response(f"{message}\n", http_status, mimetype="text/plain")
