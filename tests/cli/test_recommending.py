import contextlib
import json
import os
import pty
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import star_ratings

import lacunar as lc

LACUNAR = [sys.executable, "-m", "lacunar"]


@pytest.fixture(autouse=True)
def ratings(command):
    frame = star_ratings()
    frame.to_csv("ratings.csv", index=False)
    items = sorted(set(frame.item))
    pd.DataFrame({"item": items, "title": [f"Film, {i}" for i in items]}).to_csv(
        "titles.csv", index=False
    )
    return frame


@pytest.fixture
def model(command):
    assert command("fit", "ratings.csv", "-o", "m.lacunar", "--titles", "titles.csv").status == 0
    return lc.load("m.lacunar")


def test_data_and_a_saved_model_give_the_librarys_list(command, model):
    from_data = command("recommend", "ratings.csv", "--user", "u001", "--titles", "titles.csv")
    Path("ratings.csv").unlink()
    from_model = command("recommend", "m.lacunar", "--user", "u001")

    assert from_data.out == from_model.out
    pd.testing.assert_frame_equal(from_model.frame, model.recommend("u001"))
    assert "Fitted" in from_data.err


def test_history_allow_and_deny(command, model):
    Path("allow.txt").write_text("i001\ni002\ni003\ni004\n")

    run = command(
        *("recommend", "m.lacunar", "--history", "Film, i001=5", "--history", "i002"),
        *("--history", "nothing=3", "--allow-file", "allow.txt", "--deny", "i003"),
    )

    assert list(run.frame.item) == ["i004"]
    assert "Warning: Skipped 1 unknown item in the history: 'nothing'" in run.err


def test_an_unknown_user_is_named(command, model):
    run = command("recommend", "m.lacunar", "--user", "-1", "-n", "2")

    assert list(run.frame.source) == ["fallback"] * 2
    assert "'-1'" in run.err


def test_predict_keeps_every_pair_in_order(command, ratings):
    Path("pairs.csv").write_text("item,user\ni002,u009\ni001,nobody\ni002,u009\n")

    run = command(
        "predict", "ratings.csv", "pairs.csv", "--model", "baseline", "--set", "shrinkage=2"
    )

    expected = lc.Baseline(shrinkage=2).fit(ratings).predict(run.frame.user, run.frame.item)
    assert list(run.frame.user) == ["u009", "nobody", "u009"]
    assert list(run.frame.prediction) == pytest.approx(expected)
    assert "1 pair" in run.err


def test_predict_takes_titles_for_items(command, model):
    Path("pairs.csv").write_text('user,item\nu009,"Film, i002"\nu009,i002\nu009,\n')

    run = command("predict", "m.lacunar", "pairs.csv")

    assert list(run.frame.prediction[:2]) == pytest.approx([*model.predict("u009", "i002")] * 2)
    assert list(run.frame.title[:2]) == ["Film, i002"] * 2
    assert "for 1 pair." in run.err


def test_csv_in_many_batches_keeps_its_order(command, model, monkeypatch):
    at_once = command("predict", "m.lacunar", "ratings.csv")
    monkeypatch.setattr("lacunar.cli.formats._LINES_AT_ONCE", 7)

    assert command("predict", "m.lacunar", "ratings.csv").out == at_once.out


def test_similar_audience_and_explain(command, model):
    for words, expected in [
        (["similar", "m.lacunar", "Film, i001", "-n", "3"], model.similar("i001", 3)),
        (["similar", "m.lacunar", "--item", "i001", "-n", "3"], model.similar("i001", 3)),
        (["audience", "m.lacunar", "--item", "i001"], model.audience("i001")),
        (["explain", "m.lacunar", "u001", "i006"], model.explain("u001", "i006")),
        (
            ["explain", "m.lacunar", "--user", "u001", "--item", "i006"],
            model.explain("u001", "i006"),
        ),
    ]:
        pd.testing.assert_frame_equal(command(*words).frame, expected)


def test_every_format_holds_the_same_list(command, model):
    words, expected = ["recommend", "m.lacunar", "-n", "2"], model.recommend(n=2)
    readers = {
        "csv": pd.read_csv,
        "tsv": lambda path: pd.read_csv(path, sep="\t"),
        "json": pd.read_json,
        "jsonl": lambda path: pd.read_json(path, lines=True),
        "parquet": pd.read_parquet,
    }

    for suffix, reader in readers.items():
        assert command(*words, "-o", f"out.{suffix}").out == ""
        pd.testing.assert_frame_equal(reader(f"out.{suffix}"), expected)
    assert json.loads(command(*words, "--format", "json").out) == expected.to_dict("records")
    assert len(command(*words, "--format", "table").out.splitlines()) == len(expected) + 2


