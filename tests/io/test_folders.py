"""Folders of Parquet parts."""

import pandas as pd
import pytest

import lacunar as lc


def write(path, index=None, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(fields, index).to_parquet(path)


@pytest.mark.parametrize(
    ("log", "product"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-9c12.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("snapshot/snapshot-1", "Paimon"),
    ],
)
@pytest.mark.parametrize("named", ["", "orders", "orders/data"])
def test_a_table_with_a_log_is_refused_by_name(tmp_path, log, product, named):
    write(tmp_path / "orders/data/a.parquet", user=["ann"], item=["deleted"])
    (tmp_path / "orders" / log).parent.mkdir()
    (tmp_path / "orders" / log).touch()
    with pytest.raises(lc.TableError, match=product):
        lc.read(tmp_path / named)


def test_partition_values_are_text(tmp_path, cells):
    for item in "007", "7", "__HIVE_DEFAULT_PARTITION__":
        write(tmp_path / f"item={item}/a.parquet", user=["ann"])
    assert cells(lc.read(tmp_path)) == {("ann", "007"): 1, ("ann", "7"): 1}

    write(tmp_path / "item=a%2Fb/000000_0", user=["bob"], item=["a/b"])
    assert lc.read(tmp_path).columns == ["007", "7", "a/b"]


def test_the_parts_may_differ_in_fields_and_types(tmp_path, cells):
    write(tmp_path / "a.parquet", user=[1], item=pd.Categorical(["x"]))
    write(tmp_path / "b.parquet", item=["y"], user=[2], quantity=[3])
    write(tmp_path / "c.parquet", user=["ann"], item=["y"], quantity=[2.5])

    table = lc.read(tmp_path)

    assert cells(table) == {("2", "y"): 3, ("ann", "y"): 2.5}
    assert "Dropped 1 line on which field 'quantity' is missing." in table.notes


def test_each_part_keeps_its_range_index(tmp_path):
    for year in 2015, 2017:
        years = pd.RangeIndex(year, year + 2)
        write(tmp_path / f"{year}.parquet", years, a=[1.5, 2], b=[3, 9], c=[7, 1])
    assert lc.read(tmp_path).rows == [2015, 2016, 2017, 2018]
