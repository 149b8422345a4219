"""Assembles the diagnosis of a transformer's latest sample, and its trajectory in the Duval figures."""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from monitor.domain.arrays import Floats, SampleColumns
from monitor.domain.events import AssetStatus, DiagnosisSummary
from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import SampleOrigin
from monitor.domain.timestamps import DAY_S, parse_time
from monitor.domain.transformer import Transformer
from monitor.inference.diagnosis.assessment import Assessment, assess_samples
from monitor.inference.diagnosis.explanation import METHOD_NAMES, explain_assessment
from monitor.inference.diagnosis.history import LaboratoryTrend, compute_laboratory_trend
from monitor.inference.diagnosis.limits import is_mineral_main_tank
from monitor.inference.diagnosis.selection import select_main_triangle
from monitor.inference.methods.pentagons import PENTAGON_1
from monitor.inference.methods.zones import Point
from monitor.inference.models.model import Model
from monitor.normalization.centroids import TRIANGLE_GASES
from monitor.normalization.quality import mask_unusable_values
from monitor.reporting.web.downsampling import compute_min_median_max
from monitor.reporting.web.figures import Figure, FigureBackground, build_background, project_samples
from monitor.reporting.web.history import AssetHistory

TRAJECTORY_DURATION_S = 30 * DAY_S
MAX_TRAJECTORY_POINTS = 16


class PlottedSample(Struct, frozen=True):
    point: Point | None  # None if the figure assigns no zone
    zone_code: str | None
    description: str  # of the zone, or of why there is none


class DuvalPlot(Struct, frozen=True):
    title: str
    background: FigureBackground
    trajectory: list[Point]  # oldest first
    latest_sample: PlottedSample
    new_gas: PlottedSample  # the gas increase in the evidence of the active alarm


class DiagnosisView(Struct, frozen=True, kw_only=True):
    """The input of the template diagnosis.html."""

    origin: SampleOrigin
    time_s: float
    trajectory_since_s: float
    summary: DiagnosisSummary
    recommended_action: str
    paragraphs: dict[str, str]  # by heading
    method_codes: dict[str, str]  # by method label, for the methods that gave a result
    plots: list[DuvalPlot]

    @property
    def has_new_gas(self) -> bool:
        return any(plot.new_gas.point for plot in self.plots)


def build_diagnosis_view(
    history: AssetHistory, transformer: Transformer, model: Model, status: AssetStatus
) -> DiagnosisView | None:
    """Diagnose the best recent sample in `history` with `model`, or return None if no sample is usable.

    `status` gives the time of the latest monitor sample, and the gas increase of the active alarm.
    """
    samples_by_origin = _read_recent_samples(history, status)
    if not samples_by_origin:
        return None
    origin, samples = max(samples_by_origin.items(), key=lambda item: _rank_latest_sample(item[1]))
    ppm = mask_unusable_values(samples.values, samples.quality)
    trend = None
    if origin == "lab":
        trend = _compute_latest_lab_trend(ppm, samples.time_s)
        ppm = ppm[-MAX_TRAJECTORY_POINTS:]
    latest_sample = SampleColumns(samples.time_s[-1:], samples.values[-1:], samples.quality[-1:])
    assessment = assess_samples(latest_sample, transformer, model, trend)
    trajectory_ppm, new_gas_ppm = _downsample_trajectory(ppm), _get_new_gas_ppm(status)
    return DiagnosisView(
        origin=origin,
        time_s=float(samples.time_s[-1]),
        trajectory_since_s=float(samples.time_s[-len(ppm)]),
        summary=assessment.diagnoses.summary(0),
        recommended_action=assessment.action.outcome(0).text,
        paragraphs=explain_assessment(assessment, 0),
        method_codes=_get_method_codes(assessment),
        plots=[
            _build_plot(title, figure, trajectory_ppm, new_gas_ppm)
            for title, figure in _select_figures(transformer).items()
        ],
    )


def _read_recent_samples(history: AssetHistory, status: AssetStatus) -> dict[SampleOrigin, SampleColumns]:
    samples_by_origin: dict[SampleOrigin, SampleColumns] = {}
    if status.time:
        until_s = parse_time(status.time)
        if monitor_samples := history.read_usable_samples("monitor", until_s - TRAJECTORY_DURATION_S, until_s):
            samples_by_origin["monitor"] = monitor_samples
    if lab_samples := history.read_usable_samples("lab"):
        samples_by_origin["lab"] = lab_samples
    return samples_by_origin


def _rank_latest_sample(samples: SampleColumns) -> tuple[bool, float]:
    """Return a sort key that prefers a sample with all gases of the Duval triangle, and then the newer one."""
    triangle_ppm = mask_unusable_values(samples.values[-1:], samples.quality[-1:])[0, list(TRIANGLE_GASES)]
    return not np.isnan(triangle_ppm).any(), samples.time_s[-1]


def _compute_latest_lab_trend(ppm: Floats, times_s: Floats) -> LaboratoryTrend:
    trend = compute_laboratory_trend(ppm, times_s, np.zeros(len(ppm), int))[0]
    return LaboratoryTrend(*(array[-1:] for array in trend))


def _get_method_codes(assessment: Assessment) -> dict[str, str]:
    return {
        METHOD_NAMES[method]: code
        for method, findings in assessment.diagnoses.findings.items()
        if (code := findings.outcome(0).code)
    }


def _select_figures(transformer: Transformer) -> dict[str, Figure]:
    triangle_number, triangle = select_main_triangle(transformer)
    figures: dict[str, Figure] = {f"Duval Triangle {triangle_number}": triangle}
    if is_mineral_main_tank(transformer):
        figures["Duval Pentagon 1"] = PENTAGON_1
    return figures


def _downsample_trajectory(ppm: Floats) -> Floats:
    """Reduce the rows of `ppm` to medians of groups that grow geometrically with age. The newest row is kept."""
    if len(ppm) <= MAX_TRAJECTORY_POINTS:
        return ppm
    start_indices = {len(ppm) - round(offset) for offset in np.geomspace(1, len(ppm), MAX_TRAJECTORY_POINTS)}
    group_bounds = pairwise([*sorted(start_indices), len(ppm)])
    return np.array([compute_min_median_max(ppm[start:stop])[1] for start, stop in group_bounds])


def _get_new_gas_ppm(status: AssetStatus) -> Floats:
    """Return one row with the gas increase of the first active alarm that diagnosed it; all NaN without one."""
    evidence = next(
        (alarm.evidence for alarm in status.alarms if alarm.active and alarm.evidence.get("new_gas_fault")), {}
    )
    increase_ppm = evidence.get("increase_ppm", {})
    return np.maximum([[increase_ppm.get(quantity, np.nan) for quantity in QUANTITIES]], 0.0)


def _build_plot(title: str, figure: Figure, trajectory_ppm: Floats, new_gas_ppm: Floats) -> DuvalPlot:
    return DuvalPlot(
        title,
        build_background(figure),
        trajectory=project_samples(figure, trajectory_ppm),
        latest_sample=plot_sample(figure, trajectory_ppm[-1:]),
        new_gas=plot_sample(figure, new_gas_ppm),
    )


def plot_sample(figure: Figure, ppm: Floats) -> PlottedSample:
    """Return the position and the zone in `figure` of the single row of `ppm`."""
    outcome = figure.classify_samples(ppm).outcome(0)
    return PlottedSample(next(iter(project_samples(figure, ppm)), None), outcome.code, outcome.text)
