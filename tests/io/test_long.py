"""One cell a line: fields, kinds, duplicates, orders and times."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lacunar as lc
from lacunar.compute.parse import parse_lines
from lacunar.compute.sparse.assemble import assemble
from lacunar.io.formats import delimited
from lacunar.io.read import as_table

ORDERS = """\
InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Status
1,85123A,MUG,6,2024-01-05 08:26,2.55,17850.0,paid
1,71053,LAMP,2,2024-01-05 08:26,3.39,17850.0,paid
2,85123A,damaged,1,2024-01-06 09:00,2.55,12.0,paid
3,85123A,MUG,4,2024-01-07 10:00,2.55,17850.0,paid
C4,71053,LAMP,-2,2024-01-08 11:00,3.39,17850.0,cancelled
5,22752,BOX,9,2024-01-09 12:00,7.65,,paid
6,85123A,MUG,50,2024-01-09 13:00,2.55,12.0,Cancelled
"""


def test_an_order_export_needs_no_options(read_text, cells):
    table = read_text(ORDERS)
    assert cells(table) == {("12", "85123A"): 1, ("17850", "85123A"): 10}
    assert (table.kind, table.shape, table.titles.to_pylist()) == ("counts", (2, 1), ["MUG"])
    notes = "\n".join(table.notes)
    for told in "1 line of cancelled", "'CustomerID' is missing", "Merged 2", "1 pair whose":
        assert told in notes


def test_options_choose_the_fields(read_text, cells):
    table = read_text(ORDERS, row="invoice no", column=3, value="none", time="none", skip="Status")
    assert (table.shape, table.times) == ((6, 4), None)
    assert cells(table)["C4", "LAMP"] == 1


def test_negative_totals_can_be_kept(saved, cells):
    path = saved("user,item,count\na,x,2\na,x,-3\nb,y,1\n")
    assert cells(as_table(path, "counts")) == {("b", "y"): 1}
    assert cells(as_table(path, "counts", net_returns=False)) == {("a", "x"): -1, ("b", "y"): 1}


def test_an_analysis_refuses_a_count_that_is_na(saved):
    with pytest.raises(lc.TableError, match="line 3, field 'n' is missing"):
        as_table(saved("doc,word,n\na,x,2\na,y,NA\n"), "counts", net_returns=False)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (ORDERS, {"value": "Quantty"}, "Did you mean 'Quantity'"),
        (ORDERS, {"row": 1, "column": "InvoiceNo"}, "two roles"),
        (ORDERS, {"kind": "count"}, "must be one of"),
        (ORDERS, {"time": "Description"}, "holds no dates"),
        (
            "user_id,customer_id,item,rating\n1,2,3,4\n",
            {},
            "(?s)--row-field user_id.*--row-field customer_id",
        ),
        ("user,item,rating,plays\n1,2,3,4\n", {}, "--value-field"),
        ("user,item,a,b\n1,2,3,4\n", {}, "--value-field"),
        ("user,rating\n1,2\n1,3\n", {}, "no two fields look like users and items"),
        ("a,b,c\n1,2,3\n1,3,4\n2,2,4\n", {}, "--layout long"),
        ("10,20,3\n10,5,8\n4,4,9\n", {"kind": "counts"}, "--layout long"),
        ("7,Doom,play,2,0\n7,Myst,play,1,0\n", {}, "--layout long"),
        ("user,item,value\n1,1,1\n1,2,1\n2,1,2\n", {}, "--kind ratings"),
    ],
)
def test_a_doubt_names_the_option(read_text, content, options, message):
    with pytest.raises(lc.LacunarError, match=message):
        read_text(content, **options)


@pytest.mark.parametrize(
    ("header", "line", "cell"),
    [
        (
            "reviewerID,asin,reviewerName,overall,unixReviewTime",
            "A,B,Al,4,1400000000",
            ("A", "B", 4),
        ),
        ("User-ID,ISBN,Book-Rating", "1,034545104X,0", ("1", "034545104X", 0)),
        (
            "timestamp,visitorid,event,itemid",
            "1433221332117,1,view,2",
            ("1", "2", pytest.approx(0.2)),
        ),
        ("order_id,user_id,product_id,product_name,price", "9,1,2,Tea,3.5", ("1", "2", 1)),
        ("Member_number,Date,itemDescription", "1,21-07-2015,tea", ("1", "tea", 1)),
        ("user,title,rating", "ann,Heat,4", ("ann", "Heat", 4)),
        ("critic,wine,score", "ann,Rioja,91", ("ann", "Rioja", 91)),
        ("Row ID,Customer ID,Product ID,Sales,Quantity", "9,1,2,3.5,4", ("1", "2", 4)),
        ("user_id:token,item_id:token,rating:float", "1,2,3", ("1", "2", 3)),
        ("date,station,count", "2024-01-31,A,7", ("2024-01-31", "A", 7)),
        ("hair,eye,Freq", "Black,Brown,68", ("Black", "Brown", 68)),
        ("shop_id,brand_id,qty", "1,2,3", ("1", "2", 3)),
    ],
)
def test_fields_are_found_by_name(read_text, cells, header, line, cell):
    assert cells(read_text(f"{header}\n{line}\n")) == {cell[:2]: cell[2]}


@pytest.mark.parametrize(
    ("values", "kind"),
    [([3, 4, 4, 5, 1], "ratings"), ([0, 7, 7, 10], "ratings"), ([1, 1, 2, 3, 80], "counts")],
)
def test_the_values_tell_the_kind(values, kind):
    assert (
        as_table(
            {"user": [1] * len(values), "item": range(len(values)), "weight": values}, "counts"
        ).kind
        == kind
    )


def test_words_above_codes_are_a_header(read_text):
    assert read_text("who,what\np1,q1\np2,q2\n").rows == ["p1", "p2"]


def test_the_job_settles_values_that_could_be_either():
    frame = {"user": [1, 1, 2], "item": [1, 2, 1], "value": [1, 1, 2]}
    assert [as_table(frame, kind).kind for kind in ("ratings", "counts")] == ["ratings", "counts"]


def test_the_latest_rating_wins(read_text, cells):
    lines = "user,item,rating,time\na,x,5,20\na,x,4,10\nb,x,0,\nb,x,-1,\n"
    assert cells(read_text(lines)) == {("a", "x"): 5, ("b", "x"): -1}
    assert cells(read_text(lines, time="none"))["a", "x"] == 4


def test_a_file_and_its_frame_have_the_same_order(read_text):
    content = "user,item,rating\n10,b,1\n9,a,2\n100,c,0.1\n"
    table, typed = read_text(content), lc.read(pd.read_csv(io.StringIO(content)))
    assert (table.rows, typed.rows) == (["9", "10", "100"], [9, 10, 100])
    assert table.cells.values.tolist() == typed.cells.values.tolist() == [2, 1, 0.1]


@pytest.mark.parametrize(
    "date",
    [
        "2024-01-31 14:30",
        "2024-01-31T15:30:00+01:00",
        "2024/1/31 14:30:00 UTC",
        "31/01/2024 14:30",
        "1/31/24 2:30 PM",
        "31.01.2024 14:30",
        "31-Jan-2024 09:00 -0530",
        "January 31st, 2024 14:30",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "1,706,711,400",
    ],
)
def test_dates(read_text, date):
    assert read_text(f'user,item,date\n1,2,"{date}"\n').times.tolist() == [1706711400]


def test_day_and_month_are_never_guessed(read_text, cells):
    content = "user,item,rating,date\n1,2,3,01/02/2024\n1,3,4,02/01/2024\n"
    assert read_text(content).times is None
    assert "--date-order" in read_text(content).notes[-1]
    content = content.replace("1,3,4", "1,2,4")
    with pytest.raises(lc.TableError, match="--date-order"):
        read_text(content)
    assert cells(read_text(content, date_order="day-first")) == {("1", "2"): 3}
    assert cells(read_text(content, date_order="month-first")) == {("1", "2"): 4}


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 3, st.sampled_from([np.nan, 1, 2]))),
    st.booleans(),
    st.sampled_from([4, 2**31 - 1]),
)
def test_assembly_matches_a_dictionary(triples, add, n_columns):
    expected = {}
    for i, j, value, _ in sorted(triples, key=lambda triple: np.nan_to_num(triple[3])):
        expected[i, j] = value + add * expected.get((i, j), 0)
    rows, columns, values, times = np.array(triples).reshape(-1, 4).T
    indices = rows.astype(np.int32), columns.astype(np.int32)
    cells = assemble(*indices, values, (4, n_columns), add=add, times=times)
    found = zip(cells.row_indices(), cells.indices, cells.values, strict=True)
    assert [((i, j), value) for i, j, value in found] == sorted(expected.items())


def test_assembly_of_a_table_too_large_for_one_sort_key():
    random, shape = np.random.default_rng(0), (8200, 2**31 - 1)
    rows, columns = (random.integers(0, n, 300_000, np.int32) for n in shape)
    cells = assemble(rows, columns, np.arange(300_000.0), shape, add=False)
    order = np.lexsort((columns, rows))
    assert np.array_equal(cells.values, order)
    assert np.array_equal(cells.indices, columns[order])


@given(st.lists(st.from_regex(r"(-?[0-9]{1,7}(\.[0-9]{0,7})?)?", fullmatch=True), min_size=1))
def test_the_parsing_kernel_rounds_as_python_does(texts):
    data = "\r\n".join(f"1,{text}" for text in texts).encode()
    parsed = parse_lines(data, 0, len(data), np.array([True, False]), ord(","), points=True)
    np.testing.assert_array_equal(parsed.numbers[0], [float(text or "nan") for text in texts])


@pytest.mark.parametrize(
    "line",
    [
        "",
        "3,7,1.5,9",
        "3,007,1,9",
        "3,7.50,1,9",
        ",7,1,9",
        "3,7,,",
        "3,x,1,9",
        f"3,{2**60 + 1},1,9",
    ],
)
@pytest.mark.parametrize("prefix", ["", "0", "é"])
def test_the_parsing_kernel_changes_no_result(read_text, cells, monkeypatch, line, prefix):
    above = f"{prefix}10,7,4.5,1\n{prefix}9,{10**12},-3,2\r\n" * 150  # Longer than the sample.
    content = f"user,item,rating,time\n{above}{line}\n9,7,2,3"
    expected = read_text(content)
    monkeypatch.setattr(delimited, "_WORTH_A_KERNEL", 0)
    table = read_text(content)
    assert (table.rows, table.columns) == (expected.rows, expected.columns)
    assert (cells(table), table.notes) == (cells(expected), expected.notes)
    np.testing.assert_array_equal(table.times, expected.times)


@pytest.mark.parametrize("prefix", ["", "u"])
def test_a_file_of_many_blocks(saved, monkeypatch, prefix):
    monkeypatch.setattr(delimited, "_WORTH_A_KERNEL", 0)
    users, items, plays = np.random.default_rng(0).integers(100, 600, (3, 300_000))
    lines = [f"{prefix}{u},{i},{n}\n" for u, i, n in zip(users, items, plays, strict=True)]
    expected = np.zeros((500, 500))
    np.add.at(expected, (users - 100, items - 100), plays)
    content = "user,item,plays\n" + "".join(lines)
    assert np.array_equal(lc.read(saved(content)).to_scipy().toarray(), expected)
    with pytest.raises(lc.TableError, match="line 300,002, field 'plays'"):
        lc.read(saved(content + "1,2,many\n"))
