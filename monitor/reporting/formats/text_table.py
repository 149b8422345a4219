"""Text tables for the terminal."""

from collections.abc import Sequence


def align_columns(rows: Sequence[Sequence[str]], text_column_count: int | None = None) -> list[str]:
    """Return a line per row. The first `text_column_count` columns (default: all) align left, the others right.

    >>> align_columns([["gas", "ppm"], ["h2", "5"]], text_column_count=1)
    ['gas  ppm', 'h2     5']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left_aligned_count = len(widths) if text_column_count is None else text_column_count

    def pad_cell(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if index < left_aligned_count else cell.rjust(widths[index])

    return ["  ".join(pad_cell(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]
