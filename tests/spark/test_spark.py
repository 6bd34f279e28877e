"""On a real cluster of two worker processes, each result is the local one."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import purchases, star_ratings

import lacunar as lc

pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="Spark needs Java, which is absent"),
    pytest.mark.xdist_group("spark"),
]

RATINGS, PURCHASES = star_ratings(n_users=200), purchases(n_users=200)
FEW = {"max_iter": 3, "tol": 0, "n_components": 4}


@pytest.fixture(scope="module")
def spark():
    pyspark = pytest.importorskip("pyspark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", str(Path(pyspark.__file__).parent))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        session = lc.spark.start("local-cluster[2,1,1024]", **{"spark.sql.shuffle.partitions": "2"})
        yield session
        session.stop()


@pytest.fixture(scope="module")
def tables(spark):
    frames = {"ratings": RATINGS, "counts": PURCHASES}
    return {
        kind: (lc.read(frame), lc.spark.read(spark.createDataFrame(frame)))
        for kind, frame in frames.items()
    }


def assert_same_lists(spread, local):
    spread = spread.toPandas().sort_values(["user", "rank"], ignore_index=True)
    assert list(spread.columns) == list(local.columns)
    np.testing.assert_allclose(spread.score, local.score, atol=2e-4)
    assert (spread.item == local.item).mean() > 0.99


def test_reading_merges_and_drops_as_the_local_reader_does(spark, tmp_path):
    lines = [("007", "x", 5, 2), ("7", "x", 3, 1), ("007", "x", 1, 1), (None, "y", 2, 1)]
    lines += [("gone", "z", None, 1), (" 7", "y", 4, 1), ("7", "y", 2, 1)]
    frame = pd.DataFrame(lines, columns=["user", "item", "rating", "timestamp"])
    orders = frame.rename(columns={"rating": "quantity"}).assign(
        quantity=[1, 3, -1, 2, 1, 4, 2], title=list("XXXYZYY")
    )

    for number, given in enumerate([frame, orders]):
        given.to_parquet(path := tmp_path / f"{number}.parquet")
        spread, local = lc.spark.read(path), lc.read(path)

        assert (spread.rows, spread.columns, spread.kind) == (local.rows, local.columns, local.kind)
        assert (spread.cells.gathered().to_scipy() != local.to_scipy()).nnz == 0
        assert spread.titles == local.titles
        assert "7 lines gave 3 cells" in spread.notes[-1]


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (lc.ImplicitALS(penalty=5, confidence=3, **FEW), "ratings"),
        (lc.ImplicitALS(**FEW), "counts"),
        (lc.ALS(penalty=1, **FEW), "ratings"),
        (lc.SoftImpute(penalty=12, n_components=8, tol=0.01, debias=True), "ratings"),
        (lc.ItemKNN(), "ratings"),
        (lc.ItemKNN(similarity="bm25", max_neighbors=9), "counts"),
        (lc.SVD(), "counts"),
        (lc.NMF(penalty=0.05, init="random", **FEW), "ratings"),
        (lc.NMF(loss="kl", solver="mu", **FEW), "counts"),
    ],
    ids=repr,
)
def test_a_model_and_its_lists_match_the_local_ones(tables, model, kind):
    local, spread = (model.clone().fit(table) for table in tables[kind])

    assert_same_lists(lc.spark.recommend(spread, n=5), local.recommend(n=5))
    assert len(spread.table_.cells.blocks.starts) == 2


@pytest.mark.parametrize(
    "analysis",
    [lc.CA(), lc.SparseCA(n_components=1, sparse="columns", n_nonzero_columns=5, start="leading")],
    ids=repr,
)
def test_an_analysis_matches_the_local_one(tables, analysis):
    local, spread = (analysis.clone().fit(table) for table in tables["counts"])

    pd.testing.assert_frame_equal(spread.row_coordinates_, local.row_coordinates_, atol=1e-7)
    pd.testing.assert_frame_equal(spread.column_coordinates_, local.column_coordinates_, atol=1e-7)


def test_a_local_model_lists_its_own_users_and_folds_in_others(spark, tables, tmp_path):
    model = lc.EASE(penalty=9).fit(PURCHASES)
    others = PURCHASES[PURCHASES.item > "i003"].assign(user=lambda frame: "new " + frame.user)
    table = lc.spark.read(spark.createDataFrame(others))

    written = lc.spark.recommend(model, deny=["i009"], output=tmp_path / "lists")

    assert_same_lists(written, model.recommend(deny=["i009"]))
    assert_same_lists(lc.spark.recommend(model, table), model.update(others).recommend(table.rows))
    with pytest.raises(lc.ParameterError, match="Name a new folder"):
        lc.spark.recommend(model, output=tmp_path / "lists")


def test_a_saved_model_is_served_without_spark(tables, tmp_path, monkeypatch):
    model = lc.ImplicitALS(penalty=5, confidence=3, **FEW).fit(tables["counts"][1])
    model.save(tmp_path / "small")
    monkeypatch.setattr("lacunar.spark.cells._MOST_SAVED", 100)
    model.save(tmp_path / "large")
    script = (
        "import sys, lacunar; print(*lacunar.load('small').recommend('u001').item);"
        "assert 'pyspark' not in sys.modules"
    )

    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    large, lists = lc.load(tmp_path / "large"), model.recommend("u001")
    assert printed.split() == list(lists.item)
    history = dict(PURCHASES[PURCHASES.user == "u001"].iloc[:, 1:].to_numpy())
    assert list(large.recommend(history=history).item) == list(lists.item)
    np.testing.assert_allclose(large.predict("u001", lists.item), lists.score, atol=1e-5)
    with pytest.raises(lc.TableError, match="Give the user's history"):
        large.recommend("u001")


def test_what_cannot_run_is_refused(spark, tables, tmp_path):
    with pytest.raises(lc.TableError, match="EASE does not run on Spark"):
        lc.EASE().fit(tables["counts"][1])
    with pytest.raises(lc.TableError, match=r"lacunar\.spark\.recommend"):
        lc.Popular().fit(tables["counts"][1]).recommend()
    with pytest.raises(lc.TableError, match="no Parquet table"):
        lc.spark.read(tmp_path / "absent")
    with pytest.raises(lc.ParameterError, match="Spark Connect"):
        lc.spark.start("sc://localhost")
    late = spark.range(60_000).selectExpr(
        "id % 99 user", "id % 7 item", "if(id = 59999, 'good', '4') rating"
    )
    with pytest.raises(lc.TableError, match="'good'"):
        lc.spark.read(late)
    changing = spark.range(500).selectExpr(
        "reflect('java.util.UUID', 'randomUUID') user", "id item"
    )
    with pytest.raises(lc.TableError, match="other ids when it was read again"):
        lc.spark.read(changing)


def test_the_command(spark, command):
    PURCHASES.to_parquet("orders.parquet")
    words = [
        "recommend",
        Path("orders.parquet").resolve(),
        "--model",
        "item-knn",
        "--spark",
        spark.sparkContext.master,
    ]

    assert "give -o NAME.parquet" in command(*words).err
    assert command(*words, "-o", Path("lists.parquet").resolve()).status == 0
    assert len(pd.read_parquet("lists.parquet")) == 2000


def test_the_command_maps_on_spark_and_refuses_what_cannot_run_there(spark, command):
    PURCHASES.to_parquet("orders.parquet")
    path, context = Path("orders.parquet").resolve(), spark.sparkContext
    context.setJobGroup("map", "")

    assert command("ca", path, "--spark", context.master, "-o", "spread.csv").status == 0

    assert context.statusTracker().getJobIdsForGroup("map")
    command("ca", path, "-o", "local.csv")
    pd.testing.assert_frame_equal(pd.read_csv("spread.csv"), pd.read_csv("local.csv"), atol=1e-7)
    assert "Leave out --spark" in command("complete", path, "--spark", context.master).err


def test_a_sweep_is_two_jobs_and_nothing_is_left_behind(spark, tables):
    context, model = spark.sparkContext, lc.ImplicitALS(penalty=5, confidence=3, **FEW)
    model.fit(tables["counts"][1])
    gc.collect()
    cached, n_jobs = context._jsc.getPersistentRDDs().size(), []

    for sweeps in 1, 3:
        context.setJobGroup(f"{sweeps} sweeps", "")
        model.clone(max_iter=sweeps).fit(tables["counts"][1])
        n_jobs.append(len(context.statusTracker().getJobIdsForGroup(f"{sweeps} sweeps")))
    lc.spark.read(spark.createDataFrame(PURCHASES))
    gc.collect()

    assert n_jobs[1] - n_jobs[0] == 4
    assert context._jsc.getPersistentRDDs().size() == cached


def test_a_worker_killed_in_the_middle_of_a_fit_changes_nothing(spark, tables, monkeypatch):
    from lacunar.compute.regression import Regression

    table, model = tables["counts"][1], lc.ImplicitALS(penalty=5, confidence=3, **FEW)
    expected, improve, calls = model.clone().fit(table), Regression.improve, []

    def executors():
        return set(
            table.cells.each(
                lambda *_: int(Path(f"/proc/{os.getppid()}/stat").read_text().split()[3])
            )
        )

    def improve_and_kill(*arguments, **options):
        if len(calls) == 3:
            os.kill(victim, signal.SIGKILL)
        calls.append(1)
        return improve(*arguments, **options)

    victim = min(executors())
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{victim}/cmdline").read_bytes()
    monkeypatch.setattr(Regression, "improve", improve_and_kill)

    model.fit(table)

    assert victim not in executors()
    np.testing.assert_array_equal(model.row_factors_, expected.row_factors_)
    np.testing.assert_array_equal(model.column_factors_, expected.column_factors_)
