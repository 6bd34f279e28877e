"""The interactive map, under a real pointer."""

import re

import numpy as np
import pandas as pd
import pytest
from geometry import assert_labels_hold
from reading_pages import DESK, PHONE, opened, printed

import lacunar as lc
from lacunar.report.wording import shortened

SCRIPT = "</script><script>window.hit=1</script>"
N_WORDS = 6000


@pytest.fixture(scope="module")
def fit():
    """Forty speakers by many words. The speakers lie in a crowd of words."""
    random = np.random.default_rng(0)
    rates = np.exp(random.normal(size=(40, 3)) @ random.normal(0, 0.4, (3, N_WORDS)))
    rows = ["Lincoln", SCRIPT, "Martín Van Buren", *(f"Speaker {k}" for k in range(37))]
    counts = pd.DataFrame(random.poisson(rates), rows, [f"word{k:04}" for k in range(N_WORDS)])
    return lc.CA(n_components=3).fit(counts)


@pytest.fixture(scope="module")
def report(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("chart") / "report.html"
    fit.report(path, clusters=12)
    return path


def wait_until(page, condition):
    """As `wait_for_function`, which needs an eval that the page's policy forbids."""
    page.evaluate(f"""async () => {{
        for (let n = 0; !({condition}); n++) {{
            if (n > 600) throw new Error("It never happened");
            await new Promise(requestAnimationFrame);
        }}
    }}""")


class Map:
    """A page's first map. Places are worked out from its printed ticks, as a reader would."""

    def __init__(self, page, fit):
        self.page, self.chart = page, page.locator(".chart").first
        self.svg, self.tip = self.chart.locator(".stage > svg"), self.chart.locator(".tip")
        self.coordinates = pd.concat(fit.coordinates())
        self.svg.evaluate("svg => svg.scrollIntoView({block: 'center'})")

    def rulers(self):
        self.page.evaluate(
            "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))"
        )
        lines = []
        for kind, name in ("across", "x"), ("up", "y"):
            read = f"ts => ts.map(t => [t.textContent.replace('−', '-'), t.getAttribute('{name}')])"
            ticks = np.array(self.svg.locator(f".{kind}").evaluate_all(read), float)
            lines.append(np.polyfit(*ticks.T, 1))
        return np.array(lines)

    def scale(self):
        return self.rulers()[0, 0]

    def pixels(self, axes=(0, 1)):
        slopes, zeros = self.rulers().T
        return self.coordinates.iloc[:, list(axes)] * slopes + zeros

    def place_of(self, name, axes=(0, 1)):
        box = self.svg.bounding_box()
        return self.pixels(axes).loc[name].to_numpy() + np.array([box["x"], box["y"]])

    def assert_labels_hold(self, axes=(0, 1)):
        pixels = self.pixels(axes)
        labels = self.svg.locator(".label").evaluate_all(
            """labels => labels.map((label) => {
                const b = label.querySelector("text").getBBox(), line = label.querySelector("line");
                const ends = line && ["x1", "y1", "x2", "y2"].map((k) => +line.getAttribute(k));
                return [label.textContent, [b.x, b.y, b.x + b.width, b.y + b.height], ends];
            })"""
        )
        paths = self.svg.locator(".dots").evaluate_all("ps => ps.map(p => p.getAttribute('d'))")
        dots = np.array(re.findall(r"M([\d.]+) ([\d.]+)", "".join(paths)), float)
        pixels.index = shortened(pixels.index, 44 if self.svg.bounding_box()["width"] > 600 else 26)
        places = pixels.loc[[text for text, _, _ in labels]]
        assert len(labels) >= 12
        assert_labels_hold(places, [b for _, b, _ in labels], [e for _, _, e in labels], dots)


@pytest.fixture(scope="module")
def shared(browser, report):
    with opened(browser, report, **DESK) as page:
        yield page


@pytest.fixture
def desk(shared, fit):
    """The map as it opens. Loading it again for each test would be slower."""
    chart = shared.locator(".chart").first
    chart.locator("input").clear()
    chart.get_by_label("Across").select_option("Axis 1")
    chart.get_by_label("Up").select_option("Axis 2")
    return Map(shared, fit)


@pytest.fixture
def phone(browser, report, fit):
    with opened(browser, report, **PHONE) as page:
        yield Map(page, fit)


def test_hovering_shows_the_label_and_its_numbers_also_after_a_search(desk, fit):
    box = desk.chart.locator("input")

    for name, typed in (SCRIPT, "<script>"), ("Lincoln", "LINC"), ("Martín Van Buren", "martin"):
        box.press_sequentially(typed)
        desk.page.mouse.move(*desk.place_of(name) + 1.5)

        lines = desk.tip.inner_text().splitlines()
        share = float(re.search(r"contributes (?:under )?([\d.]+)%", lines[2])[1]) / 100
        assert lines[0] == name
        assert share == pytest.approx(fit.row_contributions_.loc[name, "axis_1"], abs=0.0015)
        box.clear()


def test_search_finds_the_least_word_and_clearing_it_keeps_the_zoom(desk, fit):
    least = fit.column_contributions_.sum(axis=1).idxmin()
    for _ in range(2):
        desk.chart.get_by_label("Zoom in").click()
    zoomed = desk.rulers()

    desk.chart.locator("input").fill(least)

    assert desk.chart.get_by_role("status").inner_text() == f"1 found: {least}."
    assert desk.svg.locator("text[font-weight=bold]").all_text_contents() == [least]
    desk.chart.locator("input").clear()
    assert desk.rulers() == pytest.approx(zoomed)


def test_the_wheel_scrolls_the_page_and_zooms_only_with_control(desk):
    page, whole, top = desk.page, desk.scale(), desk.page.evaluate("scrollY")
    page.mouse.move(*desk.place_of("Lincoln"))

    page.mouse.wheel(0, 60)
    wait_until(page, f"scrollY === {top + 60}")
    assert desk.scale() == whole

    page.mouse.move(*(place := desk.place_of("Lincoln")))
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    desk.chart.locator("svg.zoomed").wait_for()
    across, up = desk.rulers()[:, 0]
    assert across == pytest.approx(-up, rel=0.002)
    assert across > 1.5 * whole
    assert desk.place_of("Lincoln") == pytest.approx(place, abs=2)

    page.mouse.down()
    page.mouse.move(*place + np.array([40, -30]), steps=2)
    page.mouse.up()
    assert desk.place_of("Lincoln") == pytest.approx(place + np.array([40, -30]), abs=2)
    desk.chart.get_by_label("Reset").click()
    assert desk.scale() == whole


def test_labels_hold_to_their_dots_at_any_zoom_and_on_the_chosen_axes(desk):
    desk.assert_labels_hold()
    desk.chart.get_by_label("Up").select_option("Axis 3")
    for _ in range(3):
        desk.assert_labels_hold((0, 2))
        desk.chart.get_by_label("Zoom in").click()
        desk.chart.get_by_label("Zoom in").click()


def test_printing_keeps_the_chosen_axes(desk, tmp_path):
    desk.chart.get_by_label("Across").select_option("Axis 3")

    (first,) = printed(desk.page, tmp_path, format="A3", page_ranges="1")

    assert "Axis 3 (" in first
    assert "Axis 1 (" not in first


def test_a_tap_a_pinch_and_a_swipe(phone):
    page, whole = phone.page, phone.scale()
    session = page.context.new_cdp_session(page)

    def touch(*steps):
        for kind, places in zip(["Start"] + ["Move"] * len(steps), steps, strict=False):
            points = [{"x": x, "y": y, "id": k} for k, (x, y) in enumerate(places)]
            session.send(
                "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
            )
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    phone.assert_labels_hold()
    name = phone.svg.locator(".label").first.text_content()
    page.touchscreen.tap(*phone.place_of(name))
    assert phone.tip.inner_text().splitlines()[0] == name

    touch(*([(210 - d, 420), (210 + d, 420)] for d in (30, 50, 70, 90)))
    assert phone.scale() == pytest.approx(3 * whole, rel=0.05)
    assert page.evaluate("visualViewport.scale") == 1

    top = page.evaluate("scrollY")
    touch(*([(200, y)] for y in (500, 460, 400, 340)))
    wait_until(page, f"scrollY > {top + 50}")


def test_every_member_of_twelve_clusters_is_listed_and_no_colour_repeats(desk, fit):
    groups = fit.clusters(12).labels
    lists = desk.page.locator("details")

    members = [set(text.split(", ")) for text in lists.locator("p").all_inner_texts()]
    colours = lists.locator(".dot").evaluate_all("dots => dots.map(d => d.style.background)")

    assert members == [set(groups.index[groups == k]) for k in range(1, 13)]
    assert len(set(colours)) == 12
    assert desk.page.evaluate("find('Speaker 36')")
