"""Product files as shops save them, and what becomes of the attributes afterwards."""

import copy
import io

import pandas as pd
import polars as pl
import pytest

import lacunar as lc

ORDERS = pd.DataFrame({"user": list("aaaabbbccd"), "item": [1, 2, 3, 4, 1, 2, 3, 1, 2, 1]})
FITTED = lc.Popular().fit(ORDERS)


def shop(*cells, name="x", separator=";"):
    lines = [f'{k}{separator}"{cell}"' for k, cell in enumerate(cells, 1)]
    text = "\n".join([f"sku{separator}{name}", *lines])
    return copy.deepcopy(FITTED).set_items(io.BytesIO(text.encode()))


def listed(model, **rules):
    return model.recommend("stranger", **rules).item.tolist()


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        *[("true", "false"), ("TRUE", "False"), ("1", "0"), ("1.0", "0.0"), ("Y", "N"), ("t", "f")],
        *[("WAHR", "FALSCH"), ("in stock", "Out of stock"), ("12", "0"), (" yes ", "no")],
    ],
)
def test_yes_and_no_in_any_spelling(yes, no):
    model = shop(yes, no, "", yes, name="In Stock")

    for wanted in {"in_stock": True}, "in_stock=yes", {"In Stock": yes}:
        assert listed(model, where=wanted) == [1, 4]
    assert listed(model, where={"in_stock": False}) == [2]
    assert listed(model, where={"in_stock": {"!=": False}}) == [1, 3, 4]
    assert listed(model, where={"in_stock": [False, None]}) == [2, 3]


@pytest.mark.parametrize(
    "prices",
    [
        ("2.5", "10", "n/a", "1200"),
        ("2,50 €", "10,00 €", "", "1.200,00 €"),
        ("$2.50", "$10", "call us", "$1,200.00"),
    ],
)
def test_prices_as_they_are_typed(prices):
    model = shop(*prices)

    assert listed(model, where={"x": {">": 2.5}}) == [2, 4]
    assert listed(model, where="x=..10") == [1, 2]


@pytest.mark.parametrize("form", ["{}|{}", "{}; {}", "{}, {}", "['{}', '{}']", "{{{},{}}}"])
def test_several_tags_in_a_cell(form):
    model = shop(form.format("Gift", "red"), "red", form.format("blue", "gift"), "blue")

    assert listed(model, where={"x": "gift"}) == [1, 3]
    assert listed(model, where=["x=gift", "x=red"]) == [1]
    assert listed(model, max_per={"x": 1}) == [1, 4]


def test_a_comma_in_a_name_makes_no_group():
    model = shop("Acme, Inc.", "Bolt, Inc.", "Acme, Inc.", "Crane")

    assert listed(model, max_per={"x": 1}) == [1, 2, 4]
    assert listed(model, where="x=Bolt, Inc.") == [2]


def test_codes_and_dates_stay_as_they_are():
    assert listed(shop("07", "7", "07", "8"), where={"x": "07"}) == [1, 3]
    dates = shop("2024-03-01 10:00", "2024-02-01 08:00", "", "2024-03-02 00:00")
    assert listed(dates, where="x<=2024-03-01") == [1, 2]


@pytest.mark.parametrize("kind", ["mapping", "pandas", "indexed", "polars", "parquet", "long"])
def test_every_kind_of_source_gives_the_same(kind, tmp_path):
    fields = {
        "id": [4, 3, 2, 1],
        "price": [1.5, 2, None, 4],
        "tags": [["a", "b"], ["b"], [], ["c"]],
    }
    frame = pd.DataFrame(fields)
    frame.to_parquet(tmp_path / "items.parquet")
    source = {
        "mapping": frame.set_index("id").to_dict("index"),
        "pandas": frame,
        "indexed": frame.set_index("id").rename_axis(None),
        "polars": pl.DataFrame(fields, strict=False),
        "parquet": tmp_path / "items.parquet",
        "long": frame.explode("tags"),
    }[kind]

    attributes = copy.deepcopy(FITTED).set_items(source).attributes_

    assert attributes.of(4) == {"price": 1.5, "tags": "a|b"}
    assert attributes.of("2") == {"price": None, "tags": None}


