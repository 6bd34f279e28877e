"""Events' times and kinds, carts, and stored lists under a model that uses time."""

import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from samples import orders, sequences
from serving import ok, timed_lines

import lacunar as lc
from lacunar.online.log import log_replay
from lacunar.online.log.event_log import EventLog

MARCH = 1_709_251_200.0


@pytest.fixture(scope="module")
def dated():
    return lc.Auto().fit(orders())


@pytest.fixture
def shop(dated, tmp_path):
    dated.save(tmp_path / "shop.lacunar")
    return tmp_path / "shop.lacunar"


def post(client, **fields):
    return client.post("/events", json={"user": "ann", "item": "i001"} | fields)


def logged(model):
    with EventLog(model.with_suffix(".events.db")) as log:
        return [event for _, event in log.events()]


def replayed(model):
    with EventLog(model.with_suffix(".events.db")) as log:
        return log_replay.LiveModel(lc.load(model), log).model


def assert_same(reply, expected):
    assert [line["item"] for line in reply["items"]] == [line["item"] for line in expected]
    scores = [line["score"] for line in expected]
    assert [line["score"] for line in reply["items"]] == pytest.approx(scores, abs=1e-4)


def test_every_way_into_a_history_gives_the_same_times(start, shop, command, monkeypatch):
    began = time.time()
    with start(shop, policy=None) as client:
        ok(client.post("/events", json=[{"user": "ann", "item": i} for i in ("i001", "i002")]))
        ok(post(client, item="i003", event="Cart", value=3))
        ok(post(client, item="i004", time="2024-03-01T01:00+01:00"))
        ok(post(client, item="i005", time=MARCH * 1000 + 500))
        ok(post(client, item="i005", value=0))
    models = [replayed(shop)]
    monkeypatch.setattr(log_replay, "_WORTH_A_BATCH", 0)
    models.append(replayed(shop))
    log = shop.with_suffix(".events.db")
    for source in [shop, "--events", log], [log]:
        assert command("fit", *source, "--model", "popular", "-o", "new.lacunar").status == 0
        models.append(lc.load("new.lacunar"))

    events = logged(shop)[:-1]
    assert began <= events[0].time == events[1].time < events[2].time < time.time()
    assert [event[3:] for event in events[3:]] == [(1, MARCH), (1, MARCH + 0.5)]
    assert events[2].value == 1.5
    for model in models:
        assert [line for line in timed_lines(model) if line[0] == "ann"] == [e[1:] for e in events]


def test_holds_goes_by_the_time_of_logging(start, shop):
    with start(shop, policy=None) as client:
        ok(post(client, time="2024-03-01"))
    log = shop.with_suffix(".events.db")

    assert "ann" in lc.fit_with_events(lc.Popular(), log, orders(), holds="2025-01-01").table_.rows


def test_a_retry_outlives_the_weights_but_not_another_time_or_kind(start, shop):
    sent = [{"id": "a", "event": "view"}, {"id": "b", "event": "share", "time": "2024-03-01"}]
    table = lc.read(orders())
    lc.Popular().fit(replace(table, event_weights={"share": 0.5})).save(shop)
    with start(shop, policy=None) as client:
        assert [ok(post(client, **event))["stored"] for event in sent * 2] == [1, 1, 0, 0]
    lc.Popular().fit(replace(table, event_weights={"view": 0.7})).save(shop)
    with start(shop, policy=None) as client:
        retries = [*sent, sent[1] | {"time": MARCH}, sent[1] | {"time": None}]
        assert [ok(post(client, **event))["duplicates"] for event in retries] == [1] * 4
        for change in {"time": "2024-03-02"}, {"event": "click"}, {"event": None}, {"value": 2}:
            assert [post(client, **event | change).status_code for event in sent] == [409, 409]
        assert post(client, event="share").status_code == 422
        ok(post(client, event="view"))

    assert [event.value for event in logged(shop)] == [0.2, 0.5, 0.7]


def test_the_later_rating_wins_even_if_the_table_has_no_times(start, path, monkeypatch):
    with start(path, policy=None) as client:
        ok(post(client, value=2, time="2024-03-02")), ok(post(client, value=5, time="2024-03-01"))
    log, models = path.with_suffix(".events.db"), [replayed(path)]
    monkeypatch.setattr(log_replay, "_WORTH_A_BATCH", 0)
    models += [lc.fit_with_events(lc.Popular(), log, data) for data in (None, lc.load(path))]

    for model in *models, replayed(path):
        assert model.table_.to_frame().query("row == 'ann'")["value"].tolist() == [2]


@pytest.mark.parametrize("kind", [None, "ratings"], ids=["read", "migrated"])
def test_a_format_1_event_happened_when_it_was_logged(tmp_path, kind):
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript((Path(__file__).parents[1] / "online/log_format_1.sql").read_text())
        expected = database.execute("SELECT id, user, item, value, time FROM events").fetchall()

    with EventLog(tmp_path / "old.db", kind) as log:
        assert [event for _, event in log.events()] == expected


def test_stored_lists_follow_every_event(start, shop):
    model, users = lc.load(shop), ["u001", "u002", "nobody"]
    events = [
        {"user": "u001", "item": "i050", "time": "2024-03-01"},
        {"user": "u001", "item": "i051"},
        {"user": "u002", "item": model.list_for("u002")[0]["item"], "event": "dislike"},
        {"user": "u003", "item": "brand new"},
    ]
    with start(shop, policy=None) as client:
        for event in events:
            ok(client.post("/events", json=event)), model.record(**event)
            for user in users:
                assert_same(
                    ok(client.get(f"/recommend?user={user}&n=99")), model.list_for(user, 99)
                )


def test_a_cart_keeps_its_repeats_and_is_not_stored(start, shop, dated):
    cart = ["i050", "i001", "i050"]
    body = {"user": "u001", "history": [*cart, "nothing"]}
    with start(shop, policy=None) as client:
        again = ok(client.post("/recommend", json=body | {"only_seen": True, "n": 60}))
        reasons = ok(client.post("/explain", json=body | {"item": "i050"}))
        alone = ok(client.post("/explain", json={"history": cart, "item": "i050"}))
        after = ok(client.get("/recommend?user=u001&only_seen=true"))

    assert_same(again, dated.list_for("u001", 60, history=cart, only_seen=True))
    assert_same(after, dated.list_for("u001", only_seen=True))
    scores = {line["item"]: line["score"] for line in again["items"]}
    assert reasons["score"] == pytest.approx(scores["i050"], abs=1e-4)
    assert "bought 2 times" in [reason["reason"] for reason in alone["reasons"]]
    assert (again["unknown"], logged(shop)) == (["nothing"], [])


def test_the_last_of_a_list_or_of_the_requests_leads(start, tmp_path):
    lc.NextItem().fit(sequences()).save(path := tmp_path / "visits.lacunar")
    with start(path, policy=None) as client:
        for items, following in (["i020", "i005"], "i006"), (["i020", "i005", "i020"], "i021"):
            for item in items:
                ok(post(client, user=following, item=item))
            for body in {"history": items}, {"user": following}:
                assert ok(client.post("/recommend", json=body))["items"][0]["item"] == following
