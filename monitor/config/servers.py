"""The `[mqtt]` and `[influxdb]` tables."""

import ipaddress
import ssl
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.section import ConfigSection, Host, LocalPath, Port, Seconds
from monitor.errors import UserError

MQTT_TLS_PORT = 8883


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _read_secret(key: str, value: SecretStr | None, file: Path | None) -> str | None:
    """Return the content of `file` if it is set, and else `value`. `key` is for the error message."""
    if file is None:
        return None if value is None else value.get_secret_value()
    try:
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise UserError(f"{key}_file: cannot read {file}: {cause}") from None


class Server(ConfigSection):
    """The credentials and TLS settings of a connection. Certificate verification cannot be disabled."""

    table_name: ClassVar[str]

    username: str | None = None
    password: SecretStr | None = None
    password_file: LocalPath | None = None
    ca_file: LocalPath | None = None
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if self.has_password and not self.username:
            raise ValueError("a password is set but no username; add `username`")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file is set but no certificate; add `cert_file`")
        return self

    @property
    def has_password(self) -> bool:
        return bool(self.password or self.password_file)

    def reveal_password(self) -> str | None:
        return _read_secret(f"{self.table_name}.password", self.password, self.password_file)

    @property
    def uses_tls(self) -> bool:
        raise NotImplementedError

    def verify_files(self) -> None:
        """Read each secret and certificate file. Raises UserError."""
        self.reveal_password()
        self.create_tls_context()

    def create_tls_context(self) -> ssl.SSLContext | None:
        """Return a new client context, or None without TLS. Raises UserError."""
        if not self.uses_tls:
            return None
        key = "ca_file"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            # Private CAs often lack the extensions that RFC 5280 requires. The chain and name are still checked.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.cert_file:
                key = "cert_file and key_file"
                context.load_cert_chain(self.cert_file, self.key_file, password="")  # never prompt
        except OSError as error:
            raise UserError(
                f"{self.table_name}.{key}: {error.strerror}. Use readable, unencrypted PEM files"
            ) from error
        return context


class Mqtt(Server):
    table_name = "mqtt"

    host: Host = "127.0.0.1"
    port: Port = 1883
    tls: bool | None = None
    protocol: Annotated[Literal["5", "3.1.1"], BeforeValidator(str)] | None = None  # None: 5, or else 3.1.1
    client_id: str | None = Field(default=None, min_length=1)
    keepalive_seconds: int = Field(default=30, ge=1, le=65535)
    commands: bool = False

    @property
    def uses_tls(self) -> bool:
        """A password is never sent to another host in clear text, unless `tls` is set to false."""
        if self.tls is not None:
            return self.tls
        sends_remote_password = self.has_password and not is_loopback(self.host)
        return bool(self.port == MQTT_TLS_PORT or self.ca_file or self.cert_file or sends_remote_password)


class InfluxDb(Server):
    table_name = "influxdb"

    url: str = "http://127.0.0.1:8086"
    database: str | None = Field(default=None, min_length=1)
    retention_policy: str | None = None
    bucket: str | None = Field(default=None, min_length=1)
    org: str | None = None
    token: SecretStr | None = None
    token_file: LocalPath | None = None
    timeout_seconds: Seconds = 20

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ValueError('must be "http://host:8086" or "https://host:8086"')
        if "@" in url or "?" in url:
            raise ValueError(
                "must contain no credentials or query, as it is logged; use username and password, or token"
            )
        return url

    @model_validator(mode="after")
    def _validate_api_version(self) -> Self:
        if bool(self.database) == bool(self.bucket):
            raise ValueError("set either `database` (InfluxDB 1.x) or `bucket` with `org` and a token (2.x and 3)")
        if (self.ca_file or self.cert_file) and not self.uses_tls:
            raise ValueError("ca_file and cert_file need a url that starts with https://")
        return self

    def verify_files(self) -> None:
        super().verify_files()
        self.reveal_token()

    def reveal_token(self) -> str | None:
        token = _read_secret("influxdb.token", self.token, self.token_file)
        if token and not (token.isascii() and token.isprintable()):  # the HTTP library would quote it in its error
            raise UserError("influxdb.token: must be one line of printable ASCII")
        return token

    @property
    def uses_tls(self) -> bool:
        return self.url.lower().startswith("https")
