"""The per-sample input of the alarm rules."""

from msgspec import Struct

from monitor.alerting.finding import FaultDiagnosis
from monitor.domain.faults import FAMILIES, FAULTS, get_family


class Observation(Struct, array_like=True, gc=False):
    """One sample, with the results of normalization and inference."""

    time_s: float
    received_s: float | None  # on the daemon's clock; None for a sample from a file
    ppm: list[float]  # by quantity; NaN if unusable, and the detection limit if below it
    quality: bytes  # one Quality per quantity
    level: int  # an asset_limits.Level
    hysteresis_level: int  # the Level with every limit lowered by the measurement accuracy
    fault_index: int  # the diagnosis of the accumulated gas: an index into FAULTS, or -1
    confidence: float  # the probability of that fault
    family_index: int = -1  # an index into FAMILIES, or -1

    @property
    def fault_code(self) -> str | None:
        """The diagnosis of the accumulated gas, such as "T3"."""
        return None if self.fault_index < 0 else FAULTS[self.fault_index]

    @property
    def family(self) -> str | None:
        """The family of that diagnosis, which some monitors allow without a type."""
        return get_family(self.fault_code) if self.family_index < 0 else FAMILIES[self.family_index]

    @property
    def diagnosis(self) -> FaultDiagnosis:
        """The type, confidence and family together."""
        fault = self.fault_code
        return FaultDiagnosis(fault, self.confidence if fault else None, family=self.family)
