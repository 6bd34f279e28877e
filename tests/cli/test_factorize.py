"""`lacunar factorize`, and the plots and pages of each method."""

import base64
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import star_ratings

import lacunar as lc

METHODS = ["nmf", "svd", "sparse-svd", "sparse-pca", "simple"]
HOSTILE = "<script>alert(1)</script> $x^$"


@pytest.fixture
def frame(command):
    """Two groups of columns, each driven by a level of its own."""
    random = np.random.default_rng(0)
    levels = random.gamma(1, 2, (30, 2)) @ [[3, 3, 3, 0, 0, 0], [0, 0, 0, 2, 2, 2]]
    names = ["a", "b", HOSTILE, "x", "y", "z"]
    rows = pd.Index([HOSTILE, *(f"r{k}" for k in range(29))], name="site")
    frame = pd.DataFrame(levels + random.random((30, 6)), rows, names).round(2)
    frame.to_csv("in.csv")
    return frame


@pytest.mark.parametrize("method", METHODS)
def test_each_method_writes_its_weights_and_its_rows(command, frame, method):
    columns = command("factorize", "in.csv", "--method", method, "-k", 2)
    rows = command("factorize", "in.csv", "--method", method, "-k", 2, "--side", "rows", "-q")

    assert list(columns.frame.column) == list(frame.columns)
    assert re.search(r"(Factor|Axis) 2 \([\d.]+%\): ", columns.err)
    assert (list(rows.frame.row), rows.frame.shape, rows.err) == (list(frame.index), (30, 3), "")


def test_the_numbers_are_the_librarys(command, frame):
    svd = command("factorize", "in.csv", "--method", "svd", "-k", 2).frame.iloc[:, 1:]
    nmf = command("factorize", "in.csv", "--loss", "kl", "-o", "m.lacunar")
    pca = command("factorize", "in.csv", "--method", "sparse-pca", "-k", 2, "--nonzero", 3).frame

    np.testing.assert_allclose(np.abs(svd), np.abs(np.linalg.svd(frame)[2][:2].T), atol=1e-7)
    assert "rank 2" in nmf.err
    np.testing.assert_allclose(
        lc.load("m.lacunar").transform(), lc.NMF(loss="kl").fit_transform(frame)
    )
    assert list(np.flatnonzero(pca.axis_1)) == [0, 1, 2]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_has_a_report_in_which_text_stays_text(command, frame, method):
    run = command("factorize", "in.csv", "--method", method, "-o", "r.html", "--title", HOSTILE)

    page = Path("r.html").read_text()
    figures = [base64.b64decode(code).decode() for code in re.findall(r'base64,([^"]+)"', page)]
    assert run.status == 0
    assert "&lt;script&gt;alert(1)" in page
    assert len(figures) >= 3
    assert any("&lt;script&gt;" in figure for figure in figures)
    assert not any("<script>" in text for text in (page, *figures))


def test_a_covariance_matrix_and_a_variant(command, reference):
    given = reference("simple_pitprops")["input"]
    pd.DataFrame(given["G"], given["columns"], given["columns"]).to_csv("g.csv")
    words = "factorize", "g.csv", "--covariance", "--method", "simple", "--set", "method=blocks"

    run = command(*words, "-k", 6)

    assert "72.8% of the variance" in run.err
    assert "heuristic" in run.err
    assert run.out.splitlines()[1] == "topdiam,1,0,0,0,0,0"
    assert command(*words, "-o", "r.html").status == 0
    assert "no rows" in command(*words, "--side", "rows").err


def test_columns_in_different_units_are_standardised(command, frame):
    (frame * [1, 1, 1, 1, 1, 1e4]).to_csv("units.csv")

    run = command("factorize", "units.csv", "--method", "sparse-pca", "-k", 2, "--nonzero", 3)

    assert "Standardised" in run.err
    assert np.abs(run.frame.iloc[:, 1:]).max(axis=None) < 0.6


def test_the_command_names_the_class_that_gives_its_result(command, frame):
    (frame := frame * [1, 1, 1, 1, 64, 64]).to_csv("units.csv")

    run = command("factorize", "units.csv", "--method", "sparse-pca")

    assert "In Python this is lc.SparsePCA(n_components=5, scale=True)." in run.err
    same = lc.SparsePCA(n_components=5, scale=True).fit(frame)
    np.testing.assert_allclose(run.frame.iloc[:, 1:], same.loadings_, atol=1e-6)
    assert "were standardised" in run.err
    assert "left in their own units" in lc.SparsePCA().fit(frame).summary()


