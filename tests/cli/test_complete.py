"""`lacunar complete` gives the same file back."""

import gzip
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from reading_pages import assert_reads_on_a_phone, client_text

INPUTS = Path(__file__).parent.parent / "io" / "inputs"
FAST = "--model", "gaussian-em"


@pytest.fixture
def frame():
    """Heights and weights that follow from the age, with labels, text, and two holes."""
    age = np.arange(20, 60)
    frame = pd.DataFrame(
        {
            "name": [f"p{k:02}" for k in range(40)],
            "age": age,
            "town": ["Köln", "=1+1", "a, b", 'say "hi"'] * 10,
            "height": 100.5 + 2 * age,
            "weight": 1000.25 * age,
        }
    )
    frame.loc[3, "height"] = frame.loc[30, "weight"] = np.nan
    return frame


def assert_filled(result, frame):
    assert (result.height[3], result.weight[30]) == pytest.approx((146.5, 50012.5), rel=1e-3)
    pd.testing.assert_frame_equal(result.mask(frame.isna()), frame, check_dtype=False)


@pytest.mark.parametrize(
    ("options", "above", "below"),
    [
        ({}, "", ""),
        ({"na_rep": "NA", "lineterminator": "\r\n", "encoding": "utf-8-sig"}, "", ""),
        ({"sep": ";", "decimal": ",", "encoding": "cp1252"}, "sep=;\n", ""),
        ({"sep": "\t", "encoding": "utf-16", "na_rep": "?"}, "", ""),
        ({"quoting": 1, "decimal": ","}, "Survey of 2020\n\n", "\nSource: made up\n"),
    ],
)
def test_only_the_holes_change(command, frame, options, above, below):
    options = dict(options)
    encoding = options.pop("encoding", "utf-8")
    text = above + frame.to_csv(index=False, **options) + below
    Path("in.txt").write_bytes(text.encode(encoding))

    run = command("complete", "in.txt", "-o", "out.txt", *FAST)

    assert run.status == 0, run.err
    marked = frame.fillna(-7.5).to_csv(index=False, **options)
    hole = r'"(\d+,\d+)"' if "quoting" in options else rf"(\d+\{options.get('decimal', '.')}\d+)"
    pattern = hole.join(map(re.escape, re.split(r'"?-7[.,]5"?', above + marked + below)))
    found = re.fullmatch(pattern, Path("out.txt").read_bytes().decode(encoding))
    numbers = [float(number.replace(",", ".")) for number in found.groups()]
    assert numbers == pytest.approx([146.5, 50012.5], rel=1e-3)
    assert Path("out.txt").read_bytes()[:3] == Path("in.txt").read_bytes()[:3]


def test_it_reports_each_fields_error_and_writes_the_extras(command, frame):
    frame.to_csv("in.csv", index=False)

    run = command(
        "complete", "in.csv", "--errors", "e.csv", "--plot", "p.svg", "--report", "r.html"
    )

    assert_filled(run.frame, frame)
    assert "2 holes" in run.err
    assert re.search(r"height +1 +[\d.]+ +[\d.]+, by a straight line", run.err)
    errors = pd.read_csv("e.csv")
    assert np.array_equal(errors[["height", "weight"]] > 0, frame[["height", "weight"]].isna())
    assert "Shrinkage" in Path("p.svg").read_text()
    assert "Completion of in.csv" in Path("r.html").read_text()


@pytest.mark.parametrize("target", ["parquet", "jsonl", "tsv", "csv.gz"])
def test_another_suffix_converts(command, frame, target):
    frame = frame.replace("=1+1", "x")
    frame.to_csv("in.csv", index=False)
    readers = {"parquet": pd.read_parquet, "tsv": pd.read_table, "csv.gz": pd.read_csv}

    assert command("complete", "in.csv", "-o", f"out.{target}", *FAST).status == 0

    assert_filled(
        readers.get(target, lambda p: pd.read_json(p, lines=True))(f"out.{target}"), frame
    )


def test_parquet_keeps_its_index_and_types(command, frame):
    frame = frame.astype({"age": "Int64", "town": "category"}).set_index("name")
    frame.loc["p09", "age"] = None
    frame.to_parquet("in.parquet")

    command("complete", "in.parquet", "-o", "out.parquet", *FAST)

    result = pd.read_parquet("out.parquet")
    assert result.age["p09"] == pytest.approx(29, abs=0.1)
    pd.testing.assert_series_equal(result.town, frame.town)


