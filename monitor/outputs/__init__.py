"""Delivers samples, events and statuses to other systems."""
