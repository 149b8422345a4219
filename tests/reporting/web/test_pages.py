"""The content of the fleet page and the transformer pages."""

import html
import json
import re
import time
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from monitor.domain.events import DAEMON_ASSET, Condition
from monitor.domain.timestamps import DAY_S
from monitor.reporting.web import cache, pages
from tests.reporting.web.helpers import (
    ASSET_NAMES,
    HTML_UNSAFE_NAME,
    URL_UNSAFE_NAMES,
    extract_text,
    format_transformer_url,
)

HEALTHY_URL = format_transformer_url("healthy")


def extract_transformer_urls(page_html):
    return ["/" + html.unescape(url) for url in re.findall(r'<th><a href="(.*?)"', page_html)]


def test_fleet_ranks_alarms_first_and_unknown_states_before_normal_ones(client):
    page_html = client.fetch_body("/")
    expected_urls = [format_transformer_url(name) for name in (HTML_UNSAFE_NAME, "..", "healthy")]
    assert extract_transformer_urls(page_html)[:3] == expected_urls
    assert HTML_UNSAFE_NAME not in page_html
    assert f"Critical {HTML_UNSAFE_NAME}" in extract_text(page_html, "alarms")
    assert "No fresh data from 1 transformer" in extract_text(page_html)


def test_transformer_page_shows_the_alarm_with_its_evidence_and_escapes_the_name(client):
    page_html = client.fetch_body(format_transformer_url(HTML_UNSAFE_NAME))
    assert HTML_UNSAFE_NAME not in page_html
    assert f"{HTML_UNSAFE_NAME} Critical" in extract_text(page_html)
    for label in "What to do", "Gas being made now", "Rates", "onset":
        assert label in extract_text(page_html, "alarms")


def test_transformer_page_reports_a_monitor_without_samples(client):
    assert "The monitor has sent no sample yet" in extract_text(client.fetch_body(format_transformer_url("..")))


def test_links_work_for_names_with_url_metacharacters(client):
    urls = extract_transformer_urls(client.fetch_body("/"))
    for name in URL_UNSAFE_NAMES:
        assert format_transformer_url(name) in urls
        assert f"<h1>{name}</h1>" in client.fetch_body(format_transformer_url(name))


def test_large_fleet_is_paginated_and_searchable(client):
    urls = {*extract_transformer_urls(client.fetch_body(page_url)) for page_url in ("/", "/?page=2")}
    assert len(urls) == len(ASSET_NAMES)
    assert extract_transformer_urls(client.fetch_body("/?find=HEALTHY")) == [HEALTHY_URL]


def test_data_becomes_stale_without_a_status_update(client, site):
    assert "Stale data" not in extract_text(client.fetch_body(HEALTHY_URL))
    site.status_cache.clock = lambda: time.time() + 9 * DAY_S
    assert "The last sample came 9 days ago" in extract_text(client.fetch_body(HEALTHY_URL))


def test_daemon_failures_appear_on_every_page_and_in_health(client, site):
    assert json.loads(client.fetch_body("/health"))["working"]
    site.health_monitor.are_workers_alive = lambda: False
    site.pipeline.process_items([Condition(DAEMON_ASSET, time.time(), "disk", True, "The disk is nearly full.")])
    site.loop.commit_changes()
    assert not json.loads(client.fetch_body("/health", 503))["working"]
    for url in "/", HEALTHY_URL:
        text = extract_text(client.fetch_body(url))
        assert "not working properly" in text
        assert "The disk is nearly full." in text


@pytest.mark.parametrize(
    ("query", "expected_pattern"),
    [
        ({"span": "1d"}, "UTC: [67] monitor samples"),
        ({"span": "5y"}, "121 monitor samples"),
        ({"span": "", "since": ""}, "121 monitor samples"),
        ({"since": "2001-01-01", "until": "2002-01-01"}, "no usable sample"),
    ],
)
def test_query_selects_the_time_window(client, query, expected_pattern):
    assert re.search(expected_pattern, extract_text(client.fetch_body(format_transformer_url("healthy", **query))))


@pytest.mark.parametrize(
    ("query", "expected_message"),
    [
        ({"span": "ever"}, "span must be one of 1d, 7d, 30d, 1y, 5y, all, got 'ever'"),
        ({"since": "soon"}, "must both be times such as 2027-01-31T14:00, got since='soon' and until=''"),
        ({"since": "2020-01-01", "until": "2020-01-01"}, "until must be at least 60 s after since"),
        ({"since": "2020-01-01", "until": "2300-01-01"}, "got since='2020-01-01' and until='2300-01-01'"),
    ],
)
def test_invalid_time_window_returns_400_and_names_the_parameter(client, query, expected_message):
    assert expected_message in extract_text(client.fetch_body(format_transformer_url("healthy", **query), 400))


def test_unknown_transformer_returns_404_and_escapes_the_name(client):
    page_html = client.fetch_body(format_transformer_url("<i>"), 404)
    assert "<i>" not in page_html
    assert "no transformer named “<i>”" in extract_text(page_html)


def test_refresh_does_not_rebuild_or_resend_unchanged_trends(client, site, monkeypatch):
    builder_spy = Mock(wraps=pages.build_trends_view)
    monkeypatch.setattr(pages, "build_trends_view", builder_spy)
    monkeypatch.setattr(cache, "CHANGED_STATUS_TTL_FACTOR", 0)
    monkeypatch.setattr(cache, "UNCHANGED_STATUS_TTL_FACTOR", 1e9)
    version = re.search('data-version="(.*?)"', client.fetch_body(HEALTHY_URL))[1]
    page_html = client.fetch_body(format_transformer_url("healthy", have=version))
    assert "<figure" not in re.search('id="trends".*?</section>', page_html, re.S)[0]
    assert builder_spy.call_count == 1
    site.status_cache.update_statuses({"healthy": replace(site.status_cache.statuses["healthy"])})
    client.fetch_body(HEALTHY_URL)
    assert builder_spy.call_count == 2
