"""Builders for the training tests."""

import numpy as np

from monitor.inference.models.model import CLASSES


def build_class_mask(*labels):
    """Return a mask (samples, CLASSES) from labels such as "D1" or "T1/T2"."""
    return np.array([[name in label.split("/") for name in CLASSES] for label in labels])
