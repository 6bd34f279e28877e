"""An id is the same id in every type and format."""

import datetime
import json
import subprocess
import sys
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import lacunar as lc

USERS, ITEMS = [0, 0, 7, 7, 70, 70, 70], [1, 2, 1, 3, 1, 2, 4]
DAY = datetime.datetime(2024, 1, 1)
TYPES = {
    "decimal(38,10)": (Decimal, pa.decimal128(38, 10), [7, "7", 7.0, Decimal(7), "7.0000000000"]),
    "decimal32": (Decimal, pa.decimal32(5, 2), [7, "7", Decimal("7.0")]),
    "decimal64": (lambda n: Decimal(n) / 2, pa.decimal64(9, 2), [3.5, "3.5", "3.50"]),
    "binary": (lambda n: b"%d" % n, pa.binary(), [b"7", "7", 7]),
    "binary view": (lambda n: b"%d" % n, pa.binary_view(), [b"7", "7"]),
    "digest": (lambda n: bytes([255, n]), pa.binary(2), [b"\xff\x07", "0xff07"]),
    "uuid": (lambda n: uuid.UUID(int=n).bytes, pa.uuid(), [uuid.UUID(int=7)]),
    "timestamp": (
        lambda n: DAY + datetime.timedelta(n),
        pa.timestamp("ms"),
        ["2024-01-08", datetime.date(2024, 1, 8), np.datetime64("2024-01-08T00:00:00.000")],
    ),
}


@pytest.mark.parametrize(("make", "kind", "spellings"), TYPES.values(), ids=TYPES)
def test_typed_ids_are_found_also_after_saving(tmp_path, make, kind, spellings):
    frame = pa.table({"user": pa.array(map(make, USERS), kind), "item": ITEMS})
    try:
        parquet.write_table(frame, tmp_path / "orders")
    except pa.ArrowNotImplementedError:
        pytest.skip("this version of Arrow cannot write the type to Parquet")
    lc.Popular().fit(tmp_path / "orders").save(tmp_path / "model")

    for model in lc.Popular().fit(frame), lc.load(tmp_path / "model"):
        assert list(model.table_.rows.find(frame["user"])) == [0, 0, 1, 1, 2, 2, 2]
        for user in spellings:
            assert list(model.recommend(user).item) == [2, 4]


@pytest.mark.parametrize(
    "user", ["2024-01-05", "2024-01-05T10:00:00Z", "2024-01-05 10:00", 2**63 + 1], ids=str
)
def test_large_json_lines_keep_their_ids(saved, cells, user):
    lines = "".join(json.dumps({"user": user, "item": n}) + "\n" for n in range(2))
    small, large = (lc.read(saved(lines * n)) for n in (1, 20_000))

    assert large.rows == small.rows
    assert user in large.rows


def test_large_json_lines_keep_dates_in_lists(saved):
    line = json.dumps({"user": "ann", "items": ["2024-01-05T10:00", "2024-01-06"]}) + "\n"
    assert lc.read(saved(line * 20_000)).columns == ["2024-01-05T10:00", "2024-01-06"]


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize(
    "index", [pd.RangeIndex(2015, 2021), pd.RangeIndex(2020, 1990, -5, name="year")], ids=repr
)
def test_a_range_index_labels_the_rows(tmp_path, cells, write, index):
    frame = pd.DataFrame(np.arange(1, 19).reshape(6, 3) ** 2, index, list("abc"))
    write(frame, tmp_path / "years")

    assert lc.read(tmp_path / "years").rows == list(index)
    assert cells(lc.read(tmp_path / "years")) == cells(lc.read(frame))


def test_periods_are_read_by_a_process_that_has_not_met_them(tmp_path):
    years = pd.period_range("2015", periods=2, freq="Y")
    pd.DataFrame([[1.5, 2, 3], [4, 5, 9]], years, list("abc")).to_parquet(tmp_path / "years")
    script = "import lacunar; print(*lacunar.read('years').rows)"

    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert printed.split() == ["2015", "2016"]


def test_classes_of_numbers_are_labels():
    ages = pd.cut([3, 12, 15, 25, 4, 27, 14, 99], [0, 10, 20, 30])
    frame = pd.DataFrame({"age": ages, "drink": list("abbcaaab")})
    classes = ["(0, 10]", "(10, 20]", "(20, 30]"]

    assert lc.read(frame, row="age", column="drink").rows == classes
    assert lc.read(pd.crosstab(frame.age, frame.drink)).rows == classes
    assert lc.read(pd.crosstab(frame.drink, frame.age)).columns == classes
    assert "age=(10, 20]" in lc.MCA().fit(frame).column_coordinates_.index
    model = lc.Popular().fit(frame.set_axis(["user", "item"], axis=1))
    assert list(model.recommend(pd.Interval(0, 10)).item) == ["b", "c"]
    assert list(model.table_.rows.find(frame.age)) == [0, 1, 1, 2, 0, 2, 1, -1]


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["0", "7", "70"])], ids=str)
def test_polars_categories_are_looked_up(kind):
    frame = pl.DataFrame({"user": map(str, USERS), "item": ITEMS}).cast({"user": kind})
    lists = lc.Popular().fit(frame).recommend(frame["user"][2:3])
    assert list(lists.item) == [2, 4]


def test_a_lazy_frame_is_collected(cells):
    frame = pl.DataFrame({"user": USERS, "item": ITEMS})
    assert cells(lc.read(frame.lazy())) == cells(lc.read(frame))
