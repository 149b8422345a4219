"""Renders the fleet page, the transformer pages and the error pages."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from hashlib import blake2b
from http import HTTPStatus
from math import ceil, inf
from typing import NamedTuple

from markupsafe import Markup

from monitor.config.site import Config
from monitor.domain.events import DAEMON_ASSET, AssetStatus
from monitor.domain.timestamps import DAY_S, YEAR_S, parse_time
from monitor.domain.transformer import Transformer
from monitor.reporting.web.cache import ResultCache
from monitor.reporting.web.diagnosis import build_diagnosis_view
from monitor.reporting.web.display_status import DisplayStatus, get_display_status
from monitor.reporting.web.downsampling import Window
from monitor.reporting.web.history import AssetHistory, StoredHistory
from monitor.reporting.web.levels import get_typical_levels
from monitor.reporting.web.templating import render_template
from monitor.reporting.web.timeline import Timeline, read_timeline
from monitor.reporting.web.trends import build_trends_view, clip_window_to_history
from monitor.storage.reader import StoreReader
from monitor.storage.status_cache import StatusCache


class Span(NamedTuple):
    label: str
    duration_s: float


SPANS = frozendict(  # by the value of the query parameter `span`
    {
        "1d": Span("24 hours", DAY_S),
        "7d": Span("7 days", 7 * DAY_S),
        "30d": Span("30 days", 30 * DAY_S),
        "1y": Span("1 year", YEAR_S),
        "5y": Span("5 years", 5 * YEAR_S),
        "all": Span("All", inf),
    }
)
DEFAULT_SPAN = "30d"
ROWS_PER_PAGE = 50
_MIN_WINDOW_S = 60
_VALID_TIME_RANGE = Window(parse_time("1900-01-01"), parse_time("2200-01-01"))


class Page(NamedTuple):
    html: str
    http_status: HTTPStatus = HTTPStatus.OK


class FleetRow(NamedTuple):
    rank: int
    status: AssetStatus
    display_status: DisplayStatus


class _TrendsFragment(NamedTuple):
    html: Markup
    version: str  # a hash of `html`; page.js sends it back as the query parameter `have`


class _QueryError(Exception):
    """A query parameter is invalid. The message is displayed to the client."""


class PageRenderer:
    """Renders pages from `status_cache` and the state database of `config`. Not thread-safe."""

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        self._status_cache = status_cache
        self._state_directory = config.state_dir
        self._model = config.loaded_model
        self._transformers = config.transformers_by_name
        self._result_cache = ResultCache()

    def render_fleet_page(self, query: Mapping[str, str]) -> Page:
        """Render the ranking. In `query`, `find` filters by name, and `page` is the page number."""
        all_rows = self._rank_transformers()
        search_text = query.get("find", "").strip()
        matching_rows = [row for row in all_rows if search_text.casefold() in row.status.asset.casefold()]
        page_count = max(ceil(len(matching_rows) / ROWS_PER_PAGE), 1)
        page_number = next((number for number in range(1, page_count + 1) if str(number) == query.get("page")), 1)
        rows = matching_rows[(page_number - 1) * ROWS_PER_PAGE : page_number * ROWS_PER_PAGE]
        return self._render_page(
            "fleet.html",
            rows=rows,
            typical_levels_by_asset={
                row.status.asset: get_typical_levels(self._transformers[row.status.asset]) for row in rows
            },
            transformer_count=len(self._transformers),
            counts_by_style=Counter(row.display_status.style for row in all_rows),
            stale_count=sum(row.display_status.is_stale for row in all_rows),
            is_searchable=len(all_rows) > ROWS_PER_PAGE,
            search_text=search_text,
            page_number=page_number,
            page_count=page_count,
        )

    def render_transformer_page(self, query: Mapping[str, str]) -> Page:
        """Render the transformer `name` in `query`, with trends over `span`, or from `since` to `until`.

        The trends are omitted if `have` equals their version.
        """
        if not (name := query.get("name")):
            return self.render_not_found_page()
        if name not in self._transformers:
            return self._render_error_page(HTTPStatus.NOT_FOUND, f"This site has no transformer named “{name}”.")
        transformer, status = self._transformers[name], self._status_cache.statuses[name]
        now_s = self._status_cache.clock()
        last_monitor_sample_s = parse_time(status.time) if status.time else -inf
        try:
            span = _parse_span(query, sample_age_s=now_s - last_monitor_sample_s)
        except _QueryError as error:
            return self._render_error_page(HTTPStatus.BAD_REQUEST, str(error))
        get_or_compute = partial(self._result_cache.get_or_compute, status)
        with StoreReader.open(self._state_directory) as store:
            history = StoredHistory(store, name)
            diagnosis = get_or_compute(
                "diagnosis", lambda: build_diagnosis_view(history, transformer, self._model, status)
            )
            timeline = get_or_compute("timeline", lambda: read_timeline(history, status))
            last_sample_s = max(last_monitor_sample_s, diagnosis.time_s if diagnosis else -inf)
            trends = get_or_compute(
                span,
                lambda: _render_trends(
                    history, transformer, _resolve_span(history, span, last_sample_s, now_s), timeline
                ),
            )
        return self._render_page(
            "transformer.html",
            transformer=transformer,
            typical_levels=get_typical_levels(transformer),
            status=status,
            display_status=get_display_status(status, transformer, now_s),
            diagnosis=diagnosis,
            timeline=timeline,
            spans=SPANS,
            selected_span=span,
            trends_html="" if trends.version == query.get("have") else trends.html,
            trends_version=trends.version,
        )

    def render_not_found_page(self) -> Page:
        """Render the 404 page for a path that has no route."""
        return self._render_error_page(HTTPStatus.NOT_FOUND, "This site has no such page.")

    def _rank_transformers(self) -> list[FleetRow]:
        now_s = self._status_cache.clock()
        statuses = self._status_cache.get_ranked_statuses()
        display_statuses = {
            status.asset: get_display_status(status, self._transformers[status.asset], now_s) for status in statuses
        }
        # Among transformers without a gas alarm, those in an unknown state rank above the normal ones.
        statuses.sort(key=lambda status: (status.severity is None, display_statuses[status.asset].style == "normal"))
        return [FleetRow(rank, status, display_statuses[status.asset]) for rank, status in enumerate(statuses, 1)]

    def _render_error_page(self, http_status: HTTPStatus, message: str) -> Page:
        return Page(self._render_page("error.html", message=message).html, http_status)

    def _render_page(self, template_name: str, **context: object) -> Page:
        html = render_template(
            template_name,
            site_name=self._status_cache.site,
            now_s=self._status_cache.clock(),
            health=self._status_cache.get_health(),
            daemon_alarms=self._status_cache.statuses[DAEMON_ASSET].alarms,
            **context,
        )
        return Page(html)


def _parse_span(query: Mapping[str, str], sample_age_s: float) -> str | Window:
    """Return a key of SPANS or an explicit window. The default is "all" if DEFAULT_SPAN would have no sample."""
    if "since" in query or "until" in query:
        return _parse_window(query.get("since", ""), query.get("until", ""))
    span = query.get("span", DEFAULT_SPAN if sample_age_s < SPANS[DEFAULT_SPAN].duration_s else "all")
    if span not in SPANS:
        raise _QueryError(f"span must be one of {', '.join(SPANS)}, got {span!r}.")
    return span


def _parse_window(since_text: str, until_text: str) -> Window:
    parameters = f"since={since_text!r} and until={until_text!r}"
    try:
        window = Window(parse_time(since_text), parse_time(until_text))
    except ValueError:
        raise _QueryError(f"since and until must both be times such as 2027-01-31T14:00, got {parameters}.") from None
    if window.since_s not in _VALID_TIME_RANGE or window.until_s not in _VALID_TIME_RANGE:
        raise _QueryError(f"since and until must be between the years 1900 and 2200, got {parameters}.")
    if window.duration_s < _MIN_WINDOW_S:
        raise _QueryError(f"until must be at least {_MIN_WINDOW_S} s after since, got {parameters}.")
    return window


def _resolve_span(history: AssetHistory, span: str | Window, last_sample_s: float, now_s: float) -> Window:
    if isinstance(span, Window):
        return span
    if span == "all" and -inf < last_sample_s < now_s - YEAR_S:
        until_s = last_sample_s  # otherwise the time without samples would fill most of the plot
    else:
        until_s = min(max(now_s, last_sample_s), _VALID_TIME_RANGE.until_s)
    return clip_window_to_history(history, until_s - SPANS[span].duration_s, until_s)


def _render_trends(
    history: AssetHistory, transformer: Transformer, window: Window, timeline: Timeline
) -> _TrendsFragment:
    html = render_template("live_trends.html", trends=build_trends_view(history, transformer, window, timeline))
    return _TrendsFragment(Markup(html), blake2b(html.encode(), digest_size=8).hexdigest())
