"""Presents results to people: text formats, the local page and the report."""
