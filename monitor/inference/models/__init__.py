"""Trained models: their forward passes and their file format."""
