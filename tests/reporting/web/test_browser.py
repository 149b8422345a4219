"""The demo's pages in Chromium."""

import re

from playwright.sync_api import expect, sync_playwright

from monitor.simulation.substation import SCENARIOS
from tests.servers import COMMAND, Process, find_free_port, require_program, wait_until

ARCING_ASSET = next(scenario.asset for scenario in SCENARIOS if scenario.signal_name == "arcing")
DESKTOP_VIEWPORT, TABLET_VIEWPORT = {"width": 1366, "height": 800}, {"width": 768, "height": 1024}
TIMEOUT_S = 90
# For each Duval figure: the zone that contains the drawn point, and the zone in the caption.
GET_ZONES_SCRIPT = """() => [...document.querySelectorAll(".duval")].map((figure) => {
  const circle = figure.querySelector(".latest-point");
  const point = new DOMPoint(circle.cx.baseVal.value, circle.cy.baseVal.value);
  const zone = [...figure.querySelectorAll(".zone")].find((polygon) => polygon.isPointInFill(point));
  return [zone.dataset.zone, figure.querySelector("figcaption").textContent.match(/Zone (\\w+)/)[1]];
})"""
HAS_OVERFLOW_SCRIPT = """() => [document.documentElement, ...document.querySelectorAll(".card")]
  .some((element) => element.scrollWidth > element.clientWidth)"""


def check_navigation_to_arcing_transformer(page, base_url):
    page.goto(base_url)
    first_row = page.locator(".fleet tbody tr").first
    expect(first_row).to_contain_text(re.compile("Critical.*discharge", re.S))  # appears without a reload
    assert not page.evaluate(HAS_OVERFLOW_SCRIPT)
    first_row.get_by_role("link", name=ARCING_ASSET).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(ARCING_ASSET)
    expect(page.locator(".duval figcaption")).to_contain_text(["Zone D2", "New gas: zone D"])
    triangle_zones, pentagon_zones = page.evaluate(GET_ZONES_SCRIPT)
    assert triangle_zones == ["D2", "D2"]
    assert pentagon_zones[0] == pentagon_zones[1]  # because of the accumulated gas, it may not be D2 yet
    assert not page.evaluate(HAS_OVERFLOW_SCRIPT)


def check_refresh_preserves_view_state(page, chart):
    page.get_by_text("The full assessment").click()
    page.locator("h1").select_text()
    chart.hover()
    initial_scroll_y, clock = page.evaluate("scrollY"), page.locator("#navbar time")
    expect(clock).not_to_have_text(clock.inner_text())
    assert page.evaluate("getSelection().toString()") == ARCING_ASSET
    assert page.evaluate("scrollY") > initial_scroll_y / 2 > 0
    expect(page.locator("#diagnosis .definition-list")).to_be_visible()
    expect(chart.locator(".readout")).to_contain_text("ppm")


def check_drag_zooms_in(page, chart):
    chart.hover()
    page.mouse.down()
    chart.hover(position={"x": 600, "y": 40})
    page.mouse.up()
    page.wait_for_url(re.compile("since=.*until="))
    expect(chart).to_be_visible()


def test_page_refreshes_zooms_and_reports_an_unreachable_daemon(tmp_path, exit_stack):
    chromium_path, port = require_program("chromium"), find_free_port()
    base_url = f"http://127.0.0.1:{port}/"
    demo = Process(tmp_path, [*COMMAND, "demo", "--no-browser", "--port", str(port)], {"TMPDIR": str(tmp_path)})
    demo.port = port
    exit_stack.callback(demo.kill)
    demo.spawn_process()
    browser = exit_stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium_path)
    expect.set_options(timeout=1000 * TIMEOUT_S)
    page = browser.new_page()
    page.set_default_timeout(1000 * TIMEOUT_S)
    errors, request_urls = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: request_urls.append(request.url))
    wait_until(demo.is_ready, TIMEOUT_S)

    for viewport in DESKTOP_VIEWPORT, TABLET_VIEWPORT:
        page.set_viewport_size(viewport)
        check_navigation_to_arcing_transformer(page, base_url)
    acetylene_chart = page.locator('[data-quantity="c2h2"]')
    check_refresh_preserves_view_state(page, acetylene_chart)
    check_drag_zooms_in(page, acetylene_chart)
    assert errors == []
    assert all(url.startswith(base_url) for url in request_urls)

    demo.kill()
    expect(page.get_by_role("alert")).to_contain_text("The daemon is not answering")
    expect(page).to_have_title(re.compile("^Not answering"))
