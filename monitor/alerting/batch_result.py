"""The engine's output for one batch of inputs."""

from functools import cached_property
from itertools import batched

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.alerting.asset_limits import AssetLimits
from monitor.alerting.detection.rates import RateInputs, compute_rates
from monitor.domain.arrays import Floats, Qualities
from monitor.domain.events import (
    AlarmEvent,
    AuditEntry,
)
from monitor.domain.quantities import TRENDED_GASES
from monitor.domain.samples import Sample
from monitor.inference.diagnosis.verdict import Diagnoses

_MAX_RATE_ROW_COUNT = 200  # bounds the memory of the intermediate arrays

# For each group of identically configured transformers: its diagnoses, and their row indices in the batch.
type DiagnosisGroups = dict[AssetLimits, tuple[Diagnoses, NDArray[np.intp]]]


class BatchResult(Struct, dict=True):
    """The output of one batch. Each array has one row for each of `samples`."""

    samples: list[Sample]  # in input order, including those that the alarm rules discarded
    quality: Qualities
    ppm: Floats  # NaN where unusable
    fault: NDArray[np.int8]  # an index into FAULTS, or -1
    probabilities: Floats  # one column per fault type
    triangle_xy: Floats
    pentagon_xy: Floats
    rate_inputs_by_row: dict[int, RateInputs] = {}
    diagnosis_groups: DiagnosisGroups = {}
    events: list[AlarmEvent] = []
    audit: list[AuditEntry] = []
    changed_assets: set[str] = set()  # the assets whose saved state or status changed
    discarded_count: int = 0  # samples that the alarm rules discarded as late, duplicated or implausibly dated

    @cached_property
    def rates_ppm_per_day(self) -> Floats:
        """One column per trended gas; NaN where there is no rate. It is computed only for an output that needs it."""
        rates_ppm_per_day = np.full((len(self.samples), len(TRENDED_GASES)), np.nan)
        for row_indices in batched(self.rate_inputs_by_row, _MAX_RATE_ROW_COUNT, strict=False):
            rates = compute_rates([self.rate_inputs_by_row[row_index] for row_index in row_indices])
            rates_ppm_per_day[list(row_indices)] = rates.ppm_per_day[:, : len(TRENDED_GASES)]
        return rates_ppm_per_day
