"""Rate limiting of progress messages."""

import time
from collections.abc import Callable

MIN_INTERVAL_S = 3.0


def throttle_callback(callback: Callable[[str], None]) -> Callable[[str], None]:
    """Wrap `callback` so that it drops messages for MIN_INTERVAL_S from now, and after each one that it forwards."""
    last_call_s = time.monotonic()

    def forward_message(message: str) -> None:
        nonlocal last_call_s
        if time.monotonic() - last_call_s > MIN_INTERVAL_S:
            last_call_s = time.monotonic()
            callback(message)

    return forward_message
