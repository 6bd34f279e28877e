"""Matrices, in files and in memory, and baskets."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import lacunar as lc
from lacunar.io.formats.sources import read_grid
from lacunar.io.layouts.totals import without_totals
from lacunar.io.layouts.wide import read_wide
from lacunar.io.options import Options
from lacunar.io.read import as_table

BODY = "z,12,0,5\ny,7,30,1\nx,2,4,9\n"
DENSE = [[12, 0, 5], [7, 30, 1], [2, 4, 9]]

SAME = {
    "empty corner": ",c,b,a\n" + BODY,
    "named corner": "site,c,b,a\n" + BODY,
    "no corner, as R writes": "c,b,a\n" + BODY,
    "title and source": "Table 1,,,\n,,,\n,c,b,a\n" + BODY + "Source: a survey,,,\n",
    "groups above names": "Details,Values,,\n,c,b,a\n" + BODY,
    "units": ",c,b,a\n,kg,kg,m\n" + BODY,
    "margins": ",c,b,a,All\nz,12,0,5,17\ny,7,30,1,38\nx,2,4,9,15\nTOTAL,21,34,15,70\n",
    "margins by other names": ",c,b,a,N\nz,12,0,5,17\ny,7,30,1,38\nx,2,4,9,15\nΣ,21,34,15,70\n",
    "margin first": ",c,b,a\nTotal,21,34,15\n" + BODY,
    "blank for zero": ",c,b,a\n" + BODY.replace(",0,", ",,"),
    "dash for zero": ",c,b,a\n" + BODY.replace(",0,", ",-,"),
    "labels last": "c,b,a,site\n12,0,5,z\n7,30,1,y\n2,4,9,x\n",
    "a field of remarks": ",c,b,a,remark\n" + BODY.replace("\n", ",seen\n"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_reads_as_the_clean_table(saved, content):
    table = as_table(saved(content), "counts")
    assert (table.rows, table.columns, table.n_cells) == (["z", "y", "x"], ["c", "b", "a"], 8)
    assert table.to_scipy().toarray().tolist() == DENSE


@pytest.mark.parametrize(
    "header", ["region,2021,2019,2020", ",7,3,5", "user,7,3,5", "region,2019,2020,later"]
)
def test_numbers_can_head_the_fields(read_text, header):
    assert read_text(f"{header}\n{BODY}").columns == header.split(",")[1:]


@pytest.mark.parametrize("index", [True, False])
def test_a_frame_saved_with_its_default_names(read_text, index):
    values = np.random.default_rng(0).normal(size=(9, 4))
    table = read_text(pd.DataFrame(values).to_csv(index=index))
    assert np.array_equal(table.to_scipy().toarray(), values)


def test_words_that_name_roles_do_not_make_a_matrix_long(read_text):
    words = "user,item,time,rating,a,b,c,d,e"
    assert read_text(f"speaker,{words}\nx{',1' * 9}\ny{',2' * 9}\n").shape == (2, 9)


def test_holes_stay_holes_and_empty_rows_stay(saved, cells):
    path = saved("day,a,b\n2024-01-01,0,NA\n2024-01-02,,1.5\n2024-01-03,,\n")
    table = lc.read(path)
    assert (table.kind, table.shape) == ("ratings", (3, 2))
    assert cells(table) == {("2024-01-01", "a"): 0, ("2024-01-02", "b"): 1.5}
    with pytest.raises(lc.TableError, match="line 2, field 'b' is missing"):
        as_table(table, "counts")
    assert as_table(path, "counts", missing="NA").n_cells == 1


def test_a_matrix_with_no_labels(read_text, cells):
    table = read_text("2,0.5,99.0,-1\n1,99,99,0\n,,,\n1,7.5,99,99\n", skip=1, missing=99)
    assert cells(table) == {(0, 0): 0.5, (0, 2): -1, (1, 2): 0, (3, 0): 7.5}


def test_a_total_among_numbers_is_left_out(read_text):
    assert read_text("a,b,c\n1.5,2,3\n4,5,6\nTotal,7,9\n").shape == (2, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",c,b,a\n" + BODY + "y,1,1,1\n", "line 5, field 1 repeats the row label 'y'"),
        ("site,c,b,a\n" + BODY + "y,1,1,1\n", "repeats the row label 'y'"),
        (",c,b,c\n" + BODY, "field 4 repeats the name 'c'"),
        (",c,b,a\n" + BODY.replace("30", "3O"), "line 3, field 'b' holds '3O'"),
        (",c,b,a\n" + BODY.replace("12", "about 12"), "line 2, field 'c'"),
    ],
)
def test_a_fault_is_named_with_its_place(read_text, content, message):
    with pytest.raises(lc.TableError, match=message):
        read_text(content)


def test_a_wide_table_knows_its_place_in_the_grid(saved):
    content = "id,kind,a,b\nx,new,1,20\ny,new,,40\nTotal,,1,60\n"
    wide = read_wide(read_grid(saved(content)), Options())
    assert (wide.lines, wide.fields) == ([0, 1], [2, 3])


def test_an_independent_table_has_no_totals():
    table = lc.read(np.outer([10, 20, 30, 60], [1, 2, 3, 6]))
    assert without_totals(table).shape == (4, 4)


def test_a_row_that_equals_the_only_other_is_no_total(read_text):
    assert read_text(",a,b,c\nx,10,20,30\ny,,,\nz,10,20,30\n").shape == (3, 3)


def test_totals_are_found_in_a_long_table():
    frame = pd.DataFrame(DENSE, index=["a", "Z", "b"]).rename_axis(index="row", columns="column")
    frame.loc["Total"] = frame.sum()
    table = without_totals(lc.read(frame.stack().rename("count")))
    assert table.rows == ["Z", "a", "b"]
    assert "'Total'" in table.notes[-1]


def test_a_bare_matrix_takes_the_kind_that_is_expected():
    guessed = lc.read(np.array(DENSE))
    assert (guessed.kind, guessed.n_cells) == ("counts", 8)
    ratings = as_table(guessed, "ratings")
    assert (ratings.kind, ratings.n_cells) == ("ratings", 9)
    assert as_table(ratings, "counts") is ratings


def test_nan_and_masked_cells_are_absent(cells):
    values = np.ma.masked_array([[0, np.nan], [2, 3]], [[0, 0], [1, 0]])
    assert cells(lc.read(values)) == {(0, 0): 0, (1, 1): 3}
    with pytest.raises(lc.TableError, match="row 0, column 1, is missing"):
        as_table(values, "counts")


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, sp.coo_array])
def test_a_stored_zero_is_a_rating_but_no_count(cells, form):
    matrix = form(([4.0, 0.0], ([2, 0], [0, 1])), shape=(4, 3))
    ratings, counts = as_table(matrix, "ratings"), as_table(matrix, "counts")
    assert (cells(ratings), cells(counts)) == ({(0, 1): 0, (2, 0): 4}, {(2, 0): 4})
    assert ratings.shape == counts.shape == (4, 3)
    assert not np.shares_memory(ratings.cells.values, matrix.data)


def test_repeats_in_a_sparse_matrix_follow_the_kind(cells):
    matrix = sp.coo_array(([5, 4], ([0, 0], [0, 0])))
    assert cells(as_table(matrix, "ratings")) == {(0, 0): 4}
    assert cells(as_table(matrix, "counts")) == {(0, 0): 9}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.array([[1, np.inf]]), "row 0, column 1, is infinite"),
        (sp.csr_array([[0, 0], [-np.inf, 0]]), "row 1, column 0, is infinite"),
        (np.zeros(3), "rows and columns"),
        (np.zeros((0, 3)), "is empty"),
        (np.ones((2, 2), complex), "real numbers"),
        (sp.coo_array((2**31, 2)), "at most 2,147,483,647"),
        (42, "cannot be read as a table"),
    ],
)
def test_unusable_matrices(source, message):
    with pytest.raises(lc.TableError, match=message):
        lc.read(source)


def test_a_pivoted_frame_keeps_its_labels_and_their_types(cells):
    frame = pd.DataFrame({30: [1, None], 10: [2.5, 3]}, index=pd.Index([7, 5], name="user"))
    assert cells(lc.read(frame)) == {(7, 30): 1, (7, 10): 2.5, (5, 10): 3}
    assert lc.read(frame).columns == [30, 10]


@pytest.mark.parametrize("width", [2, 3, 4, 6])
def test_a_frame_of_an_array_is_the_matrix(width):
    values = np.random.default_rng(0).normal(size=(30, width))
    assert np.array_equal(lc.read(pd.DataFrame(values)).to_scipy().toarray(), values)


@pytest.mark.parametrize(
    "content",
    [
        "whole milk,eggs ,tea\ntea\neggs,jam\n",
        "whole milk;eggs;tea\ntea;;\neggs;jam;\n",
        "Item1,Item2,Item3\nwhole milk,eggs,tea\ntea,,\neggs,jam,\n",
    ],
)
def test_baskets(read_text, content):
    table = read_text(content)
    assert (table.kind, table.columns) == ("counts", ["eggs", "jam", "tea", "whole milk"])
    assert table.to_scipy().toarray().tolist() == [[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0]]


def test_baskets_of_numbers_need_their_layout(read_text, cells):
    content = "0 5 6 7\n1 5\n2 7 7\n"
    with pytest.raises(lc.TableError, match="--layout baskets"):
        read_text(content)
    assert read_text(content, layout="baskets").shape == (3, 6)
    assert cells(read_text(content, layout="baskets", row=1))["2", "7"] == 2


def test_first_entries_that_never_repeat_label_the_baskets(read_text):
    content = "".join(f"u{i},a{',b' * (i % 3)}\n" for i in range(40))
    assert read_text(content).columns == ["a", "b"]
    assert read_text(content, row="none").shape == (40, 42)


@pytest.mark.parametrize("title", ["Till 4 in March\n", "Baskets,,\nMarch 2026\n\n"])
def test_a_title_above_baskets_is_no_basket(read_text, cells, title):
    baskets = "tea\nmilk,eggs\njam,tea,milk\n" * 12

    table = read_text(title + baskets)

    assert cells(table) == cells(read_text(baskets))
    assert table.shape == (36, 4)
    assert any("above the data" in note for note in table.notes)
    assert read_text(title + baskets, header=False).shape[0] > 36


def test_a_blank_line_sets_a_title_off_from_baskets_that_look_like_it(read_text, cells):
    baskets = "saffron\nmilk,eggs\njam,tea,milk\ncapers\ntea,jam\n"

    assert cells(read_text("Till 4,,\n,,\n" + baskets)) == cells(read_text(baskets))
    assert read_text(baskets).shape == (5, 6)
    assert read_text(baskets.replace("\n", "\n\n")).shape == (5, 6)


def test_baskets_in_memory(cells):
    frame = pd.DataFrame({"user": ["ann", "bob"], "items": [[1, 2], [2]]})
    assert set(cells(lc.read(frame))) == {("ann", 1), ("ann", 2), ("bob", 2)}
    assert lc.read([{"a", "b"}, ["b"]], layout="baskets").shape == (2, 2)
