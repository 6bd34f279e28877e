"""Real layouts are read rightly, or refused with commands that work."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exports import EXPORTS, sales

import lacunar as lc
from lacunar.data.notes import Decision, topic_of
from lacunar.io.formats.sources import read_grid
from lacunar.io.layouts.detection import reading_of
from lacunar.io.options import UndecidedError
from lacunar.io.read import as_table

INPUTS = Path(__file__).parent / "inputs"


def origins(table):
    roles = "row", "column", "value", "time", "event", "title"
    decisions = (note for note in table.notes if isinstance(note, Decision))
    return {
        n.topic: n.value.removeprefix("field ").strip("'") for n in decisions if n.topic in roles
    }


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_an_export(read_text, cells, export):
    if export.options or not export.row:
        with pytest.raises(UndecidedError) as refusal:
            read_text(export.text())
        assert export.options in (refusal.value.choices or [None])
    if export.row:
        table = read_text(export.text(), **export.options or {})
        assert cells(table) == pytest.approx(export.cells())
        assert (table.times is not None) == export.is_timed
        titles = table.titles and dict(zip(table.columns, table.titles.to_pylist(), strict=True))
        named = {export.column.format(**x): str(export.title).format(**x) for x in sales()}
        assert titles == (export.title and named)


def test_a_time_of_day_is_not_the_time(read_text):
    assert origins(read_text(EXPORTS["dunnhumby"].text()))["time"] == "DAY"


@pytest.mark.parametrize(
    ("name", "kind", "shape", "roles"),
    [
        ("event-type-first.csv", "counts", (60, 30), "row=2,column=3,time=4,event=1"),
        ("item-first.csv", "ratings", (30, 60), "row=1,column=2,value=3,time=4"),
        ("play-hours.csv", "counts", (60, 30), "row=1,column=2,value=4,event=3"),
        ("reordered-flag.csv", "counts", (60, 30), "row=order_id,column=product_id"),
        (
            "netflix-blocks.txt",
            "ratings",
            (60, 12),
            "row=user,column=item,value=field 2,time=field 3",
        ),
        ("election.csv", "counts", (8, 4), "row=region,column=candidate,value=votes"),
        (
            "review-headlines.jsonl",
            "ratings",
            (60, 30),
            "row=user_id,column=asin,value=rating,time=timestamp",
        ),
        (
            "shopify-orders.csv",
            "counts",
            (34, 20),
            "row=Email,column=Lineitem sku,value=Lineitem quantity,time=Created at,"
            "title=Lineitem name",
        ),
        (
            "woocommerce-orders.csv",
            "counts",
            (34, 20),
            "row=Email (Billing),column=SKU,value=Quantity (- Refund),time=Order Date,"
            "title=Item Name",
        ),
    ],
)
def test_roles(name, kind, shape, roles):
    table = lc.read(INPUTS / name)
    assert (table.kind, table.shape) == (kind, shape)
    assert origins(table) == dict(role.split("=") for role in roles.split(","))
    if "time" in roles:
        assert set(pd.to_datetime(table.times, unit="s").year) <= {2024, 2025}


@pytest.mark.parametrize("seed", [None, 0])
def test_a_status_on_an_orders_first_line_holds_for_the_order(cells, seed):
    lines = pd.read_csv(INPUTS / "shopify-orders.csv")
    kept = lines[lines.groupby("Name")["Financial Status"].transform("first") != "voided"]
    expected = kept.groupby(["Email", "Lineitem sku"])["Lineitem quantity"].sum().to_dict()
    source = INPUTS / "shopify-orders.csv" if seed is None else lines.sample(frac=1, random_state=0)
    assert (len(lines) - len(kept), cells(lc.read(source))) == (30, expected)


def test_a_rare_status_holds_for_its_own_line_only():
    lines = pd.DataFrame(sales())[["o", "u", "i"]].set_axis(["order", "user", "item"], axis=1)
    lines["status"] = np.where(lines.index % 100 == 0, "cancelled", None)
    assert lc.read(lines).cells.values.sum() == lines.status.isna().sum()


@pytest.mark.parametrize("name", ["household_id", "loyalty_card", "customer_unique_id", "card_no"])
def test_the_field_that_groups_baskets_is_the_customer(name):
    lines = pd.DataFrame(sales())[["o", "store", "i", "u"]]
    lines.columns = "basket_id", "store_id", "product_id", name
    assert origins(lc.read(lines))["row"] == name
    assert origins(lc.read(lines.drop(columns=name)))["row"] == "basket_id"


def test_an_unknown_name_that_groups_orders_is_asked_about():
    lines = pd.DataFrame(sales()).assign(u=lambda lines: "p" + lines.u.astype(str))
    with pytest.raises(UndecidedError) as refusal:
        lc.read(lines[["o", "i", "u"]].set_axis(["order_id", "item_id", "waiter"], axis=1))
    assert {choice["row"] for choice in refusal.value.choices} == {"order_id", "waiter"}


@pytest.mark.parametrize(
    ("line", "row", "column"),
    [
        ("{unix},{u},{i}", "2", "3"),
        ("{t:%F %T},user{u},{i},{stars}", "2", "3"),
        ("15000000{u:02},{i},{stars}", "1", "2"),
        ("shop,{u},{i},{stars}", "2", "3"),
    ],
)
def test_a_time_or_a_constant_is_no_user(read_text, line, row, column):
    found = origins(read_text("".join(f"{line.format(**x)}\n" for x in sales())))
    assert (found["row"], found["column"]) == (row, column)


def test_users_who_each_have_one_line_stay_first(read_text):
    text = "".join(f"{k},{7 * k % 25 + 100},{k % 4 + 1}\n" for k in range(40))
    assert read_text(text, layout="long", kind="ratings").shape == (40, 25)


def test_items_numbered_as_they_first_appear_are_no_position(read_text):
    first = "".join(f"0 {item} {item % 4 + 1}\n" for item in range(1, 26))
    others = "".join("{u} {i} {stars}\n".format(**line) for line in sales())
    assert origins(read_text(first + others))["value"] == "3"


def first_for_user_0(source):
    return lc.Popular().fit(source).recommend("0")["item"].iloc[0]


def test_dislikes_are_seen_and_never_liked(cells):
    lines = pd.read_csv(INPUTS / "events-with-dislikes.csv", dtype=str)
    likes = lines[lines.feedback_type == "like"]
    table = lc.read(INPUTS / "events-with-dislikes.csv")
    assert set(cells(table)) == set(zip(likes.user_id, likes.item_id, strict=True))

    lines.loc[len(lines)] = "dislike", "0", first_for_user_0(table), None
    assert lines.item_id.iloc[-1] != first_for_user_0(lines)


def test_dislikes_beside_an_unknown_kind_are_asked_about(read_text, cells):
    text = "user,item,action\na,x,dislike\na,y,lend\nb,x,like\n"
    with pytest.raises(UndecidedError, match="--event-weight lend=1") as refusal:
        read_text(text)
    assert cells(read_text(text, **refusal.value.choices[0])) == {("a", "y"): 1, ("b", "x"): 1}


def test_one_persons_ratings_have_no_users():
    with pytest.raises(UndecidedError, match=r"(?s)no field of users.*'Year' +'2014', '1989'"):
        lc.read(INPUTS / "one-persons-ratings.csv")


def test_one_block_is_one_item(read_text):
    block = (INPUTS / "netflix-blocks.txt").read_text().partition("2:")[0]
    assert read_text(block).shape == (25, 1)
    with pytest.raises(lc.TableError, match="line 28, "):
        read_text(f"{block}2:\n7,4,2024-01-01,9\n")


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        *((f"{name}.csv", "survey") for name in ("qualtrics", "google-forms", "likert-codes")),
        *((f"{name}.csv", "wide") for name in ("coded-categories", "sensor-minus-200")),
        ("election.csv", "long"),
        ("review-headlines.jsonl", "texts"),
    ],
)
def test_whole_readings(name, reading):
    assert reading_of(read_grid(INPUTS / name)) == reading


def test_more_lines_of_header_are_skipped():
    grid = read_grid(INPUTS / "qualtrics.csv")
    assert (len(grid), grid.names[-4:]) == (120, ["Q1", "Q2", "Q3", "Q4"])


def test_a_letter_after_a_number_is_a_flag(cells):
    table = lc.read(INPUTS / "eurostat.tsv")
    assert (table.shape, cells(table)["A,PC,BE", "2015"]) == ((25, 9), 79.2)
    assert ("A,PC,BE", "2019") not in cells(table)
    assert "flags" in map(topic_of, table.notes)


def test_an_id_is_no_column_of_a_matrix(read_text):
    assert read_text(
        "site,site_code,a,b\n" + "".join(f"s{k},{k},{k % 4},7.5\n" for k in range(30))
    ).columns == ["a", "b"]


def test_a_code_in_a_matrix_is_a_hole():
    path = INPUTS / "sensor-minus-200.csv"
    table, numbers = lc.read(path), pd.read_csv(path).iloc[:, 2:].to_numpy()
    assert (table.shape, table.rows[1]) == ((120, 4), "13/03/2024 01:00:00")
    np.testing.assert_allclose(table.cells.values, numbers[numbers != -200])
    assert [note.value for note in table.notes if topic_of(note) == "code"] == [-200]
    assert lc.read(path, missing="none").n_cells == 480


def test_a_total_does_not_hide_a_code():
    frame = pd.read_csv(INPUTS / "sensor-minus-200.csv").iloc[:, 2:].rename(index="h{}".format)
    n_cells = (frame != -200).sum().sum()
    frame.loc["Total"] = frame.sum()
    assert (lc.read(frame).shape, lc.read(frame).n_cells) == ((120, 4), n_cells)


def test_the_order_of_named_fields_does_not_matter():
    frame = pd.read_csv(INPUTS / "election.csv")
    assert sorted(lc.read(frame.iloc[:, ::-1]).shape) == [4, 8]


def test_counts_with_points_may_be_thousands(read_text):
    with pytest.raises(UndecidedError, match="--decimal ,"):
        read_text("region;party;votes\nx;a;15.254\nx;b;5.579\n")
    assert read_text("user;item;qty\nx;a;1.000\nx;b;2.000\n").cells.values.tolist() == [1, 2]


@pytest.mark.parametrize("draw", ["poisson", "normal", "exponential"])
def test_ordinary_numbers_hold_no_code(draw):
    values = 2 * getattr(np.random.default_rng(0), draw)(1.5, size=(150, 300))
    frame = pd.DataFrame(values.round()).add_prefix("w")
    assert as_table(frame, "ratings").n_cells == values.size


def test_a_code_among_ratings_is_never_fitted_silently():
    path = INPUTS / "minus-one-unrated.csv"
    with pytest.raises(UndecidedError, match="-1 on 100 lines, and otherwise from 1 to 10"):
        lc.read(path)
    with pytest.warns(lc.DataWarning, match="--missing -1"):
        lc.read(path, kind="ratings")
    assert [lc.read(path, missing=code).n_cells for code in (-1, "none")] == [380, 480]


@pytest.mark.parametrize(
    "text",
    [
        (INPUTS / "minus-one-unrated.csv").read_text(),
        EXPORTS["kuairec"].text(),
        "a b,c,d\n1,2,1\n1,3,1\n2,2,2\n",
    ],
    ids=["code", "values", "layout"],
)
def test_each_command_of_a_refusal_works(command, text):
    Path("my log.csv").write_text(text)
    offered = command("describe", "my log.csv").err.partition("Run one of:\n")[2].splitlines()
    assert len(offered) > 1
    for line in offered:
        assert "Took " in command(*shlex.split(line)[1:]).out


def test_a_command_shows_the_roles_with_example_ids(command):
    err = command("recommend", str(INPUTS / "item-first.csv"), "--model", "popular").err
    assert "30 users from field 1 ('B000000ZZZ', " in err
    assert "480 ratings from field 3; times from field 4." in err
    assert "--row-field 2" in err


def test_an_option_by_another_name_is_corrected():
    with pytest.raises(lc.ParameterError, match=r"row=.*column="):
        lc.read({"a": [1], "b": [2]}, user="a", item="b")


def test_ca_maps_an_elections_votes(command):
    took = "8 rows from field 'region' ('Region K', 'Region L'); 4 columns from field 'candidate'"
    assert took in command("ca", INPUTS / "election.csv").err
