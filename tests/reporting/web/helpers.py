"""Synthetic histories, an HTTP client for the page, and text extraction from HTML."""

import html
import re
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np

from monitor.domain.arrays import SampleColumns
from monitor.domain.quantities import QUANTITIES
from monitor.domain.timestamps import HOUR_S, format_time, parse_time
from monitor.normalization.quality import assess_quality
from monitor.reporting.web.app import SECURITY_HEADERS
from monitor.reporting.web.history import InMemoryHistory
from monitor.reporting.web.pages import ROWS_PER_PAGE
from monitor.reporting.web.server import PageServer

HTML_UNSAFE_NAME = '<b>T1/"A" & #2</b>'
URL_UNSAFE_NAMES = ["..", "a/../b", "50%2F%", "a+b ü"]
ASSET_NAMES = ["healthy", HTML_UNSAFE_NAME, *URL_UNSAFE_NAMES, *(f"spare {index}" for index in range(ROWS_PER_PAGE))]
MQTT_PASSWORD = "never-show-this"
START_S = parse_time("2020-01-01")
_BASELINE_PPM = (20, 10, 8, 6, 0.2, 200, 2000)


def write_history_file(path, until_s, *, has_arcing):
    """Write 20 days of samples at 4-hour intervals up to `until_s`. With `has_arcing`, gas rises in the last 3 days."""
    hours = np.arange(-480, 1, 4)
    ppm = np.array(_BASELINE_PPM) * np.random.default_rng(1).normal(1, 0.02, (len(hours), len(_BASELINE_PPM)))
    if has_arcing:
        ppm += np.maximum(hours + 72, 0)[:, None] * [3, 0.9, 0.1, 1.5, 2, 0, 0]
    lines = (
        ",".join(map(str, [format_time(until_s + HOUR_S * hour), *row]))
        for hour, row in zip(hours.tolist(), ppm.round(1), strict=True)
    )
    path.write_text("\n".join(["time,h2,ch4,c2h6,c2h4,c2h2,co,co2", *lines]))
    return path


def create_constant_series(sample_count):
    """Return the times and the values of hourly samples from START_S."""
    values = np.full((sample_count, len(QUANTITIES)), np.nan)
    values[:, : len(_BASELINE_PPM)] = _BASELINE_PPM
    return START_S + HOUR_S * np.arange(sample_count), values


def create_history(times_s, values):
    return InMemoryHistory({"monitor": SampleColumns(times_s, values, assess_quality(values))})


def extract_text(page_html, section_id=None):
    """Return the text of the body, or of the section `section_id`, with whitespace collapsed."""
    pattern = f'<section id="{section_id}".*?</section>' if section_id else "<body.*"
    fragment = re.search(pattern, page_html, re.S)[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", fragment)).split())


def format_transformer_url(name, **query):
    return f"/transformer?{urlencode({'name': name, **query})}"


@contextmanager
def run_page_server(config, status_cache):
    server = PageServer(config, status_cache)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield PageClient(config.web.listen)
    finally:
        server.stop()
        thread.join()


class PageClient:
    def __init__(self, address):
        self.address = address

    def fetch_body(self, url, expected_status=200, method="GET", body=None, **headers):
        """Return the response body, after checking the status, the security headers and that no secret is in it."""
        with closing(HTTPConnection(*self.address, timeout=30)) as connection:
            connection.request(method, url, body, headers)
            response = connection.getresponse()
            assert response.status == expected_status
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert {name: response.headers[name] for name in SECURITY_HEADERS} == SECURITY_HEADERS
            response_body = response.read().decode()
        assert MQTT_PASSWORD not in response_body
        return response_body
