"""The methods for mineral oil, by key. The keys are published in JSON, CSV and InfluxDB, so they never change."""

from collections.abc import Callable

from monitor.domain.arrays import Floats
from monitor.inference.methods import indicators, pentagons, ratio_methods, triangles
from monitor.inference.methods.findings import Findings

type Method = Callable[[Floats], Findings]

MINERAL_OIL_METHODS: frozendict[str, Method] = frozendict(
    duval_triangle_1=triangles.classify_by_triangle_1,
    duval_triangle_4=triangles.classify_by_triangle_4,
    duval_triangle_5=triangles.classify_by_triangle_5,
    duval_pentagon_1=pentagons.classify_by_pentagon_1,
    duval_pentagon_2=pentagons.classify_by_pentagon_2,
    rogers=ratio_methods.classify_by_rogers,
    rogers_4=ratio_methods.classify_by_rogers_4,
    doernenburg=ratio_methods.classify_by_doernenburg,
    iec_60599=ratio_methods.classify_by_iec_60599,
    iec_599_1978=ratio_methods.classify_by_iec_599_1978,
    key_gas=indicators.classify_by_key_gas,
)

# Ratios that are reported with an assessment, but are not part of the diagnosis.
SUPPLEMENTARY_METHODS: frozendict[str, Method] = frozendict(
    co2_co=indicators.classify_by_co2_co,
    o2_n2=indicators.classify_by_o2_n2,
    c2h2_h2=indicators.classify_by_c2h2_h2,
)
