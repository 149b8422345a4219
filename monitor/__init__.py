"""Dissolved gas analysis for power transformers."""
