"""Spark, on a cluster of two one-core workers on this machine."""

import os
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import tables
from benchmarks.harness import Side, job, print_heading, print_line, race, run_once
from benchmarks.jobs.factors import CONFIDENCE, RANK, SWEEPS, implicit_loss, implicit_model
from benchmarks.worker import memory

# MLlib's penalty grows with a row's count. With so little of it, both sides have one objective.
PENALTY, TYPICAL_COUNT = 1.0, 360


def cluster(worker_mb=6000, driver="3g"):
    import pyspark

    import lacunar as lc

    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_HOME=str(Path(pyspark.__file__).parent),
        SPARK_SCALA_VERSION="2.13",
    )
    settings = {
        "spark.executor.memory": f"{worker_mb}m",
        "spark.driver.memory": driver,
        "spark.sql.shuffle.partitions": "4",
    }
    return lc.spark.start(f"local-cluster[2,1,{worker_mb}]", **settings)


def as_parquet(path):
    def write(out):
        tables.frame(path).drop(columns="rating").to_parquet(out, row_group_size=1_000_000)

    return tables.cached(f"{path.stem}.parquet", write)


def our_model():
    return implicit_model().set_params(penalty=PENALTY)


def mllib(frame, sweeps=SWEEPS):
    from pyspark.ml.recommendation import ALS

    return ALS(
        rank=RANK,
        maxIter=sweeps,
        implicitPrefs=True,
        alpha=CONFIDENCE,
        regParam=PENALTY / TYPICAL_COUNT,
        seed=0,
        userCol="user_id",
        itemCol="item_id",
        ratingCol="one",
        numUserBlocks=2,
        numItemBlocks=2,
    ).fit(frame.selectExpr("*", "1 as one"))


def our_fit(path):
    import lacunar as lc

    frame = cluster().read.parquet(path)
    implicit_model().set_params(max_iter=1).fit(lc.spark.read(frame.where("user_id < 700")))

    def call():
        model = our_model().fit(lc.spark.read(frame))
        return {"users": model.row_factors_, "items": model.column_factors_}

    return call


def mllib_fit(path):
    frame = cluster().read.parquet(path)
    mllib(frame.where("user_id < 700"), sweeps=1)

    def call():
        model = mllib(frame)

        def stacked(factors):
            return np.stack(factors.toPandas().sort_values("id").features)

        return lambda: {"users": stacked(model.userFactors), "items": stacked(model.itemFactors)}

    return call


def our_lists(path):
    import lacunar as lc

    model = implicit_model().fit(lc.spark.read(cluster().read.parquet(path)))
    return lambda: {"lines": lc.spark.recommend(model).toArrow().num_rows}


def mllib_lists(path):
    model = mllib(cluster().read.parquet(path), sweeps=1)  # Its search ignores the factors' values.
    return lambda: {"lines": 10 * model.recommendForAllUsers(10).toArrow().num_rows}


@job("spark", on_request=True)
def against_mllib():
    """Implicit ALS from Parquet (10 million cells, 64 factors, 10 sweeps), then all top 10s.

    MLlib wants the system's libblas.so.3, such as Debian's libopenblas0-serial.
    """
    matrix, path = tables.ones(tables.ten_million()), as_parquet(tables.ten_million())

    ours, theirs = (
        Side(name, run, warm=False)
        for name, run in (("lacunar", our_fit), ("pyspark MLlib", mllib_fit))
    )
    race(
        ours,
        [theirs],
        [path],
        judge=partial(implicit_loss, matrix, penalty=0),
        measure="loss",
        rounds=1,
    )
    print()
    race(
        Side("lacunar", our_lists),
        [Side("pyspark MLlib", mllib_lists)],
        [path],
        judge=lambda answer: float(answer["lines"]),
        measure="lines",
        lower_is_better=False,
        rounds=1,
    )


def small_driver(path):
    import tempfile

    import lacunar as lc

    session = cluster(driver="512m")

    def call():
        marks = [time.perf_counter()]
        table = lc.spark.read(path)
        table.cells.T  # noqa: B018
        for sweeps in 1, 3:
            marks.append(time.perf_counter())
            model = implicit_model().set_params(n_components=16, max_iter=sweeps).fit(table)
        marks.append(time.perf_counter())
        with tempfile.TemporaryDirectory() as folder:
            lines = lc.spark.recommend(model, output=f"{folder}/lists").count()
        read, one, three, lists = np.diff([*marks, time.perf_counter()])
        jvm = session.sparkContext._gateway.proc.pid
        return {
            "seconds": [read, (three - one) / 2, lists],
            "lines": lines,
            "jvm": memory("VmHWM", jvm),
        }

    return call


@job("spark-100m", on_request=True)
def beyond_the_driver():
    """100 million cells and 16 factors, with 512 MB of heap for the driver."""
    run = run_once(
        Side("lacunar", small_driver, warm=False), [as_parquet(tables.hundred_million())]
    )
    print_heading(
        "Both shuffles, s",
        "A sweep, s",
        "Lists, s",
        "Lines",
        "Driver's Python, MB",
        "Driver's JVM, MB",
    )
    seconds, peaks = run.answer["seconds"], (run.peak, run.answer["jvm"])
    print_line(
        *(f"{s:.1f}" for s in seconds),
        f"{run.answer['lines']:,}",
        *(f"{p / 1e6:,.0f}" for p in peaks),
    )
