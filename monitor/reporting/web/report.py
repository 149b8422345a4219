"""Renders one transformer's report as a self-contained HTML file."""

from math import inf
from pathlib import Path

from markupsafe import Markup

from monitor.domain.events import AssetStatus
from monitor.domain.timestamps import DAY_S, format_time, parse_time
from monitor.domain.transformer import Transformer
from monitor.errors import UserError
from monitor.inference.diagnosis.limits import get_typical_source
from monitor.inference.models.model import Model
from monitor.reporting.web.diagnosis import build_diagnosis_view
from monitor.reporting.web.display_status import get_display_status
from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.formatting import format_date
from monitor.reporting.web.history import AssetHistory
from monitor.reporting.web.levels import get_typical_levels
from monitor.reporting.web.templating import render_template
from monitor.reporting.web.timeline import AlarmEpisode, Timeline, read_timeline
from monitor.reporting.web.trends import build_trends_view, clip_window_to_history

_STYLESHEET_PATH = Path(__file__).parent / "static" / "view.css"
_MIN_DETAIL_MARGIN_S = 7 * DAY_S


def render_report(
    history: AssetHistory,
    transformer: Transformer,
    status: AssetStatus,
    model: Model,
    *,
    source_description: str,
    created_at_s: float,
    is_live: bool,
    since_s: float = -inf,
) -> str:
    """Return the HTML report on `history` from Unix time `since_s`. Raises UserError if that range has no sample.

    With `is_live`, `status` is evaluated at `created_at_s`; otherwise at the time of the last sample.
    `source_description` names the site or the file in the footer.
    """
    last_sample_s = _find_last_sample_time(history, status)
    if last_sample_s == -inf:
        raise UserError(f"transformer {transformer.name!r} has no usable sample, so there is nothing to report")
    if since_s > last_sample_s:
        raise UserError(
            f"transformer {transformer.name!r} has no sample after --since {format_time(since_s)}; "
            f"its last sample is from {format_date(last_sample_s)}"
        )
    now_s = max(created_at_s, last_sample_s) if is_live else last_sample_s
    window = clip_window_to_history(history, since_s, last_sample_s)
    timeline = _filter_timeline(read_timeline(history, status), since_s)
    trends = build_trends_view(history, transformer, window, timeline)
    alarms = trends.overlay.actionable_alarms
    detail_window = _compute_detail_window(alarms[0].episode, window) if alarms else None
    return render_template(
        "report.html",
        stylesheet=Markup(_STYLESHEET_PATH.read_text(encoding="utf-8")),
        source_description=source_description,
        created_at_s=created_at_s,
        is_live=is_live,
        now_s=now_s,
        last_sample_s=last_sample_s,
        model_id=model.id,
        transformer=transformer,
        typical_levels=get_typical_levels(transformer),
        typical_levels_source=get_typical_source(transformer),
        status=status,
        display_status=get_display_status(status, transformer, now_s),
        diagnosis=build_diagnosis_view(history, transformer, model, status),
        timeline=timeline,
        has_imported_history=any(entry.action == "imported" for entry in history.read_audit_entries()),
        trends=trends,
        actionable_alarms=alarms,
        detail_trends=detail_window and build_trends_view(history, transformer, detail_window, timeline),
    )


def _find_last_sample_time(history: AssetHistory, status: AssetStatus) -> float:
    lab_samples = history.read_usable_samples("lab")
    return max(parse_time(status.time) if status.time else -inf, float(lab_samples.time_s[-1]) if lab_samples else -inf)


def _filter_timeline(timeline: Timeline, since_s: float) -> Timeline:
    return Timeline(
        [episode for episode in timeline.episodes if (episode.until_s or inf) >= since_s],
        [record for record in timeline.maintenance_records if record.time_s >= since_s],
    )


def _compute_detail_window(episode: AlarmEpisode, full_window: Window) -> Window | None:
    """Return a window around `episode`, or None if it would cover a third of `full_window` or more."""
    since_s = episode.actionable_since_s
    until_s = episode.actionable_periods[-1].until_s or full_window.until_s
    margin_s = max(until_s - since_s, _MIN_DETAIL_MARGIN_S)
    window = Window(max(since_s - margin_s, full_window.since_s), min(until_s + margin_s / 2, full_window.until_s))
    return window if 0 < window.duration_s < full_window.duration_s / 3 else None
