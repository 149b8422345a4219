"""Decides when consecutive failed polls mean that the link to a monitor is down."""

_LOSSLESS_FAILURE_THRESHOLD = 5
_EXTRA_FAILURES_AT_TOTAL_LOSS = 35
_LOSS_TIME_CONSTANT_POLLS = 20


class LinkHealth:
    """The link is down after 5 + 35 × loss rate consecutive failures, so that a lossy link raises no false alarms.

    At 40% loss the threshold is about 19 failures, which occur by chance once in tens of millions of polls.
    """

    def __init__(self) -> None:
        self._loss_rate = 0.0  # the exponential moving average of failure (1) and success (0), as of the last success
        self._failure_count = 0  # since the last success

    @property
    def is_down(self) -> bool:
        threshold = _LOSSLESS_FAILURE_THRESHOLD + round(_EXTRA_FAILURES_AT_TOTAL_LOSS * self._loss_rate)
        return self._failure_count >= threshold

    def record_failure(self) -> None:
        """Count a failed poll, up to the threshold: the duration of an outage says nothing about the usual loss."""
        if not self.is_down:
            self._failure_count += 1

    def record_success(self) -> None:
        """Add the preceding failures and this success to the loss rate."""
        decay = 1 - 1 / _LOSS_TIME_CONSTANT_POLLS
        loss_rate_after_failures = 1 - (1 - self._loss_rate) * decay**self._failure_count
        self._loss_rate = loss_rate_after_failures * decay
        self._failure_count = 0
