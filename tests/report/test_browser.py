"""The report in a real browser, with no network."""

import shutil

import numpy as np
import pytest

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on the PATH")

TARGET = "功率 </script> &amp; <b>x</b>"
COVARIATE = '风速 <a href="https://example.invalid">%{y}</a><img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser_page(make_data, fit_ridge, tmp_path_factory):
    """Yield the page and a list of its console messages, errors, dialogs and network requests."""
    directory = tmp_path_factory.mktemp("browser")
    frame = make_data(600).rename(columns={"power": TARGET, "wind": COVARIATE})
    frame.loc[frame.index[-3:], TARGET] = np.nan
    frame.to_csv(directory / "甲 & 乙.csv", index=False)
    fit_ridge(directory / "甲 & 乙.csv", target=TARGET, known=[COVARIATE], horizon=3, out=directory / "run")
    url = (directory / "run" / "report.html").as_uri()
    events = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=CHROMIUM).new_context(offline=True).new_page()
        page.set_default_timeout(120_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda payload: events.append(payload))
        page.on("request", lambda request: request.url.startswith((url, "blob:")) or events.append(request.url))
        page.goto(url)
        page.wait_for_selector("body[data-drawn]")
        yield page, events


def test_charts_render_without_errors_or_requests(browser_page):
    page, events = browser_page
    path_counts = page.eval_on_selector_all(
        ".chart", "charts => charts.map(chart => chart.querySelectorAll('.trace path[d]').length)"
    )
    assert len(path_counts) >= 12
    assert all(path_counts)
    assert page.locator("canvas").count() == 0
    assert events == []


def test_user_text_is_escaped(browser_page):
    page, _ = browser_page
    assert page.text_content("h1") == f"Forecast of {TARGET}"
    assert page.text_content("[data-name=forecast] .ytitle") == TARGET
    assert page.text_content("[data-name=error_by_regime] .xtitle") == COVARIATE
    assert COVARIATE in page.text_content("[data-name=importance]")
    assert "甲 & 乙.csv" in page.text_content("main")
    assert page.locator("main a, main img, b").count() == 0


def test_chart_zooms_and_saves_as_svg(browser_page):
    page, events = browser_page
    chart = page.locator("[data-name=error_by_step]")
    range_script = "chart => chart.layout.xaxis.range"
    chart.scroll_into_view_if_needed()
    initial_range = chart.evaluate(range_script)
    box = chart.bounding_box()
    page.mouse.move(box["x"] + 150, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 200, steps=3)
    page.mouse.up()
    assert np.ptp(chart.evaluate(range_script)) < np.ptp(initial_range) / 2
    with page.expect_download() as download:
        chart.locator(".modebar-btn").last.click()
    assert download.value.suggested_filename == "error_by_step.svg"
    assert download.value.path().read_text(encoding="utf-8").startswith("<svg")
    assert events == []


def test_page_fits_a_phone_screen(browser_page):
    page, _ = browser_page
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function("[...document.querySelectorAll('.main-svg')].every(svg => svg.clientWidth < 360)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
