"""Containers, typed sources and workbooks, and the limits on their size."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp

import lacunar as lc
from lacunar.io.formats import dialect
from lacunar.runtime import memory

FRAME = pd.DataFrame(
    {"user": ["ann", "ann", "bob"], "item": ["007", "7", "7"], "stars": [4.5, 3, 5]}
)
CELLS = {("ann", "007"): 4.5, ("ann", "7"): 3, ("bob", "7"): 5}
CSV = FRAME.to_csv(index=False).encode()


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def open_document(rows):
    def cell(value):
        kind = "string" if isinstance(value, str) else f'float" office:value="{value}'
        text = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{kind}">{text}</table:table-cell>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f'<table:table table:name="Data">{body}</table:table>',
        }
    )


ROWS = [list(FRAME.columns), *FRAME.to_numpy().tolist()]
FILES = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped({"d/ratings.csv": CSV, "d/README.txt": "Hello", "__MACOSX/d/._r": "x"}),
    "Parquet": written(FRAME.to_parquet),
    "Feather": written(FRAME.to_feather),
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
    "JSON": FRAME.to_json(orient="records", indent=2).encode(),
    "Excel": workbook(Notes=[["Made in May"]], Data=[["Title"], [], *([None, *r] for r in ROWS)]),
    "OpenDocument": open_document(ROWS),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_file_is_known_by_its_content(saved, cells, content):
    assert cells(lc.read(saved(content, "export"))) == CELLS


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_truncated_file_is_refused(saved, content):
    with pytest.raises(lc.TableError, match=r"not a readable|not valid JSON"):
        lc.read(saved(content[: len(content) // 2]))


@pytest.mark.parametrize(
    "source",
    [
        FRAME,
        FRAME.iloc[::-1],
        FRAME.astype({"user": "category", "item": object, "stars": "Float32"}),
        FRAME.astype(str),
        FRAME.set_index("user"),
        FRAME.set_index(["user", "item"])["stars"],
        FRAME.set_axis([0, 1, 2], axis=1),
        FRAME.to_numpy(),
        FRAME.to_records(index=False),
        FRAME.to_dict("records"),
        list(FRAME.itertuples(index=False)),
        [(*pair, value) for pair, value in CELLS.items()],
        pl.from_pandas(FRAME).with_columns(pl.col("user").cast(pl.Categorical)),
        pa.table(FRAME),
    ],
    ids=lambda source: type(source).__name__,
)
def test_frames(cells, source):
    assert cells(lc.read(source)) == CELLS


def test_ids_in_a_frame_keep_their_type():
    frame = pd.DataFrame({"user": [2, np.nan, 10**12], "item": [1, "a", 2.5]})
    table = lc.read(frame)
    assert (table.rows.array.type, table.rows) == (pa.int64(), [2, 10**12])
    assert table.columns == ["1", "2.5"]
    with pytest.raises(lc.TableError, match="cannot keep its digits"):
        lc.read(frame.assign(user=2.0**60))


def test_standard_input(monkeypatch, cells):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FILES["gzip"])))
    assert cells(lc.read("-")) == CELLS


def test_a_folder_of_parquet_parts(tmp_path, cells):
    FRAME.to_parquet(tmp_path, partition_cols=["user"])
    (tmp_path / "_SUCCESS").touch()
    assert cells(lc.read(tmp_path)) == CELLS


def test_one_file_of_a_zip(saved, cells):
    path = saved(zipped({"d/ratings.csv": CSV, "d/movies.csv": "x"}), "both.zip")
    assert cells(lc.read(path / "ratings.csv")) == CELLS
    with pytest.raises(lc.TableError, match=r"'d/ratings\.csv', 'd/movies\.csv'"):
        lc.read(path)


def test_a_missing_file_gets_a_suggestion(saved):
    with pytest.raises(lc.TableError, match=r"no file .*Did you mean .*ratings\.csv"):
        lc.read(saved(CSV, "ratings.csv").with_name("rating.csv"))


def test_sheets(saved):
    path = saved(workbook(May=ROWS, June=[*ROWS, ["cy", 8, "good"]]))
    assert lc.read(path, sheet="may").n_cells == 3
    with pytest.raises(lc.TableError, match=r"'May', 'June'.*--sheet"):
        lc.read(path)
    with pytest.raises(lc.TableError, match="sheet 'June', row 5, field 'stars' holds 'good'"):
        lc.read(path, sheet=2)


@pytest.mark.parametrize("above", [[], [["Sales in May"], []], [["Item 1", "Item 2", "Item 3"]]])
def test_baskets_in_a_sheet_are_those_of_the_text(saved, cells, above):
    baskets = [["tea"], ["milk", "eggs"], [], ["jam", "tea", "milk"]] * 12
    text = "\n".join(map(",".join, baskets)).encode()

    table = lc.read(saved(workbook(Sales=above + baskets)))

    assert table.shape == (36, 4)
    assert cells(table) == cells(lc.read(saved(text)))


def test_merged_cells_hold_for_each_line_that_they_cover(saved, cells):
    expected = {(u, i): 1.0 + (u + len(i)) % 5 for u in (1, 2, 3) for i in ("x", "yy", "zzz")}
    series = pd.Series(expected, name="stars").rename_axis(["user", "item"])

    for corner in {}, {"startrow": 2, "startcol": 1}:
        content = written(partial(series.to_excel, engine="openpyxl", **corner))
        assert cells(lc.read(saved(content))) == {(str(u), i): x for (u, i), x in expected.items()}


def test_merged_titles_and_tall_lines_add_nothing(saved, cells):
    book = openpyxl.load_workbook(io.BytesIO(workbook(A=[["Sales"], ["user", "item", "count"]])))
    for line in ["ann", "x", 2], [], ["bob", "x", 3], [None, "y", 4]:
        book.active.append(line)
    for area in "A1:C1", "A3:A4", "B3:B4", "C3:C4", "A5:A6":
        book.active.merge_cells(area)

    table = lc.read(saved(written(book.save)))

    assert cells(table) == {("ann", "x"): 2, ("bob", "x"): 3, ("bob", "y"): 4}


def test_merged_cells_of_an_open_document(saved, cells):
    with zipfile.ZipFile(io.BytesIO(FILES["OpenDocument"])) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    start = '<table:table-cell office:value-type="string">'
    above, between, below = members["content.xml"].split(
        ann := f"{start}<text:p>ann</text:p></table:table-cell>"
    )
    merged = ann.replace(">", ' table:number-rows-spanned="2">', 1)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = f"{above}{merged}{between}<table:covered-table-cell/>{below}"
    members["content.xml"] = f"<office:body {spaces}>{body}</office:body>"

    assert cells(lc.read(saved(zipped(members)))) == CELLS


def test_a_distant_coloured_cell_takes_no_room(saved, cells):
    book = openpyxl.load_workbook(io.BytesIO(workbook(A=ROWS)))
    book.active["XFD1048576"].fill = openpyxl.styles.PatternFill("solid", fgColor="FF0000")
    assert cells(lc.read(saved(written(book.save)))) == CELLS
    book.active["XFD1048576"] = "x"
    with pytest.raises(lc.MemoryLimitError):
        lc.read(saved(written(book.save)))


def test_an_error_in_a_sheet_is_no_zero(saved):
    with pytest.raises(lc.TableError, match="row 3, field 'a' is missing"):
        lc.read(saved(workbook(A=[[None, "a", "b"], ["x", 1, 2], ["y", "#N/A", 4]])), kind="counts")


@pytest.mark.parametrize(
    "write", [sp.save_npz, scipy.io.mmwrite, lambda stream, x: np.save(stream, x.toarray())]
)
def test_matrix_files(saved, write):
    matrix = sp.csr_array([[0, 2, 0], [0, 0, 0], [1, 0, 40]])
    table = lc.read(saved(written(lambda stream: write(stream, matrix))))
    assert np.array_equal(table.to_scipy().toarray(), matrix.toarray())


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (f"{10**12} 5 1", "at most 2,147,483,647"),
        (f"5 5 {10**12}", "claims"),
        ("1 1 1", "readable"),
    ],
)
def test_a_false_matrix_market_header(read_text, sizes, message):
    with pytest.raises(lc.TableError, match=message):
        read_text(f"%%MatrixMarket matrix coordinate real general\n{sizes}\n2 2 1\n")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"a.csv": data})])
def test_a_file_that_would_not_fit_is_refused(read_text, monkeypatch, pack):
    monkeypatch.setattr(memory, "_headrooms", lambda: [10e6])
    with pytest.raises(lc.MemoryLimitError, match="needs about"):
        read_text(pack(b"1,2,3\n" * 3_000_000))


def test_a_line_past_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(dialect, "LONGEST_LINE", 1000)
    with pytest.raises(lc.TableError, match="line 2, runs past the limit"):
        read_text("a,b\n" + "1," * 5000)
