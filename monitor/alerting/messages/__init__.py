"""The text and evidence of each finding."""
