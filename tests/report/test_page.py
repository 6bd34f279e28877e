"""The report, as a reader meets it in a browser."""

import sys

import pandas as pd
import pytest

import lacunar as lc
from lacunar.report import page as pages

SCRIPT = "</script><script>window.hit=1</script>"


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    lc.SparseCA(sparse="columns").fit(awkward).report(path, clusters=3, title=SCRIPT)
    return path


@pytest.fixture
def page(browser, report):
    """The open report. Afterwards: it fetched nothing, logged no error, and ran no label."""
    page, faults = browser.new_page(offline=True, viewport={"width": 1100, "height": 1000}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request", lambda r: r.url.startswith(("data:", report.as_uri())) or faults.append(r.url)
    )
    page.set_default_timeout(15_000)
    page.goto(report.as_uri())
    page.wait_for_function("[...document.querySelectorAll('.chart')].every(chart => chart.view)")
    page.locator(".chart").first.scroll_into_view_if_needed()
    yield page
    assert (faults, page.evaluate("window.hit")) == ([], None)
    page.close()


def signal(page, name):
    return page.evaluate(
        "async name => (await document.querySelector('.chart').view.runAsync()).signal(name)", name
    )


def place_of(page, label):
    """Where a point of the first map is in the window."""
    return page.evaluate(
        """label => {
            const chart = document.querySelector('.chart'), view = chart.view;
            const point = view.data('points').find(point => point.name === label);
            const box = chart.querySelector('svg').getBoundingClientRect(), pad = view.padding();
            return [box.x + pad.left + view.scale('x')(point.x), box.y + pad.top + view.scale('y')(point.y)];
        }""",  # noqa: E501
        label,
    )


def test_the_page_is_whole_and_labels_are_text(page):
    headings = ["Axes", "Map", "Sparse map", "Clusters", "Data and method"]

    assert page.title() == page.inner_text("h1") == SCRIPT
    assert page.locator("h2").all_inner_texts() == headings
    assert all(label in page.inner_text("main") for label in (SCRIPT, "{{ 7 * 7 }}", "<img src=x"))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
    assert page.evaluate("document.documentElement.scrollWidth") <= 1100


def test_hovering_shows_the_label_and_its_numbers(page, awkward):
    contribution = lc.CA().fit(awkward).row_contributions_.loc[SCRIPT, "axis_1"]

    page.mouse.move(*place_of(page, SCRIPT))

    tip = page.locator("#vg-tooltip-element.visible").inner_text()
    assert SCRIPT in tip
    assert f"{contribution:.1%}" in tip


def test_search(page):
    chart = page.locator(".chart").first

    chart.locator("input").fill("PURP")

    chart.get_by_text("1 found").wait_for()
    assert chart.locator("text[font-weight=bold]").all_text_contents() == ["Purple"]


def test_zooming_keeps_the_pointer_s_place_and_equal_units(page):
    place, before = place_of(page, "Blue"), signal(page, "unit")

    page.mouse.move(*place)
    page.mouse.wheel(0, -600)
    page.wait_for_function("document.querySelector('.chart').view.signal('view').zoom > 2")

    (left, right), (bottom, top) = signal(page, "xDomain"), signal(page, "yDomain")
    assert (right - left) / signal(page, "width") == pytest.approx(
        (top - bottom) / signal(page, "height")
    )
    assert place_of(page, "Blue") == pytest.approx(place, abs=4)
    page.mouse.down()
    page.mouse.move(place[0] + 60, place[1] - 30, steps=3)
    page.mouse.up()
    assert place_of(page, "Blue") == pytest.approx([place[0] + 60, place[1] - 30], abs=5)
    page.mouse.dblclick(*place)
    assert signal(page, "unit") == before


def test_choosing_axes(page, awkward):
    third = lc.CA(n_components=3).fit(awkward).coordinates()
    everything = pd.concat(third)["axis_3"]

    page.locator(".chart").first.locator("select").last.select_option(label="Axis 3 (18.5%)")

    assert signal(page, "yExtent") == pytest.approx([everything.min(), everything.max()], abs=1e-3)
    assert "Axis 3 (18.5%)" in page.locator(".chart svg").first.text_content()


def test_without_scripts_the_maps_are_pictures(browser, report):
    page = browser.new_page(java_script_enabled=False)

    page.goto(report.as_uri())

    assert page.get_by_alt_text("Sparse factor map").is_visible()
    page.close()


def test_without_the_extra_the_page_is_static(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    pages.vega_bundle.cache_clear()
    answers = {"pet": list("aabbab"), "home": list("xxyyyx"), "car": list("mnnnmm")}
    mca = lc.MCA().fit(answers)

    with pytest.raises(ImportError, match=r"pip install \"\.\[report\]\""):
        mca.report(tmp_path / "r.html", interactive=True)
    assert not list(tmp_path.iterdir())
    mca.report(tmp_path / "r.html")

    html = (tmp_path / "r.html").read_text()
    assert "<script" not in html
    assert 'alt="Factor map"' in html
