"""Titles, pairs, lists of labels, and the command that describes a table."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import lacunar as lc
from lacunar.cli.app import main
from lacunar.io.pairs import read_labels, read_pairs, table_from_pairs

RATINGS = "user,item,rating\n1,10,4\n1,11,3\n2,10,5\n2,10,4\n2,12,\n2,13,1\n"


@pytest.mark.parametrize(
    "titles",
    [
        'movieId,title,genres\n11,"Up, up",A|B\n10,Léon,C\n99,Other,D\n',
        'genres,title,movieId\nA|B,"Up, up",11\nC,Léon,10\n',
        'year,id,name\n10,11,"Up, up"\n13,10,Léon\n',
        "10::Léon::A|B\n11::Up, up::C\n".encode("cp1252"),
        "10|Léon|01-Jan-1995||0|1\n11|Up, up|01-Jan-1995||1|0\n",
        "10\t1994\tLéon\n11\t2009\tUp, up\n",
        {10: "Léon", 11: "Up, up"},
        pd.Series(["Léon", "Up, up"], [10, 11]),
        pd.DataFrame({"title": ["Léon", "Up, up"]}, [10, 11]),
    ],
    ids=range(9),
)
def test_titles(read_text, saved, titles):
    source = saved(titles, "titles") if isinstance(titles, str | bytes) else titles
    table = read_text(RATINGS, titles=source)
    assert table.titles.to_pylist() == ["Léon", "Up, up", None]
    assert "no title for 1 id" in table.notes[-1]


def test_titles_of_other_items_are_refused(read_text, saved):
    with pytest.raises(lc.TableError, match=r"No id .* has '010'.*the table has '10'"):
        read_text(RATINGS, titles=saved("id,title,shelf\n010,Heat,11\n", "titles"))


@pytest.mark.parametrize(
    ("content", "users", "items"),
    [
        ("2,10", ["2"], ["10"]),
        ("user, item\n1, 1\n2, 30\n", ["1", "2"], ["1", "30"]),
        ("ann,Heat\n", ["ann"], ["Heat"]),
        ("ann,Heat\nbob,Up\n", ["ann", "bob"], ["Heat", "Up"]),
        ("2\t10\t5\t887431973\n1\t10\t3\t875693118\n", ["2", "1"], ["10", "10"]),
        ("id,movieId,userId\n0,007,2\n1,007,2\n2,8,\n", ["2", "2", None], ["007", "007", "8"]),
    ],
)
def test_pairs_keep_every_line_in_order(saved, content, users, items):
    assert [field.to_pylist() for field in read_pairs(saved(content))] == [users, items]


@pytest.mark.parametrize("wrap", [np.array, list, lambda x: pd.DataFrame(x, index=[5, 3, 9])])
def test_pairs_and_values_of_scikit_learn(cells, wrap):
    pairs = wrap([(7, 1), (7, 2), (3, 1)])
    table = table_from_pairs(pairs, [4, 0, 2.5], "ratings")
    assert cells(table) == {(7, 1): 4, (7, 2): 0, (3, 1): 2.5}
    with pytest.raises(lc.TableError, match="3 pairs"):
        table_from_pairs(pairs, [1], "ratings")


@pytest.mark.parametrize("names", [["user", "item", "rating"], ["a", "b", "c"], [0, 1, 2]])
@pytest.mark.parametrize("line", [(1, 2, 5), ("ann", 2, 4.5), ("ann", "Up", 1)])
def test_a_single_line_of_a_given_kind(cells, names, line):
    table = lc.read(pd.DataFrame([line], columns=names), kind="ratings")
    assert cells(table) == {line[:2]: line[2]}


def test_labels_one_a_line(saved):
    content = '\ufeff007\r\n\r\n Up, up \r\n"a ""b"""\r\ncafe\u0301'
    assert read_labels(saved(content)) == ["007", "Up, up", 'a "b"', "café"]


def test_the_example_has_titles_with_years():
    table = lc.read("example:movielens")
    assert (table.shape, table.n_cells) == ((671, 9066), 100_004)
    assert table.titles[0].as_py() == "Toy Story (1995)"
    with pytest.raises(lc.ParameterError, match="Did you mean 'movielens'"):
        lc.example("movielense")


def test_describe_shows_decisions_with_their_options(saved, capsys):
    assert main(["describe", str(saved(RATINGS.replace("13", "\x1b[31m")))]) == 0
    page = capsys.readouterr().out
    for told in (
        "2 rows x 3 columns",
        "66.7% filled",
        "--row-field",
        "Merged 1",
        "Dropped 1",
        "50.0%",
    ):
        assert told in page
    assert "\x1b" not in page


def test_describe_as_json(saved, capsys):
    options = ["--no-header", "--missing", "-1", "--kind", "counts", "--format", "json"]
    assert main(["describe", str(saved("1,2,3\n1,3,-1\n")), *options]) == 0
    facts = {fact["option"]: fact["finding"] for fact in json.loads(capsys.readouterr().out)}
    assert facts["header"] == "There is no header"


def test_the_options_load_nothing_heavy():
    code = "import sys, lacunar.cli.describe; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_titles_are_in_the_field_that_tells_items_apart(read_text, saved):
    products = "PRODUCT_ID,department,image,sub_commodity\n" + "".join(
        f"{k},GROCERY,https://example.com/{k},Soup {k}\n" for k in range(10, 14)
    )
    path = saved(products, "products")
    assert read_text(RATINGS, titles=path).titles[0].as_py() == "Soup 10"
    assert read_text(RATINGS, titles=path, title="department").titles[0].as_py() == "GROCERY"


def test_the_field_of_titles_can_be_named_in_the_table_itself(read_text):
    text = "user,item,title,genre\na,1,Up,Comedy\nb,2,Heat,Crime\n"
    assert read_text(text, title="genre").titles.to_pylist() == ["Comedy", "Crime"]
    assert read_text(text, title="none").titles is None


MARKET = "%%MatrixMarket matrix coordinate integer general\n2 3 3\n1 1 4\n2 2 1\n2 3 90\n"


@pytest.mark.parametrize(
    "names",
    ["ant\nbee hive\ncow\n", "id,term\n1,ant\n2,bee hive\n3,cow\n", "0,ant\n1,bee hive\n2,cow\n"],
)
def test_names_follow_the_numbering_of_their_file(read_text, saved, names):
    table = read_text(MARKET, titles=saved(names, "terms"), row_names=saved("a\na\n", "rows"))
    assert table.titles.to_pylist() == ["ant", "bee hive", "cow"]
    assert table.rows == ["a (0)", "a (1)"]


def test_one_name_a_line(read_text, saved):
    counts = "doc,word,n\n1,1,4\n2,3,1\n"
    assert read_text(counts, titles=["ant", "bee", "cow"]).titles.to_pylist() == ["ant", "cow"]
    with pytest.raises(lc.TableError, match=r"has 2 names and no ids.* 3 columns"):
        read_text(MARKET, titles=saved("ant\nbee\n", "terms"))
