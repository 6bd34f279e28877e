"""Kinds of event, and times that are only an order or are written as numbers."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import sequences

import lacunar as lc
from lacunar.data.event_kinds import weight_of
from lacunar.data.notes import changes, topic_of

EVENTS = """\
user,event_type,item,quantity
ann,page_view,mug,
ann,Add To Cart,mug,
ann,PURCHASE,mug,3
ann,return,mug,-1
bob,purchase,mug,2
bob,return,mug,1
bob,page_view,lamp,NA
"""
JAN_31 = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC).timestamp()


def told(table):
    return set(map(topic_of, changes(table.notes)))


def timed(times, **options):
    return lc.read(
        {"user": range(len(times)), "item": ["x"] * len(times), "date": times}, **options
    )


def test_usual_kinds_need_no_options(read_text, cells):
    table = read_text(EVENTS)
    expected = {("ann", "mug"): 2.7, ("bob", "mug"): 1, ("bob", "lamp"): 0.2}
    assert (table.kind, cells(table)) == ("counts", pytest.approx(expected))
    assert table.event_weights["page_view"] == 0.2
    assert "event_weights" in told(table)


def test_given_weights_override_the_usual_ones_and_0_drops_a_line(read_text, cells):
    table = read_text(EVENTS, event_weights={"Page View": 0, "purchase": 2})
    assert cells(table) == {("ann", "mug"): 5.5, ("bob", "mug"): 3}
    assert table.columns == ["mug"]
    assert "Dropped 2 lines of weight 0." in table.notes


def test_kinds_can_be_turned_off(read_text, cells):
    table = read_text(EVENTS, event="none")
    assert (cells(table), table.event_weights) == ({("ann", "mug"): 2, ("bob", "mug"): 3}, {})


def test_kinds_may_be_numbers_in_a_file_with_no_header(read_text, cells):
    table = read_text("7,1,50\n7,4,50\n8,,50\n8,1,51\n", event=2, event_weights={1: 0.25, 4: 1})
    assert cells(table) == {("7", "50"): 1.25, ("8", "51"): 0.25}


def test_a_kind_with_no_weight(read_text):
    text = f"{EVENTS}bob,rent,lamp,1\n"
    with pytest.raises(lc.TableError, match=r"line 9.*'rent'.*--event-weight\b"):
        read_text(text, event="event type")
    assert "unweighed" in told(table := read_text(text))
    assert not table.event_weights


def test_a_field_that_is_needed_or_holds_no_kinds_is_left_alone(read_text):
    assert read_text("user,action,count\na,view,2\nb,buy,9\n").columns == ["buy", "view"]
    assert not changes(read_text("user,item,type\na,x,book\nb,y,film\n").notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_weights": {"view": np.nan}}, "finite number"),
        ({"event_weights": ["view"]}, "finite number"),
        ({"event_weights": {"view": 1}, "skip": "event_type"}, "--event-field"),
        ({"event": "item", "column": "item"}, "two roles"),
        ({"event": 2, "layout": "wide"}, "--layout long"),
        ({"event": 2, "kind": "ratings"}, "has ratings"),
    ],
)
def test_options_that_cannot_hold(read_text, options, message):
    with pytest.raises((lc.TableError, lc.ParameterError), match=message):
        read_text(EVENTS, **options)


def test_ratings_come_before_kinds(read_text, cells):
    text = "user,item,event,rating\na,x,view,\na,y,buy,4\n"
    assert (cells(table := read_text(text)), table.kind) == ({("a", "y"): 4}, "ratings")
    assert "unweighed" in told(table)
    assert cells(read_text(text, value="none")) == pytest.approx({("a", "x"): 0.2, ("a", "y"): 1})


def test_an_update_uses_the_models_weights(read_text, cells):
    model = lc.Popular().fit(read_text(EVENTS, event_weights={"rent": 4, "page_view": 0.5}))

    model.update({"user": ["cy", "cy"], "item": ["mug", "lamp"], "event": ["rent", "pageView"]})
    model.update({"user": ["cy"], "item": ["mug"]})

    assert [cells(model.table_)["cy", item] for item in ("mug", "lamp")] == [5, 0.5]
    assert [weight_of(kind, model.table_) for kind in ("Rent", "dislike")] == [4, -1]
    with pytest.raises(lc.TableError, match="'lend' has no weight"):
        model.update({"user": ["cy"], "item": ["mug"], "event": ["lend"]})


def test_the_command_takes_weights_and_tells_what_it_left_out(command):
    Path("log.csv").write_text("user,item,how,date\na,x,view,01/02/2024\nb,y,hate,03/04/2024\n")
    words = "recommend", "log.csv", "--model", "popular", "--event-field", "how", "--event-weight"

    outcome = command(*words, "view=2", "--event-weight", "hate=-1")

    assert "hate -1, view 2" in outcome.err
    assert "The times are left out" in outcome.err
    assert "such as view=0.2" in command(*words, "view").err


@pytest.mark.parametrize("name", ["basket", "position", "Step", "order_number", "visit number"])
def test_whole_numbers_named_like_an_order_are_times(read_text, cells, name):
    table = read_text(f"user,{name},item\n1,0,5\n1,1,6\n1,2,5\n2,0,6\n")
    assert cells(table) == {("1", "5"): 2, ("1", "6"): 1, ("2", "6"): 1}
    assert table.times.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    "text",
    [
        "user,order_id,item\na,1,x\nb,2,y\n",
        "user,order_number,item\na,A1,x\nb,A2,y\n",
        "basket,item,shop\n1,x,p\n2,y,q\n",
    ],
)
def test_an_id_is_no_order(read_text, text):
    assert ((table := read_text(text)).times, table.columns) == (None, ["x", "y"])


def test_a_date_comes_before_an_order(read_text):
    assert read_text("user,step,item,date\na,1,x,2024-01-31\n").times.tolist() == [JAN_31]


def test_lists_keep_their_order_unless_it_is_a_fixed_one(read_text):
    lines = sequences()
    lists = lines.groupby("user").item.agg(list)
    text = "".join(f"{user} {' '.join(items)}\n" for user, items in lists.items())

    for table in lc.read(lists.reset_index()), read_text(text, layout="baskets", row=1):
        np.testing.assert_array_equal(table.times, lc.read(lines).times)
    assert read_text(text, layout="baskets", row=1, time="none").times is None
    by_shelf = lists.map(lambda items: sorted(items, key=lambda item: item[::-1]))
    assert lc.read(by_shelf.reset_index()).times is None


@pytest.mark.parametrize(
    ("time", "seconds"),
    [
        *((int(JAN_31) * unit, JAN_31) for unit in (1, 10**3, 10**6, 10**9)),
        (20240131, JAN_31),
        (20240131000130, JAN_31 + 90),
        (20241399, 20241399),
        (45322.5, JAN_31 + 12 * 3600),
        (17, 17),
    ],
)
def test_numeric_times_become_seconds(time, seconds):
    assert timed([time]).times.tolist() == timed([str(time)]).times.tolist() == [seconds]


def test_a_workbooks_dates_become_seconds(tmp_path):
    dates = pd.to_datetime([JAN_31, JAN_31 + 90], unit="s")
    frame = pd.DataFrame({"user": ["a", "b"], "item": "x", "date": dates})
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    assert lc.read(tmp_path / "log.xlsx").times.tolist() == [JAN_31, JAN_31 + 90]


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize(
    "dates",
    [
        pd.to_datetime([f"2024-{day}" for day in ("1-9", "2-3", "2-11", "3-2", "4-7", "5-1")]),
        pd.date_range("2024-03-02", periods=7)[[3, 0, 5, 1, 6, 2, 4]],
        pd.date_range("2023-01-01", periods=20, freq="MS"),
    ],
    ids=["in order", "daily", "monthly"],
)
def test_order_or_spacing_shows_whether_the_day_comes_first(dates, form):
    table = timed(list(dates.strftime(form)))
    np.testing.assert_array_equal(table.times, timed(list(dates)).times)
    assert "--date-order" in changes(table.notes)[0]


def test_the_first_days_of_a_year_could_be_its_months():
    table = timed([f"01/{k:02}/2024" for k in range(1, 10)])
    assert (table.times, told(table)) == (None, {"untimed"})


def test_describe_names_a_line_dated_long_after_the_rest(command):
    dates = [*pd.date_range("2024-01-01", periods=30), pd.Timestamp("2099-01-01")]
    pd.DataFrame({"user": range(31), "item": "x", "date": dates}).to_csv("log.csv", index=False)
    page = command("describe", "log.csv").out
    assert "Times: 2024-01-01 to 2024-01-30" in page
    assert "1 line dated long after the rest: 2099-01-01 in row '30', column 'x'" in page
