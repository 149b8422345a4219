"""Text output formats: tables, CSV and JSON Lines."""
