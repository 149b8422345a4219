"""Warnings and errors about a file. Their total size is bounded, however many rows are invalid."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from monitor.errors import UserError

MAX_DETAILED_ROW_COUNT = 20
MAX_LISTED_RANGE_COUNT = 100
MAX_ROUTINE_RANGE_COUNT = 8  # for rows that are normal in an export, such as repeated headers
_MAX_QUOTED_LENGTH = 60


def quote_cell(text: str) -> str:
    """Quote `text` for a message: truncated, and with control characters escaped."""
    text = text.strip()
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 1] + "…")


class FileDiagnostics:
    """Buffers warnings about `path` until they are flushed to `on_warning`, so a rejected file gets only its error."""

    def __init__(self, path: Path, on_warning: Callable[[str], None]) -> None:
        is_standard_input = str(path) == "-"
        self.file_name = "standard input" if is_standard_input else path.name or str(path)
        self.first_row_error = ""
        self._error_prefix = self.file_name if is_standard_input else str(path)
        self._on_warning = on_warning
        self._pending_warnings: list[str] = []
        self._warned_keys: set[str] = set()
        self._pending_row_errors: list[tuple[int, str]] = []
        self._row_error_count = 0
        self._row_counts: Counter[str] = Counter()  # by category
        self._row_ranges: dict[str, list[list[int]]] = defaultdict(list)  # by category: [first, last] row numbers

    def build_error(self, message: str) -> UserError:
        """Return an error with `message` after the file's path."""
        return UserError(f"{self._error_prefix}: {message}")

    def add_warning(self, message: str) -> None:
        """Buffer `message` until the next flush."""
        self._pending_warnings.append(message)

    def add_warning_once(self, key: str, message: str) -> None:
        """Buffer `message`, unless a warning with the same `key` has been added."""
        if key not in self._warned_keys:
            self._warned_keys.add(key)
            self.add_warning(message)

    def add_row_errors(self, row_numbers: list[int], category: str, describe_error: Callable[[int], str]) -> None:
        """Report invalid rows: the file's first few in detail, and the others by number, as "rows with `category`".

        `describe_error(index)` returns the detail for `row_numbers[index]`.
        """
        detail_count = max(MAX_DETAILED_ROW_COUNT - self._row_error_count, 0)
        self._row_error_count += len(row_numbers)
        for index, row_number in enumerate(row_numbers[:detail_count]):
            self._pending_row_errors.append((row_number, describe_error(index)))
        self.count_rows(row_numbers[detail_count:], f"further rows with {category}")
        if self._pending_row_errors:
            self.first_row_error = _format_row_error(*min(self._pending_row_errors))

    def count_rows(
        self, row_numbers: Iterable[int], category: str, max_range_count: int = MAX_LISTED_RANGE_COUNT
    ) -> None:
        """Add `row_numbers` to the summary of `category`, which lists at most `max_range_count` ranges of rows."""
        for row_number in row_numbers:
            self._row_counts[category] += 1
            ranges = self._row_ranges[category]
            if ranges and ranges[-1][1] == row_number - 1:
                ranges[-1][1] = row_number
            elif len(ranges) < max_range_count:
                ranges.append([row_number, row_number])

    def flush_warnings(self) -> None:
        """Emit the buffered warnings, then the buffered row errors in row order."""
        row_errors = [_format_row_error(*row_error) for row_error in sorted(self._pending_row_errors)]
        for message in self._pending_warnings + row_errors:
            self._on_warning(f"{self.file_name}: {message}")
        self._pending_warnings, self._pending_row_errors = [], []

    def flush_summary(self) -> None:
        """Emit the buffered warnings, then one line for each category of counted rows."""
        self.flush_warnings()
        for category, ranges in self._row_ranges.items():
            range_texts = [str(first) if first == last else f"{first}-{last}" for first, last in ranges]
            if sum(last - first + 1 for first, last in ranges) < self._row_counts[category]:
                range_texts.append("…")
            self.add_warning(f"{category} ({self._row_counts[category]:,}): {', '.join(range_texts)}")
        self.flush_warnings()


def _format_row_error(row_number: int, detail: str) -> str:
    return f"row {row_number}: {detail}"
