"""Reports, as a reader meets them in a browser and on paper."""

import numpy as np
import pandas as pd
import pytest
from reading_pages import PHONE, assert_reads_on_a_phone, client_text, opened, printed
from samples import purchases

import lacunar as lc
from lacunar.report.page import Listing, Page, Section

SCRIPT = "</script><script>window.hit=1</script>"


@pytest.fixture(scope="module")
def report(awkward, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    lc.SparseCA(sparse="columns").fit(awkward).report(path, clusters=3, title=SCRIPT)
    return path


def test_the_page_is_whole_and_labels_are_text(browser, report):
    headings = ["Sparse map", "Axes", "Clusters", "Plain map", "Terms", "Appendix: for the analyst"]

    with opened(browser, report) as page:
        assert page.title() == page.inner_text("h1") == SCRIPT
        assert page.locator("h2").all_inner_texts() == headings
        assert all(text in page.inner_text("main") for text in (SCRIPT, "{{ 7 * 7 }}", "<img src"))
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280


def test_it_reads_on_a_phone(browser, report):
    assert_reads_on_a_phone(browser, report)


def test_without_scripts_the_maps_are_pictures_that_read_on_a_phone(browser, report, tmp_path):
    static = tmp_path / "static.html"
    static.write_text(report.read_text("utf-8").partition('<script type="module">')[0], "utf-8")

    assert_reads_on_a_phone(browser, static)
    with opened(browser, report, java_script_enabled=False) as page:
        assert page.get_by_alt_text("Sparse factor map").is_visible()


def test_a_wide_table_names_each_value_on_a_phone(browser, tmp_path):
    frame = pd.DataFrame(np.arange(24.0).reshape(2, 12), columns=[f"Field {k}" for k in range(12)])
    sections = [Section("Table", [Listing.of(frame)])]
    Page(title="t", subtitle="s", findings=[], sections=sections).write(tmp_path / "r.html")

    assert_reads_on_a_phone(browser, tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html", **PHONE) as page:
        heading = page.get_by_text("23.0").evaluate("e => getComputedStyle(e, '::before').content")
        assert heading == '"Field 11"'


def test_on_paper_a_heading_stays_with_its_figure(browser, report, tmp_path):
    follows = {"Sparse map": "Axis 2 (", "Plain map": "Axis 2 (", "Axes": "Share of the total"}

    with opened(browser, report) as page:
        for paper in "A4", "Letter":
            sheets = printed(page, tmp_path, format=paper)
            for heading, words in follows.items():
                (sheet,) = [sheet for sheet in sheets if heading in sheet.splitlines()]
                assert words in " ".join(sheet[sheet.index(f"{heading}\n") :].split())


def test_it_names_its_data_and_keeps_program_text_to_the_appendix(tmp_path):
    counts = pd.DataFrame(
        {"tea": [90, 10, 20], "beer": [10, 80, 20], "milk": [20, 20, 25]}, ["old", "young", "other"]
    )
    counts.to_csv(tmp_path / "drinks.csv")
    lc.CA().fit(tmp_path / "drinks.csv").save(tmp_path / "ca.lacunar")

    lc.load(tmp_path / "ca.lacunar").report(tmp_path / "r.html", interactive=False)

    text, whole = client_text(tmp_path / "r.html"), (tmp_path / "r.html").read_text("utf-8")
    assert "Correspondence analysis of drinks.csv" in text
    assert (
        "has “old” on one side, and “young” on the other. The former side goes with “tea”" in text
    )
    assert all(words in whole and words not in text for words in ("CA(", "ascii", "chi-square"))
    assert str(tmp_path) not in whole
    assert "<script" not in whole


def test_a_comparison_explains_each_metric_and_reads_on_a_phone(browser, tmp_path):
    purchases().to_csv(tmp_path / "plays.csv", index=False)

    lc.Evaluation.run(["popular", "item-knn"], tmp_path / "plays.csv").report(tmp_path / "r.html")

    text = client_text(tmp_path / "r.html")
    assert "Models compared on plays.csv" in text
    assert not any(word in text for word in ("bought", "Fitted", "ascii"))
    with opened(browser, tmp_path / "r.html") as page:
        metrics = page.locator("section:not(#appendix) th.number").all_inner_texts()
        assert (
            {"nDCG", "Coverage"} < set(metrics) < set(page.locator(".terms dt").all_inner_texts())
        )
    assert_reads_on_a_phone(browser, tmp_path / "r.html")


def test_topics_are_called_so_and_read_on_a_phone(browser, tmp_path):
    texts = ["cat dog fish cat", "dog cat bird", "tax loan bank", "bank tax rate tax"] * 3

    lc.NMF(n_components=2, loss="kl").fit(lc.read_texts(texts)).report(tmp_path / "r.html")

    assert "breaks into 2 topics: groups of words" in client_text(tmp_path / "r.html")
    assert_reads_on_a_phone(browser, tmp_path / "r.html")
