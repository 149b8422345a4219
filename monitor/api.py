"""DGA interpretation on arrays. Build the samples with `gases`, and pass them to `diagnose`, `assess` or a method.

>>> ppm = gases(h2=[12, 2850], ch4=[4, 1115], c2h6=[3, 138], c2h4=[2, 1987], c2h2=[0, 3675])
>>> diagnose(ppm).faults.tolist()
[None, 'D2']
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, Concatenate

import numpy as np
from msgspec.structs import asdict
from numpy.typing import ArrayLike

from monitor.domain.arrays import Floats, SampleColumns
from monitor.domain.faults import FAMILIES, FAULTS
from monitor.domain.quantities import QUANTITIES
from monitor.domain.transformer import COMPARTMENTS, FLUIDS, Transformer
from monitor.inference.diagnosis.assessment import Assessment, assess_samples
from monitor.inference.diagnosis.explanation import explain_assessment
from monitor.inference.diagnosis.history import compute_laboratory_trend
from monitor.inference.diagnosis.verdict import Diagnoses, diagnose_samples
from monitor.inference.methods import indicators, pentagons, ratio_methods, triangles
from monitor.inference.methods.findings import Findings, Outcome
from monitor.inference.models.file import load_model
from monitor.inference.models.model import Model
from monitor.normalization import centroids
from monitor.normalization.quality import assess_quality, mask_unusable_values

__all__ = [
    "FAMILIES",
    "FAULTS",
    "QUANTITIES",
    "Assessment",
    "Diagnoses",
    "Findings",
    "Model",
    "Outcome",
    "Transformer",
    "assess",
    "c2h2_h2",
    "co2_co",
    "diagnose",
    "doernenburg",
    "duval_pentagon_1",
    "duval_pentagon_2",
    "duval_triangle_1",
    "duval_triangle_2",
    "duval_triangle_3",
    "duval_triangle_4",
    "duval_triangle_5",
    "explain",
    "gases",
    "iec_599_1978",
    "iec_60599",
    "key_gas",
    "load_model",
    "nei_oil_kj_per_kl",
    "nei_paper_kj_per_kl",
    "o2_n2",
    "pentagon_centroid",
    "relative_saturation_percent",
    "rogers",
    "rogers_4",
    "tdcg_ppm",
    "triangle_centroid",
]

type _ArrayFunction[**Options, Result] = Callable[Concatenate[Floats, Options], Result]

_BLOCK_ROW_COUNT = 16_384
_DEFAULT_TRANSFORMER = Transformer()
_load_shipped_model = cache(load_model)


def _wrap_blockwise[**Options, Result](
    function: _ArrayFunction[Options, Result], public_name: str | None = None
) -> _ArrayFunction[Options, Result]:
    """Return a wrapper that validates `ppm` and calls `function` on blocks of rows, to bound the temporary arrays."""

    @wraps(function)
    def call_blockwise(ppm: Floats, /, *args: Options.args, **kwargs: Options.kwargs) -> Result:
        if np.shape(ppm)[1:] != (len(QUANTITIES),):
            raise ValueError(
                f"ppm must have the shape (samples, {len(QUANTITIES)}), got {np.shape(ppm)}: "
                "build it with gases(), from numbers or one-dimensional sequences"
            )
        start_indices = range(0, max(len(ppm), 1), _BLOCK_ROW_COUNT)
        blocks = (ppm[start_index : start_index + _BLOCK_ROW_COUNT] for start_index in start_indices)
        result: Result = _concatenate_results([function(block, *args, **kwargs) for block in blocks])
        return result

    if public_name:
        call_blockwise.__name__ = call_blockwise.__qualname__ = public_name
    return call_blockwise


def _concatenate_results(block_results: list[Any]) -> Any:
    """Concatenate the arrays in `block_results`, recursively. Other values are the same in every block."""
    match first_result := block_results[0]:
        case np.ndarray() if len(block_results) > 1:
            return np.concatenate(block_results)
        case Findings():
            outcome_indices = _concatenate_results([findings.outcome_indices for findings in block_results])
            return Findings(first_result.outcomes, outcome_indices)
        case dict():
            return {key: _concatenate_results([result[key] for result in block_results]) for key in first_result}
        case Diagnoses() if len(block_results) > 1:
            return Diagnoses(**_concatenate_results(list(map(asdict, block_results))))
    return first_result


explain = explain_assessment
duval_triangle_1 = _wrap_blockwise(triangles.classify_by_triangle_1, "duval_triangle_1")
duval_triangle_2 = _wrap_blockwise(triangles.classify_by_triangle_2, "duval_triangle_2")
duval_triangle_3 = _wrap_blockwise(triangles.classify_by_triangle_3, "duval_triangle_3")
duval_triangle_4 = _wrap_blockwise(triangles.classify_by_triangle_4, "duval_triangle_4")
duval_triangle_5 = _wrap_blockwise(triangles.classify_by_triangle_5, "duval_triangle_5")
duval_pentagon_1 = _wrap_blockwise(pentagons.classify_by_pentagon_1, "duval_pentagon_1")
duval_pentagon_2 = _wrap_blockwise(pentagons.classify_by_pentagon_2, "duval_pentagon_2")
rogers = _wrap_blockwise(ratio_methods.classify_by_rogers, "rogers")
rogers_4 = _wrap_blockwise(ratio_methods.classify_by_rogers_4, "rogers_4")
doernenburg = _wrap_blockwise(ratio_methods.classify_by_doernenburg, "doernenburg")
iec_60599 = _wrap_blockwise(ratio_methods.classify_by_iec_60599, "iec_60599")
iec_599_1978 = _wrap_blockwise(ratio_methods.classify_by_iec_599_1978, "iec_599_1978")
key_gas = _wrap_blockwise(indicators.classify_by_key_gas, "key_gas")
co2_co = _wrap_blockwise(indicators.classify_by_co2_co, "co2_co")
o2_n2 = _wrap_blockwise(indicators.classify_by_o2_n2, "o2_n2")
c2h2_h2 = _wrap_blockwise(indicators.classify_by_c2h2_h2, "c2h2_h2")
tdcg_ppm = _wrap_blockwise(indicators.compute_tdcg, "tdcg_ppm")
nei_oil_kj_per_kl = _wrap_blockwise(indicators.compute_nei_oil, "nei_oil_kj_per_kl")
nei_paper_kj_per_kl = _wrap_blockwise(indicators.compute_nei_paper, "nei_paper_kj_per_kl")
relative_saturation_percent = _wrap_blockwise(indicators.compute_relative_saturation, "relative_saturation_percent")
triangle_centroid = _wrap_blockwise(centroids.compute_triangle_centroid, "triangle_centroid")
pentagon_centroid = _wrap_blockwise(centroids.compute_pentagon_centroid, "pentagon_centroid")


def gases(**measurements: ArrayLike) -> Floats:
    """Return an array with one row per sample and one column per name in QUANTITIES.

    Each of `measurements` is a number or a sequence, in the quantity's unit: ppm, or °C for `oil_temperature`. The
    sequences must have one length. A value that is omitted, None, out of range or a monitor's dropout becomes NaN.
    """
    if unknown_names := measurements.keys() - set(QUANTITIES):
        raise TypeError(f"unknown quantity {', '.join(sorted(unknown_names))}; the names are {', '.join(QUANTITIES)}")
    columns = [np.atleast_1d(np.asarray(measurements.get(name, np.nan), np.float64)) for name in QUANTITIES]
    return _clean_values(np.array(np.broadcast_arrays(*columns)).T)


def diagnose(ppm: Floats, transformer: Transformer = _DEFAULT_TRANSFORMER, model: Model | None = None) -> Diagnoses:
    """Return the verdict for each row of `ppm`, an array from `gases`.

    `transformer` selects the methods and limits; the default is mineral oil in the main tank. The default `model` is
    the shipped one.
    """
    ppm = _clean_values(ppm)
    _validate_transformer(transformer)
    return _wrap_blockwise(diagnose_samples)(ppm, transformer, model or _load_shipped_model())


def assess(
    ppm: Floats,
    transformer: Transformer = _DEFAULT_TRANSFORMER,
    model: Model | None = None,
    *,
    time_s: ArrayLike = np.nan,
    assets: ArrayLike = "",
) -> Assessment:
    """Diagnose `ppm` like `diagnose`, and add severity, trend and advice.

    `time_s`, in seconds since 1970 and in any order, gives the age, the deltas and the rates. `assets` names each
    sample's transformer, if the samples come from several of the same kind.
    """
    ppm = _clean_values(ppm)
    _validate_transformer(transformer)
    sample_time_s = np.broadcast_to(np.asarray(time_s, np.float64), len(ppm))
    asset_indices = np.broadcast_to(np.unique(assets, return_inverse=True)[1], len(ppm))
    samples = SampleColumns(sample_time_s, ppm, np.zeros(ppm.shape, np.uint8))
    trend, _ = compute_laboratory_trend(ppm, sample_time_s, asset_indices)
    return assess_samples(samples, transformer, model or _load_shipped_model(), trend)


@_wrap_blockwise
def _clean_values(values: Floats) -> Floats:
    """Return `values` with NaN in place of each unusable value."""
    values = np.asfortranarray(values, np.float64)  # the methods read it by column
    return mask_unusable_values(values, assess_quality(values))


def _validate_transformer(transformer: Transformer) -> None:
    if transformer.fluid not in FLUIDS:
        raise ValueError(f"fluid {transformer.fluid!r} is not one of {', '.join(FLUIDS)}")
    if transformer.compartment not in COMPARTMENTS:
        raise ValueError(f"compartment {transformer.compartment!r} is not one of {', '.join(COMPARTMENTS)}")
