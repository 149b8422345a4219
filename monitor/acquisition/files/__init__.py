"""Reads sample files: CSV, TSV and workbooks, as laboratories and monitors export them."""