@pytest.fixture
def texts(command):
    """Reviews on two subjects, beside fields that look like a table."""
    random, common = np.random.default_rng(0), ["the", "the", "the", "of", "of", "a", "was", "said"]
    subjects = [["ship", "sail", "harbour", "storm"], ["loaf", "oven", "flour", "yeast"]] * 20
    texts = [" ".join(random.choice(common + own, 40)) + " http://t.co/x" for own in subjects]
    frame = pd.DataFrame({"id": range(40), "shop": list("ab") * 20, "review": texts})
    frame.to_csv("texts.csv", index=False)
    counts = frame.assign(word=frame.review.str.split().str[:-1]).explode("word")
    counts.value_counts(["id", "word"]).to_csv("counts.csv")


@pytest.mark.parametrize("name", ["texts.csv", "counts.csv"])
def test_texts_and_their_counts_give_topics_of_the_words_that_ca_reads(command, texts, name):
    run, mapped = command("factorize", name), command("ca", name).frame

    topics = re.findall(r"Factor \d \(.*\): (\w+), (\w+), (\w+), (\w+)", run.err)
    assert sorted(map(sorted, topics)) == [
        ["flour", "loaf", "oven", "yeast"],
        ["harbour", "sail", "ship", "storm"],
    ]
    assert list(run.frame.column) == list(mapped.query("side == 'column'").label)
    assert "Stop words: english" in run.err
    model = eval(re.findall(r"In Python this is (.*)\.", run.err)[0])
    np.testing.assert_allclose(model.view().to_frame("columns").iloc[:, 1:], run.frame.iloc[:, 1:])


@pytest.mark.parametrize("name", ["texts.csv", "counts.csv"])
def test_the_options_of_texts_apply(command, texts, name):
    run = command("factorize", name, "-k", 2, "--stop-words", "none", "--drop-word", "ship")

    assert {"the", "ship"} & set(run.frame.column) == {"the"}
    assert command("factorize", name, "-k", 2, "-o", "m.lacunar").status == 0
    assert lc.load("m.lacunar").table_.name == name


def test_the_topics_of_austen_are_her_novels(command, data):
    run = command("factorize", data / "austen/chapter_word.csv.gz", "-o", "topics.csv")

    topics = [set(line.split(", ")) for line in re.findall(r"%\): (.*)", run.err)]
    assert not set().union(*topics) & {"the", "of", "a", "was"}
    for pair in {"emma", "knightley"}, {"elizabeth", "darcy"}, {"elinor", "marianne"}:
        assert any(pair < topic for topic in topics)


def test_ratings_with_holes(command):
    star_ratings().to_csv("r.csv", index=False)

    assert command("factorize", "r.csv", "--method", "svd", "-o", "r.html").status == 0
    assert "row and column effects" in Path("r.html").read_text()
    assert "lacunar complete" in command("factorize", "r.csv", "--method", "sparse-pca").err


def test_the_plots_show_the_models_numbers(frame, tmp_path):
    model = lc.NMF(offset="rows", n_components=2, tol=1e-4).fit(frame)
    survey = model.survey([1, 2, 3], n_starts=2)

    bars, ranks = model.plot(n=3), model.plot("ranks", survey=survey)
    heatmap = model.plot("heatmap", tmp_path / "h.png")

    top = model.top_columns(3).query("factor == 1")
    assert [bar.get_width() for bar in bars.axes[0].patches] == list(top.weight)
    assert list(ranks.axes[1].lines[0].get_ydata()) == list(survey.cophenetic)
    np.testing.assert_allclose(heatmap.axes[0].images[0].get_array().sum(axis=1), 1)
    assert (tmp_path / "h.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--nonzero", 3], "--nonzero needs --method sparse-svd or sparse-pca"),
        (["--method", "simple", "--no-scale", "--loss", "kl"], "--loss needs --method nmf"),
        (["--preset", "lea"], "Did you mean 'lee'"),
        (["-k", 7], "at most 6"),
        (["-k", 2, "-o", "p.png", "--plot", "scree"], "no plot 'scree'"),
        (["-o", "out.docx"], "does not say what to write"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(command, frame, words, message):
    run = command("factorize", "in.csv", *words)

    assert (run.status, message in run.err) == (2, True), run.err
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