def test_a_name_gives_titles_and_a_brands_name_does_not():
    assert "title" not in shop(*"wxyz", name="brand_name").recommend("d")
    assert shop(*"wxyz", name="Name").recommend("d", deny="y").title.tolist() == ["x", "z"]


def test_titles_follow_the_product_file_but_never_replace_others():
    model = shop(*"vwxyz", name="name").record("e", 5)
    assert model.recommend("stranger", allow="z").item.tolist() == [5]

    model.set_items({k: {"name": name} for k, name in enumerate("ABCDE", 1)})
    assert model.recommend("stranger").title.tolist() == list("ABCDE")

    model.set_titles({1: "own"}).set_items(model.attributes_)
    assert model.recommend("stranger").title.tolist() == ["own", *"BCDE"]


def test_attributes_are_shown_where_asked_and_hide_no_field():
    model = shop("9", "8", "", "6", name="score")

    assert "item_score" not in model.recommend("d")
    assert model.recommend("d", show=True).item_score.fillna(0).tolist() == [8, 0, 6]
    assert model.similar(1, 1, show="score").item_score.tolist() == [8]
    assert [line["attributes"]["score"] for line in model.list_for("d", show=["score"])] == [
        *(8, None, 6)
    ]


def test_attributes_outlive_files_events_and_refits(tmp_path):
    rule = {"where": {"x": "tea"}}
    shop("tea", "jam", "tea", "jam", "tea").save(tmp_path / "m.lacunar")
    model = lc.load(tmp_path / "m.lacunar")

    assert listed(model, **rule) == [1, 3]
    assert listed(model.record("e", 5).record("e", 6), **rule) == [1, 3, 5]
    assert listed(model.forget("e").fit(ORDERS[ORDERS.item > 1]), **rule) == [3]
    assert model.set_items(None).attributes_ is None


def test_some_values_change_and_the_rest_stay():
    model = shop("yes", "yes", "no", "yes", name="in_stock")
    assert listed(model, where={"in_stock": True}) == [1, 2, 4]
    epoch = model.epoch

    model.update_items({"1": {"In stock": 0}, 3: {"in_stock": "Y"}, 4: {"in_stock": None}})
    assert listed(model, where={"in_stock": True}) == [2, 3]
    assert model.epoch is not epoch

    model.update_items({9: {"in_stock": True, "price": 3}, 2: {"price": 2.5}}, add=True)
    assert listed(model.record("e", 9), where=["in_stock=true", "price>1"]) == [2, 9]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({1: {"price": 9}, 2: {"price": "free"}}, "holds numbers, not 'free'"),
        ({1: {"price": float("inf")}}, "holds numbers"),
        ({1: {"prize": 2}}, "Did you mean 'price'"),
        ({1: 2}, "by name"),
        ({1: {"price": 5}, "1": {"price": 6}}, "twice"),
        ({"": {"price": 5}}, "one label"),
    ],
)
def test_a_faulty_change_changes_nothing(changes, message):
    model = shop("1", "2", "3", "4", name="price")

    with pytest.raises(lc.ParameterError, match=message):
        model.update_items(changes)

    assert model.attributes_.of(1) == {"price": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sku,kind\nA,tea\nB,jam\n", "No id in"),
        ("sku\n1\n2\n", "a field of attributes"),
        ("1,tea\n2,jam\n3,tea\n4,jam\n", "names the attributes"),
        ("sku,kind,kind\n1,a,b\n2,a,b\n", "two fields named"),
    ],
)
def test_a_file_that_cannot_serve_says_why(text, message, tmp_path):
    (path := tmp_path / "items.csv").write_text(text)

    with pytest.raises(lc.TableError, match=message):
        copy.deepcopy(FITTED).set_items(path)