def test_a_workbook_keeps_its_sheets_and_places(command, frame):
    frame = frame.replace("=1+1", "x")
    with pd.ExcelWriter("in.xlsx") as writer:
        pd.DataFrame({"Notes": ["none"]}).to_excel(writer, sheet_name="About")
        frame.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)

    assert command("complete", "in.xlsx", "-o", "out.xlsx", *FAST).status == 0

    assert openpyxl.load_workbook("out.xlsx").sheetnames == ["About", "Data"]
    assert_filled(
        pd.read_excel("out.xlsx", "Data", skiprows=2, usecols="B:F", engine="openpyxl"), frame
    )


def test_arrays_and_long_files_come_back_as_matrices(command, frame):
    np.save("in.npy", frame[["age", "height"]].to_numpy())
    long = frame.drop(columns="town").melt("name").dropna()
    long.set_axis(["user", "item", "rating"], axis=1).to_csv("long.csv", index=False)

    command("complete", "in.npy", "-o", "out.npy", *FAST)
    run = command("complete", "long.csv", *FAST)

    assert np.load("out.npy")[3, 1] == pytest.approx(146.5, rel=1e-3)
    assert list(run.frame.columns[1:]) == ["age", "height", "weight"]
    assert run.frame.height[3] == pytest.approx(146.5, rel=1e-3)


def test_odd_labels_flags_and_signs_survive(command):
    lines = [f"{'abcdefgh'[k % 8] if k else ''},{k % 2 == 0},{k}%,${10 * k}" for k in range(12)]
    lines[5], lines[6] = "f,,,$50", "g,True,6%,-"
    text = "\n".join(["who,ok,rate,price", *lines[:9], ",,,", *lines[9:], ""])
    Path("in.csv.gz").write_bytes(gzip.compress(text.encode()))

    run = command("complete", "in.csv.gz", *FAST)

    rounded = re.sub(r"\d+\.\d+", lambda found: str(round(float(found[0]))), run.out)
    assert rounded == text.replace("f,,,", "f,,5%,").replace("6%,-", "6%,$60")
    assert "Left 1 line of bare separators as blank" in run.err


def test_a_code_for_holes_and_a_file_with_none(command, frame):
    frame.fillna(-99).to_csv("in.csv", index=False)

    untouched = command("complete", "in.csv")

    assert untouched.out == Path("in.csv").read_text()
    assert "--missing" in untouched.err
    assert_filled(command("complete", "in.csv", "--missing", "-99", *FAST).frame, frame)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "in.csv"], "overwrite the input"),
        (["-o", "out.xlsx"], "cannot be written as out.xlsx"),
        (["-o", "out.csv", "--errors", "out.csv"], "same name"),
        (["-o", "out.csv", "--plot", "p.gif"], "how to draw"),
        (["-o", "out.csv", "--set", "penalty=1"], "--set needs --model"),
        (["-o", "out.csv", "--kind", "counts"], "no holes"),
        (
            ["-o", "out.csv", *FAST, "--set", "shrinkage=1", "--plot", "p.png"],
            "No penalty was searched",
        ),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(command, frame, words, message):
    frame.to_csv("in.csv", index=False)

    run = command("complete", "in.csv", *words)

    assert (run.status, message in run.err) == (2, True), run.err
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


def test_coded_categories_and_lone_values_get_possible_values(command):
    coded, lone = (
        command("complete", str(INPUTS / f"{name}.csv"))
        for name in ("coded-categories", "lone-values")
    )

    assert all(re.fullmatch(r"\d+\.\d,\d+\.\d,[12],\d,7", line) for line in coded.out.split()[1:])
    assert lone.out.split()[1:3] == [",,0.7,0.7,-1.4"] * 2


def test_a_sensors_code_is_filled(command):
    old, run = (
        pd.read_csv(INPUTS / "sensor-minus-200.csv"),
        command("complete", str(INPUTS / "sensor-minus-200.csv")),
    )

    pd.testing.assert_frame_equal(run.frame.mask(old == -200, -200), old)
    assert (run.frame.iloc[:, 2:] > 0).all(axis=None)


