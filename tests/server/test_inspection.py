"""Looking up users and items, and reading the model's figures."""

import pytest
from samples import orders

import lacunar as lc
from lacunar.server.search import TitleSearch

DAY, START = 86_400, 1_700_000_000

TITLES = {
    "1": "Wall Street (1987)",
    "2": "Schindler's List (1993)",
    "3": "Ocean's Eleven (2001)",
    "4": "Spider-Man (2002)",
    "5": "WALL·E (2008)",
    "85123A": "WHITE HANGING HEART T-LIGHT HOLDER",
    "7": "Star Wars",
    "8": "Fast & Furious",
    "9": "Die Straße",
    "10": "C++ (a+)+$",
    "11": "千と千尋の神隠し",
    "12": "Room 3",
}


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("schindler\u2019s list", "2"),
        ("schindlers", "2"),
        ("oceans eleven", "3"),
        ("eleven ocean", "3"),
        ("spiderman", "4"),
        ("spider man", "4"),
        ("wall-e", "5"),
        ("walle", "5"),
        ("85123a", "85123A"),
        ("85123", "85123A"),
        ("tlight", "85123A"),
        ("starwars", "7"),
        ("fast and furious", "8"),
        ("STRASSE", "9"),
        ("c++", "10"),
        ("(a+)+$", "10"),
        ("神隠し", "11"),
        ("3", "3"),
        ("???", None),
        ("\\", None),
    ],
)
def test_search_finds_a_title_as_people_type_it(query, first):
    lines = {"user": ["a"] * len(TITLES) + ["b"], "item": [*TITLES, "1"]}
    model = lc.Popular().fit(lines).set_titles(TITLES)

    found = TitleSearch(model.table_, model.popularity_).find(query)

    assert [model.table_.columns[k] for k in found[:1]] == [first] * bool(first)


@pytest.mark.parametrize(("route", "field"), [("/items?q=film&", "items"), ("/users?", "users")])
def test_pages_join_up_to_the_whole(client, route, field):
    whole = client.get(f"{route}n=1000").json()
    pages = [client.get(f"{route}n=7&offset={k}").json() for k in range(0, whole["total"] + 7, 7)]

    assert len(whole[field]) == whole["total"] > 14
    assert [entry for page in pages for entry in page[field]] == whole[field]


def test_a_history_has_times_and_kinds_and_follows_events(start, tmp_path):
    lines = {
        "user": ["eu/ann ?#", "eu/ann ?#", "eu/ann ?#", "bob"],
        "item": ["tea", "tea", "jam", "oil"],
        "event": ["view", "purchase", "cart", "purchase"],
        "time": [START + k * DAY for k in (0, 2, 1, 3)],
    }
    lc.Popular().fit(lc.read(lines)).save(path := tmp_path / "shop.lacunar")
    posted = {"user": "eu/ann ?#", "item": "oil", "event": "cart", "value": 2}
    with start(path, policy=None) as client:
        client.post("/events", json=posted | {"time": START + 5 * DAY})
        replies = [client.get(f"/users/eu{s}ann%20%3F%23").json() for s in ("/", "%2F")]
        second = client.get("/users/eu/ann%20%3F%23?n=1&offset=1").json()
        unknown = client.get("/users/eu")

    assert replies[0] == replies[1]
    assert [list(line.values()) for line in replies[0]["history"]] == [
        ["oil", 1, START + 5 * DAY, "cart", ["purchase"]],
        ["tea", 1, START + 2 * DAY, None, ["purchase"]],
        ["jam", 0.5, START + DAY, None, ["cart"]],
        ["tea", 0.2, START, None, ["view"]],
    ]
    assert second == replies[0] | {"history": replies[0]["history"][1:2], "total": 4, "items": 3}
    assert (unknown.status_code, unknown.json()["error"]) == (404, "The model has no user 'eu'.")


def test_a_history_with_no_times_has_the_highest_ratings_first(client, films):
    history = client.get("/users/u001?n=1000").json()["history"]

    own = films.table_.cells.take(films.table_.rows.find(["u001"]))
    assert [line["value"] for line in history] == sorted(own.values, reverse=True)
    assert {line["time"] for line in history} == {None}


def test_a_history_with_values_keeps_its_order(start, tmp_path):
    (model := lc.NextItem().fit(orders())).save(path := tmp_path / "shop.lacunar")
    with start(path, policy=None) as client:

        def asked(*items):
            history = [{"item": item, "value": 1} for item in items]
            return client.post("/recommend", json={"history": history})

        for items in ["i010", "i051"], ["i051", "i010"]:
            assert asked("none", *items).json()["items"] == model.list_for(history=items)
        assert asked("i010", "i051").json() != asked("i051", "i010").json()
        assert "each item once" in asked("i010", "i010").json()["error"]


def test_a_mix_reports_its_backtest(start, tmp_path):
    (model := lc.TimeMix().fit(orders())).save(path := tmp_path / "shop.lacunar")
    with start(path, policy=None) as client:
        reply = client.get("/model").json()

    assert [tuple(line.values())[:3] for line in reply["leaderboard"]] == model.backtest_.figures()
    assert reply["backtest"]["users"] == model.backtest_.n_users


def test_another_model_has_only_its_summary(client, films):
    reply = client.get("/model").json()

    assert (reply["summary"], reply["leaderboard"], reply["backtest"]) == (
        films.summary(),
        [],
        None,
    )
