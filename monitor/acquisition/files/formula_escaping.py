"""The escaping that prevents a spreadsheet from evaluating a CSV cell as a formula, and its inverse."""

_ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def escape_cell(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet could evaluate it.

    >>> escape_cell("=1+1")
    "'=1+1"
    """
    return "'" + text if text.startswith(_ESCAPED_PREFIXES) else text


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe that `escape_cell` adds, if `cell` has it."""
    return cell[1:] if cell.startswith("'") and cell.startswith(_ESCAPED_PREFIXES, 1) else cell
