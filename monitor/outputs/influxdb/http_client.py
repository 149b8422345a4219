"""Synchronous requests to InfluxDB through influxdb-client, with no buffering and no retries.

They use `api_client.call_api`, because `write_api()` does not support InfluxDB 1.6 and hides the response status.
The library is imported on first use: it costs tens of megabytes, and the `import` command only encodes lines.
"""

from collections.abc import Mapping
from http import HTTPStatus

lazy from influxdb_client import InfluxDBClient  # type: ignore[attr-defined]
lazy from influxdb_client.rest import ApiException
lazy from urllib3.exceptions import HTTPError

from monitor.config.servers import InfluxDb
from monitor.errors import UnavailableError

_MAX_DETAIL_LENGTH = 300


class HttpStatusError(UnavailableError):
    """InfluxDB responded with an error `status`. `detail` is its explanation, with the secret redacted."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"InfluxDB returned HTTP {status}: {detail}")
        self.status = status
        self.detail = detail


class InfluxHttpClient:
    """Reads the secret files on construction, so a new instance picks up a changed secret."""

    def __init__(self, settings: InfluxDb) -> None:
        self._url = settings.url
        token, password = settings.reveal_token(), settings.reveal_password()
        self._secret = token or password
        # The library's `username` and `password` options sign in to a 2.x session, which 1.x does not have.
        uses_basic_auth = bool(settings.username and not token)
        self._client = InfluxDBClient(
            settings.url.rstrip("/"),
            token=f"{settings.username}:{password or ''}" if uses_basic_auth else token or "",
            auth_basic=uses_basic_auth,
            timeout=settings.timeout_seconds * 1000,
            ssl_context=settings.create_tls_context(),
            retries=False,  # also disables redirects
        )
        self._client.api_client.user_agent = "dga-monitor"

    def send_post(
        self, path: str, query: Mapping[str, str | None], body: bytes, expected_status: int = HTTPStatus.NO_CONTENT
    ) -> None:
        """POST `body` to `path`, with the non-empty parameters of `query`.

        Raises HttpStatusError for an error status, and UnavailableError for any other result but `expected_status`.
        """
        try:
            _, status, _ = self._client.api_client.call_api(  # type: ignore[no-untyped-call]
                path,
                "POST",
                query_params=[(key, value) for key, value in query.items() if value],
                header_params={"Content-Type": "text/plain; charset=utf-8"},
                body=body,
            )
        except ApiException as error:
            if not error.status:  # the library reports a TLS failure as status 0
                raise self._create_unreachable_error(error.reason) from None
            raise HttpStatusError(error.status, self._sanitize_detail(str(error.message))) from None
        except (HTTPError, OSError) as error:
            raise self._create_unreachable_error(error) from None
        except UnicodeError:  # the library decodes the body before it checks the status
            raise self._create_wrong_server_error("a body that is not UTF-8") from None
        if status != expected_status:  # such as a proxy's sign-in page
            raise self._create_wrong_server_error(f"HTTP {status} instead of {expected_status}")

    def close(self) -> None:
        self._client.close()  # type: ignore[no-untyped-call]

    def _sanitize_detail(self, response_text: str) -> str:
        """Return `response_text` as one short line, with the secret redacted."""
        redacted_text = response_text.replace(self._secret, "***") if self._secret else response_text
        return " ".join(redacted_text.split())[:_MAX_DETAIL_LENGTH]

    def _create_unreachable_error(self, cause: object) -> UnavailableError:
        return UnavailableError(f"cannot reach InfluxDB at {self._url}: {cause}")

    def _create_wrong_server_error(self, response_description: str) -> UnavailableError:
        return UnavailableError(
            f"the server at {self._url} is not InfluxDB: it returned {response_description}; check influxdb.url"
        )
