"""On a real cluster of two worker processes, each result is the local one."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import orders, purchases, star_ratings

import lacunar as lc
from lacunar.data.notes import topic_of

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
        # On tables this small, four JVMs would spend most of their time optimising code.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        settings = {"spark.sql.shuffle.partitions": "2", "spark.sql.codegen.wholeStage": "false"}
        session = lc.spark.start("local-cluster[2,1,1024]", **settings)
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
    sales = frame.rename(columns={"rating": "quantity"}).assign(
        quantity=[1, 3, -1, 2, 1, 4, 2], title=list("XXXYZYY")
    )

    for number, given in enumerate([frame, sales]):
        given.to_parquet(path := tmp_path / f"{number}.parquet")
        spread, local = lc.spark.read(path), lc.read(path)

        assert_same_table(spread, local)
        assert "7 lines gave 3 cells" in spread.notes[-1]


def assert_same_table(spread, local):
    assert (spread.rows, spread.columns, spread.kind) == (local.rows, local.columns, local.kind)
    assert (spread.cells.gathered().to_scipy() != local.to_scipy()).nnz == 0
    assert (spread.titles, spread.event_weights) == (local.titles, local.event_weights)


PIECEMEAL = {
    "NA": {"user": ["1", "2", "NA", "1", "x", "y", "x", "y"], "item": list("aaabaabb")},
    ".0": {"user": list("abab"), "item": ["1.0", "2.0", "x", "1"], "title": list("ABCD")},
    "comma": {"user": list("abab"), "item": list("xxyy"), "count": ["1.200", "3", "2,5", "4"]},
    "dates": {
        "user": list("aabb"),
        "item": list("xxxy"),
        "rating": [1, 2, 3, 4],
        "date": ["02/01/2024", "01/02/2024", "01/31/2024", None],
    },
    "status": {
        "user": list("abab"),
        "item": list("xxyy"),
        "status": ["void", "Cancelled", "paid", None],
    },
    "orders": {
        "order": [1, 1, 2, 2, 3],
        "user": ["a", None, "b", None, "b"],
        "item": list("xyxyz"),
        "status": ["paid", None, "void", None, "paid"],
    },
    "events": {
        "user": list("aaabbb"),
        "item": list("xxyxyy"),
        "event": ["View", "buy", "view", None, "buy", "return"],
        "quantity": [None, 2, None, 1, 3, 1],
    },
    "total": {"user": ["a", "Total", "b", "Total"], "item": list("xyyz"), "count": [1, 1, 3, 9]},
    "sum": {"user": ["a", "b", "b", "Total"], "item": list("xxyz"), "count": [1, 1, 3, 5]},
}


@pytest.mark.parametrize("fields", PIECEMEAL.values(), ids=PIECEMEAL)
def test_no_partition_is_read_by_rules_of_its_own(spark, fields):
    lines = list(zip(*fields.values(), strict=True))
    frame = spark.createDataFrame(spark.sparkContext.parallelize(lines, 2), list(fields))

    assert_same_table(lc.spark.read(frame), lc.read(fields))


def test_dates_that_could_choose_either_rating_are_refused(spark):
    lines = [("a", "x", 1, "02/01/2024"), ("a", "x", 2, "01/02/2024")]
    frame = spark.createDataFrame(lines, ["user", "item", "rating", "date"])

    with pytest.raises(lc.TableError, match="day or the month"):
        lc.spark.read(frame)
    assert lc.spark.read(frame, date_order="month-first").cells.gathered().values == [1]


def test_a_folder_is_read_as_it_is_locally(spark, tmp_path):
    parts = {
        "item=007/a": {"user": ["cy"]},
        "item=007/b": {"user": ["ann"], "rating": [1]},
        "item=7/a": {"user": ["ann"], "rating": [2]},
        "item=7/b": {"user": ["ann", *map(str, range(99))], "rating": [3] * 100},
    }
    for name, fields in parts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pd.DataFrame(fields).to_parquet(tmp_path / f"{name}.parquet")

    table = lc.spark.read(tmp_path)

    assert (table.columns, table.kind) == (["007", "7"], "ratings")
    assert_same_table(table, lc.read(tmp_path))


def test_a_table_with_a_log_is_refused_by_name(spark, tmp_path):
    for log, product in (
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ):
        root = tmp_path / product[:5]
        (root / log).parent.mkdir(parents=True)
        (root / log).touch()
        (root / "data").mkdir()
        PURCHASES.to_parquet(root / "data/a.parquet")
        for path in root, root / "data":
            with pytest.raises(lc.TableError, match=product):
                lc.spark.read(path)


def test_one_snapshot_of_a_changing_source_is_read(spark, tmp_path):
    def shrinking(batches):
        list(batches)
        n_passes = len(list(tmp_path.iterdir()))
        (tmp_path / str(n_passes)).touch()
        users = range(20 - n_passes)
        yield pa.record_batch(
            {"user": users, "item": ["x"] * len(users), "title": [f"of {len(users)}"] * len(users)}
        )

    source = spark.range(1, numPartitions=1).mapInArrow(
        shrinking, "user long, item string, title string"
    )
    table = lc.spark.read(source)

    assert table.titles.to_pylist() == [f"of {table.n_cells}"]
    assert not any("lines gave" in note for note in table.notes)
    table.cells.blocks.frame.unpersist(blocking=True)  # As when a worker is lost.
    with pytest.raises(lc.TableError, match="has changed"):
        table.cells.gathered()


@pytest.mark.parametrize(
    ("users", "items"),
    [
        (pa.array([1, 1, 2**64 - 1], pa.uint64()), pa.array([1, 2, 1], pa.uint32())),
        (
            pa.array([10**3, 10**3, 0], pa.timestamp("ns")),
            pa.array([b"a", b"b", b"a"], pa.binary(1)),
        ),
    ],
    ids=["unsigned", "times and bytes"],
)
def test_lists_for_ids_of_a_type_that_spark_lacks(spark, users, items):
    model = lc.Popular().fit(pa.table({"user": users, "item": items}))
    lists = lc.spark.recommend(model).collect()
    assert [(line.user, line.item) for line in lists] == [(users[2].as_py(), items[1].as_py())]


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


def test_nmf_chooses_the_rank_that_it_does_locally(tables):
    local, spread = (lc.NMF(max_iter=2, tol=0).fit(table) for table in tables["counts"])

    assert spread.n_components_ == local.n_components_ > 1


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


def test_rules_and_forgetting_hold_on_the_cluster(spark, tables):
    items = {f"i{k:03}": {"shelf": "abc"[k % 3], "price": k} for k in range(40)}
    spread, local = (lc.Popular().fit(t).set_items(items) for t in tables["counts"][::-1])
    sent = local.recommend(n=1)
    rules = {"where": "price>4", "max_per": {"shelf": 2}, "show": "shelf"}

    lists = lc.spark.recommend(spread.forget("u001"), deny=spark.createDataFrame(sent), **rules)

    assert lists.columns[-1] == "shelf"
    assert_same_lists(lists, local.forget("u001").recommend(deny=sent, **rules))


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
    from lacunar.compute.row_solvers.regression import Regression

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


def test_times_follow_their_cells_through_shuffles(spark):
    random = np.random.default_rng(0)
    fields = {"user": 30, "item": 12, "quantity": 4, "timestamp": 1000}
    frame = pd.DataFrame({name: random.integers(1, top, 400) for name, top in fields.items()})
    tables = (
        lc.spark.read(spark.createDataFrame(frame), kind="counts"),
        lc.read(frame, kind="counts"),
    )
    rows, columns = (np.arange(n) % 3 > 0 for n in tables[1].shape)

    remote, local = (
        table.cells.where(lambda counts: counts > 1).restricted(rows, columns).T.gathered()
        for table in tables
    )

    np.testing.assert_array_equal(remote.values, local.values)
    assert sorted(zip(*remote.lines(), strict=True)) == sorted(zip(*local.lines(), strict=True))


def test_dated_events_are_weighed_and_what_is_left_out_is_told(spark):
    lines = [("a", "x", "view", "01/02/2024"), ("a", "x", "rent", "02/01/2024")]
    frame = spark.createDataFrame(
        [*lines, ("b", "y", "ping", None)], ["user", "item", "how", "date"]
    )

    table = lc.spark.read(frame, event="how", event_weights={"rent": 2, "ping": 0})

    assert table.cells.gathered().values.tolist() == pytest.approx([2.2])
    assert {"untimed", "event_weights"} <= set(map(topic_of, table.notes))


@pytest.fixture(scope="module")
def dated(spark):
    frame = orders(n_users=150)
    return lc.read(frame), lc.spark.read(spark.createDataFrame(frame))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lc.Popular(half_life="7d"), {}),
        (lc.ImplicitALS(half_life="30d", penalty=5, confidence=3, **FEW), {"keep_seen": True}),
        (lc.BuyAgain(), {"only_seen": True}),
    ],
    ids=repr,
)
def test_a_dated_model_matches_the_local_one(dated, model, options):
    local, spread = (model.clone().fit(table) for table in dated)
    expected = local.recommend(n=3, **options)

    assert_same_lists(lc.spark.recommend(spread, n=3, **options), expected)


def test_dated_users_are_folded_in_with_their_times(dated):
    model = lc.Auto().fit(dated[0])

    lists = lc.spark.recommend(model, dated[1], keep_seen=True)

    assert_same_lists(lists, model.recommend(keep_seen=True))


def test_auto_learns_from_a_dated_table_and_is_saved_with_its_times(dated, tmp_path, monkeypatch):
    # Both fits get one model of tastes, and a quick one.
    quick = partial(lc.ImplicitALS, penalty=5, confidence=3, **FEW | {"max_iter": 1})
    monkeypatch.setattr(lc.TimeMix, "_model_of_tastes", lambda *_: quick(half_life="84d"))
    local, spread = (lc.Auto().fit(table) for table in dated)
    spread.save(tmp_path / "model")
    loaded = lc.load(tmp_path / "model")

    assert_same_lines(loaded.table_.cells, dated[0].cells)
    assert_same_lists(lc.spark.recommend(spread), loaded.recommend())
    assert loaded.gives_probabilities
    np.testing.assert_allclose(loaded.recommend().score, local.recommend().score, atol=0.01)


def test_a_dated_table_is_cut_and_judged_as_it_is_locally(dated):
    split = lc.Split("time", horizon="28d")
    (local,), (spread,) = (split.folds(table) for table in dated)

    assert_same_lines(spread.train.cells.gathered(), local.train.cells)
    assert (spread.test.to_scipy() != local.test.to_scipy()).nnz == 0
    boards = (lc.evaluate(lc.Popular(), table, split=split) for table in dated)
    pd.testing.assert_frame_equal(*(board.loc[:, :"active_lift"] for board in boards), atol=1e-5)


def assert_same_lines(spread, local):
    assert sorted(zip(*spread.lines(), strict=True)) == sorted(zip(*local.lines(), strict=True))