def test_labels_stay_text_in_a_spreadsheet_and_a_terminal(command):
    labels = ["=1+1", "@cmd", "-5", "a;=2", 'say "hi"', "[red]\x1b[31mx"]
    pd.DataFrame({"user": "ann", "item": labels}).to_parquet("odd.parquet")
    words = ["recommend", "odd.parquet", "--model", "popular", "--keep-seen"]

    run, table = command(*words), command(*words, "--format", "table").out

    assert set(run.frame.item) == {"'=1+1", "'@cmd", *labels[2:]}
    assert '"a;=2"' in run.out
    assert r"[red]\x1b[31mx" in table
    assert {line["item"] for line in json.loads(command(*words, "--format", "json").out)} == set(
        labels
    )


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        ("", ["recommend", "bad.csv"], "bad.csv is empty"),
        (None, ["recommend", "absent.csv"], "absent.csv"),
        (None, ["recommend", "absent.lacunar"], "absent.lacunar"),
        (None, ["recommend", "ratings.csv", "--value-field", "ratings"], "Did you mean 'rating'"),
        ("user,item,rating\na,x,5\nb,x,good\nb,y,3\n", ["recommend", "bad.csv"], "line 3"),
        ("user,item,rating\na,x,5\nb,x,4,9\nb,y,3\n", ["recommend", "bad.csv"], "line 3"),
        (None, ["recommend", "ratings.csv", "--model", "soft-imput"], "mean 'soft-impute'"),
        (
            None,
            ["fit", "ratings.csv", "--model", "soft-impute", "--set", "penalty=-1"],
            "at least 0",
        ),
        (None, ["recommend", "ratings.csv", "--set", "rnak=3"], "no parameter 'rnak'"),
        (None, ["recommend", "ratings.csv", "--set", "penalty"], "NAME=VALUE"),
        (None, ["recommend", "ratings.csv", "-n", "0"], "n must be"),
        (None, ["recommend", "ratings.csv", "--threads", "0"], "--threads must be"),
        (None, ["recommend", "ratings.csv", "--usr", "1"], "--user"),
        (None, ["recommend", "ratings.csv", "--history", "i001=good"], "not a number"),
        (None, ["explain", "ratings.csv", "--item", "i001"], "--user or --history"),
    ],
)
def test_bad_input_gets_one_line_status_2_and_no_output(command, content, words, message):
    if content is not None:
        Path("bad.csv").write_text(content)

    run = command(*words, "-o", "out.csv", "--quiet")

    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("ratings.csv", "overwrite"),
        ("no/out.csv", "no folder"),
        ("out.xyz", "--format"),
        (".", "folder"),
    ],
)
def test_a_bad_destination_is_refused(command, output, message):
    run = command("recommend", "ratings.csv", "-o", output)

    assert run.status == 2
    assert message in run.err


def test_a_damaged_model_and_options_that_cannot_apply(command, model):
    assert "already fitted" in command("recommend", "m.lacunar", "--model", "popular").err
    Path("m.lacunar").write_bytes(Path("m.lacunar").read_bytes()[:-99])

    run = command("recommend", "m.lacunar")

    assert run.status == 2
    assert "m.lacunar is damaged" in run.err


def test_standard_input_and_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    words = [*LACUNAR, "recommend", "-", "--model", "popular", "-q"]

    run = subprocess.run(
        words, input=Path("ratings.csv").read_bytes(), stdout=writer, stderr=subprocess.PIPE
    )

    assert (run.returncode, run.stderr) == (141, b"")


def test_the_result_is_written_though_nobody_reads_the_notes():
    reader, writer = os.pipe()
    os.close(reader)
    words = [*LACUNAR, "recommend", "ratings.csv", "--model", "popular", "-o", "lists.csv"]

    assert subprocess.run(words, stderr=writer).returncode == 0
    assert Path("lists.csv").read_text().startswith("user,rank,item")


def test_a_terminal_gets_a_table_and_progress_bars():
    ours, theirs = pty.openpty()
    words = [*LACUNAR, "recommend", "ratings.csv", "--user", "u001", "--model", "implicit-als"]
    process = subprocess.Popen(
        words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error.
        while more := os.read(ours, 4096):
            shown += more

    assert process.wait() == 0
    assert "────" in shown.decode()
    assert b"ImplicitALS" in shown


def test_cached_kernels_need_neither_the_compiler_nor_scipy_s_linear_algebra(tmp_path):
    """SciPy's BLAS is still held to one thread, in case a later step imports it."""
    ratings = np.random.default_rng(0).choice([np.nan, 1, 5], (40, 40))
    lc.BayesianMF(max_iter=4).fit(ratings).save(tmp_path / "m")
    script = """
import sys, lacunar, threadpoolctl
from lacunar.runtime.threads import using_threads
lacunar.load("m").recommend(0)
print({"scipy.linalg", "numba.np.arraymath"} & set(sys.modules))
with using_threads():
    import scipy.linalg
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    print({pool["num_threads"] for pool in pools} - {1})
"""
    run = partial(subprocess.check_output, [sys.executable, "-c", script], cwd=tmp_path, text=True)

    run()  # It may compile.

    assert run().split() == ["set()", "set()"]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from lacunar.cli.app import main; main(['recommend', '--help']);"
        "sys.exit(len({'numpy', 'numba', 'pyarrow', 'pandas'} & set(sys.modules)))"
    )

    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert run.returncode == 0
    assert "--history" in run.stdout


@pytest.mark.parametrize(
    ("ratings_file", "titles_file"),
    [
        ("ml-latest-small/ratings.csv", "ml-latest-small/movies.csv"),
        ("ml-100k/u.data", "ml-100k/u.item"),
        ("ml-1m/ratings.dat.gz", "ml-1m/movies.dat"),
    ],
)
def test_movielens_needs_no_options(command, data, ratings_file, titles_file):
    run = command("recommend", data / ratings_file, "--user", "1", "--titles", data / titles_file)

    assert list(run.frame.source) == ["model"] * 10
    assert run.frame.title.str.contains(r"\(\d{4}\)").all()
