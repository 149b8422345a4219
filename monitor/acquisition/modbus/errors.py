"""The errors of a Modbus poll. Each message is a clause that states the cause."""


class ReadError(Exception):
    """A request returned no data."""


class UnreachableError(ReadError):
    """The connection failed, or the monitor did not reply."""


class RequestRejectedError(ReadError):
    """The monitor replied with an illegal function, address or value exception."""


class ProfileMismatchError(Exception):
    """The monitor's registers do not match its profile. `hint` is a sentence on how to correct that."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause)
        self.hint = hint