def test_eurostats_flags_are_kept(command):
    text = (INPUTS / "eurostat.tsv").read_text().replace("81.5 \t: ", "81.5 \t: c")
    Path("in.tsv").write_text(text)

    same, other = command("complete", "in.tsv"), command("complete", "in.tsv", "--format", "csv")

    assert re.fullmatch(r"\d+\.\d".join(map(re.escape, text.split(":"))), same.out)
    assert re.search(r'BE",79.2 p,79.1 p,81.9 b,81.5,8[23].\d c,83.6 b', other.out)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_file_of_categories_alone_comes_back_in_its_own_spelling(command, suffix):
    full = pd.DataFrame({"kind": ['say "a, b"', "None"] * 20, "ok": [True, False] * 20})
    holed = full.astype({"ok": "boolean"}).assign(side=["L", "R"] * 20)
    holed.loc[2, "kind"] = holed.loc[5, "ok"] = None
    getattr(holed, f"to_{suffix.replace('xlsx', 'excel')}")(f"in.{suffix}", index=False)

    run = command("complete", f"in.{suffix}", "-o", f"out.{suffix}")

    assert run.status == 0, run.err
    read = getattr(pd, f"read_{suffix.replace('xlsx', 'excel')}")
    result = read(f"out.{suffix}", **({} if suffix == "parquet" else {"na_filter": False}))
    pd.testing.assert_frame_equal(result[["kind", "ok"]], full, check_dtype=False)


@pytest.fixture
def panel(command):
    sales = np.array([[20], [900]]) + np.random.default_rng(0).integers(-2, 3, (2, 30)).cumsum(
        axis=1
    )
    frame = pd.DataFrame(
        {"town": np.repeat(["<b>Ely", "Leeds"], 30), "year": [*range(1990, 2020)] * 2}
    )
    frame.assign(sales=pd.array(sales.ravel(), "Int64")).mask(
        np.outer(np.arange(60) % 7 == 3, [0, 0, 1]) > 0
    ).to_csv("in.csv", index=False)


@pytest.mark.usefixtures("panel")
def test_draws_are_stacked_or_each_in_a_file(command):
    stacked = command("complete", "in.csv", "--draws", "3", "--intervals", "i.csv").frame
    command("complete", "in.csv", "--draws", "2", "-o", "out-{}.csv", "--time", "year")

    assert list(stacked.draw) == [1] * 60 + [2] * 60 + [3] * 60
    assert stacked.groupby(["town", "year"]).sales.nunique().max() > 1
    assert list(pd.read_csv("out-2.csv").sales) == list(stacked.sales[60:120])
    assert pd.read_csv("i.csv").row[0] == "<b>Ely, 1993"


@pytest.mark.usefixtures("panel")
def test_the_report_names_its_data_and_cells_and_reads_on_a_phone(command, browser):
    run = command("complete", "in.csv", "-o", "report.html")

    assert (run.status, run.out) == (0, ""), run.err
    for words in "in.csv", "9 empty cells", "<b>Ely, 1993", "90% interval", "These series":
        assert words in client_text("report.html")
    assert "<b>Ely" not in Path("report.html").read_text()
    assert_reads_on_a_phone(browser, Path("report.html").resolve())


@pytest.mark.parametrize(
    "text",
    [
        "value\n{0}\n{1}{0}\n{1}{0}\n\n".format('""', "7\n7\n7\n"),
        '""\r\n7\r\n7\r\n""\r\n7\r\n',
        "# Notes\n\nvalue\n<>\n7\n7\n<>\n<>\n7\n\n\n",
        'value\n\n7\n\n""\n\n7\n\n7\n',
    ],
    ids=["pandas", "headless", "blank lines", "double-spaced"],
)
def test_the_holes_of_a_lone_field(command, text):
    Path("in.csv").write_bytes(text.replace("<>", "").encode())

    run = command("complete", "in.csv", "-o", "out.csv")

    assert run.status == 0, run.err
    assert Path("out.csv").read_bytes().decode() == re.sub('""|<>', "7", text)


def test_the_holes_of_a_lone_field_in_a_workbook(command):
    pd.DataFrame({"level": [7, 7, np.nan, 7, np.nan, 7]}).to_excel("in.xlsx", index=False)

    assert command("complete", "in.xlsx", "-o", "out.xlsx").status == 0
    assert pd.read_excel("out.xlsx", engine="openpyxl")["level"].tolist() == [7] * 6


def test_a_small_fill_among_large_numbers_keeps_its_decimals(command):
    sizes = np.append(np.arange(1, 21) + 0.25, np.arange(1, 21) * 1e7)
    pd.DataFrame({"a": sizes, "b": np.where(sizes == 3.25, np.nan, sizes + 1)}).to_csv(
        "in.csv", index=False
    )

    assert command("complete", "in.csv").frame.b[2] == 4.25
