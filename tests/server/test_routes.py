import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from samples import star_ratings
from serving import eventually, ok

import lacunar as lc
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import Event, EventLog
from lacunar.server import list_cache
from lacunar.server.loaded_model import LoadedModel

HISTORY = {"i005": 5, "i006": 1}


def listed(client, user):
    return [(e["item"], e["score"]) for e in ok(client.get(f"/recommend?user={user}"))["items"]]


def test_answers_as_the_model_does(client, films):
    options = {"allow": ["i001", "i002", "i005", "i009"], "deny": ["i009"], "keep_seen": True}
    by_get = ok(client.get("/recommend", params={"user": "u001", **options}))
    by_post = ok(client.post("/recommend", json={"user": "u001", **options}))
    pairs = [{"user": "u001", "item": "i002"}, {"user": "stranger", "item": "Amélie"}]

    assert ok(client.get("/recommend?user=u001&n=3"))["items"] == films.list_for("u001", 3)
    assert by_get == by_post == {"items": films.list_for("u001", **options), "unknown": []}
    assert ok(client.post("/predict", json={"pairs": pairs}))["predictions"] == [
        ok(client.get("/predict", params=pairs[0])),
        {"prediction": films.predict("stranger", "i001")[0], "known": False},
    ]
    similar = pd.DataFrame(ok(client.get("/similar?item=i004"))["items"])
    assert similar["item"].tolist() == films.similar("i004")["item"].tolist()
    assert ok(client.get("/recommend?user=stranger"))["items"][0]["source"] == "fallback"


def test_a_history_is_served_and_explained_and_its_unknown_items_reported(client, films):
    reply = ok(client.post("/recommend", json={"history": {**HISTORY, "nothing": 3}}))
    best = reply["items"][0]
    why = ok(client.post("/explain", json={"history": HISTORY, "item": best["item"]}))

    assert reply == {"items": films.list_for(history=HISTORY), "unknown": ["nothing"]}
    assert sum(r["contribution"] for r in why["reasons"]) == pytest.approx(best["score"])
    assert set(HISTORY) <= {reason["reason"] for reason in why["reasons"]}
    assert ok(client.post("/recommend", json={"user": 1, "allow": ["nothing"]}))["items"] == []


@pytest.mark.parametrize(
    ("query", "items"),
    [
        ("AMELIE", ["i001"]),
        ("37 film", ["i037"]),
        ("i002", ["i002"]),
        ("%", []),
        ("(200", ["i001"]),
    ],
)
def test_search(client, query, items):
    assert [e["item"] for e in ok(client.get("/items", params={"q": query}))["items"]] == items


@pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")
@pytest.mark.parametrize("cls", registered(Recommender).values())
def test_an_event_changes_the_next_list_and_survives_a_restart(cls, start, tmp_path):
    table = lc.read(star_ratings(30, 15), kind=cls.kinds[-1])
    cls().fit(table).save(path := tmp_path / "model.lacunar")
    with start(path, policy=None) as client:
        best = listed(client, "u001")[0][0]
        ok(client.post("/events", json={"user": "u001", "item": best, "value": 5}))
        ok(client.post("/events", json=[{"user": 7, "item": item} for item in (best, "new")]))
        after = listed(client, "u001"), listed(client, 7)
        ok(client.get("/similar?item=new")), ok(client.get("/explain?user=7&item=new"))

    assert best not in dict(after[0] + after[1])
    with start(path, policy=None) as client:
        for user, before in zip(["u001", 7], after, strict=True):
            assert dict(listed(client, user)) == pytest.approx(dict(before), abs=1e-5)


@pytest.mark.filterwarnings("ignore::lacunar.runtime.errors.LacunarWarning")
@pytest.mark.parametrize("cls", registered(Recommender).values())
def test_a_stored_list_is_never_stale(cls, tmp_path):
    frame, random = star_ratings(12, 15, density=0.5), np.random.default_rng(0)
    model = cls().fit(lc.read(frame, kind=cls.kinds[-1]))
    with EventLog(tmp_path / "log.db", model.table_.kind) as log:
        loaded = LoadedModel(model, log)
        for number in range(12):
            user, item = f"u{random.integers(14):03}", f"i{random.integers(9, 17):03}"
            log.append([[Event(str(number), user, item, 5.0 + (number == 8))]])
            loaded.catch_up(log)
            for user in (f"u{k:03}" for k in range(0, 14, 2)):
                stored, fresh = (
                    json.loads(loaded.stored_list(user, 10))["items"],
                    model.list_for(user),
                )
                for field in {"score", "prediction"} & fresh[0].keys() if fresh else ():
                    assert [e[field] for e in stored] == pytest.approx(
                        [e[field] for e in fresh], abs=1e-4
                    )


def test_stored_lists_stay_within_their_memory(films, monkeypatch):
    monkeypatch.setattr(list_cache, "MOST_BYTES", 10_000)
    ready = list_cache.ListCache(films)
    replies = [ready.get(user, 10) for user in films.table_.rows]

    assert ready.get("u079", 10) is replies[-1]
    assert ready.get("u000", 10) is not replies[0]
    assert len(json.loads(ready.get("u079", 3))["items"]) == 3


def test_a_retry_counts_once_and_a_reused_id_is_refused(start, shop):
    event = {"id": "order-1", "user": "ann", "item": "i001", "value": 2}
    with start(shop) as client:
        assert ok(client.post("/events", json=event))["stored"] == 1
        once = listed(client, "ann")
        assert ok(client.post("/events", json=[event, event]))["duplicates"] == 2
        batch = [event | {"id": "order-2"}, event | {"value": 3}]
        assert client.post("/events", json=batch).status_code == 409

        assert listed(client, "ann") == once
        assert ok(client.get("/health"))["events"] == 1


def test_a_refit_is_swapped_in_and_counts_no_event_twice(start, shop, command):
    def buy(client):
        ok(client.post("/events", json={"user": "ann", "item": "i001"}))

    log = shop.with_suffix(".events.db")
    with start(shop) as client:
        buy(client), buy(client)
        assert command("fit", shop, "--events", log, "-o", "next.lacunar").status == 0
        buy(client)
        before, expected = ok(client.get("/health"))["loaded_at"], lc.load("next.lacunar")
        expected.save(shop)
        eventually(lambda: ok(client.get("/health"))["loaded_at"] > before)

        assert ok(client.get("/recommend?user=ann"))["items"] == (
            expected.record("ann", "i001").list_for("ann")
        )
    assert expected.table_.to_frame().query("row == 'ann'")["value"].tolist() == [3]


def test_an_unusable_model_file_leaves_the_old_model_serving(client, path, films, shop):
    before = listed(client, "u001")
    for content, reason in (
        (path.read_bytes()[:900], "damaged|not a"),
        (shop.read_bytes(), "counts"),
    ):
        path.write_bytes(content)
        eventually(lambda r=reason: re.search(r, str(ok(client.get("/health"))["problems"])))
        assert listed(client, "u001") == before
    films.save(path)
    eventually(lambda: ok(client.get("/health"))["status"] == "ok")


def test_an_event_that_cannot_be_written_is_not_acknowledged_or_applied(client, path):
    event, before = {"id": 1, "user": "u001", "item": "new"}, listed(client, "u001")
    with closing(sqlite3.connect(path.with_suffix(".events.db"))) as database:
        database.execute(
            "CREATE TRIGGER full BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'disk full'); END"
        )
        assert client.post("/events", json=event).status_code == 503
        assert ok(client.get("/health"))["status"] == "degraded"
        assert listed(client, "u001") == before
        database.execute("DROP TRIGGER full")

    assert ok(client.post("/events", json=event))["stored"] == 1
    assert ok(client.get("/health"))["status"] == "ok"


def play(client, n_rounds, context=None):
    arms = []
    for number in range(n_rounds):
        choice = ok(client.post("/bandit/choose", json={"context": context}))
        reward = int(number % 4 < (3 if choice["arm"] == "b" else 1))
        ok(client.post("/bandit/reward", json={"id": choice["id"], "reward": reward}))
        arms.append(choice["arm"])
    return arms


@pytest.mark.parametrize("cls", [lc.Thompson, lc.Exp3, lc.LinThompson])
def test_a_restart_leaves_the_bandit_exactly_where_it_was(start, path, cls, tmp_path):
    def session(log, n_rounds):
        with start(path, policy=cls(["a", "b"]), log=tmp_path / log) as client:
            return play(client, n_rounds, [0.5, 1])

    unbroken = session("one.db", 60)

    assert session("two.db", 20) + session("two.db", 40) == unbroken
    assert unbroken.count("b") > 35
    assert len(lc.read_log(tmp_path / "two.db").contexts[0]) == 2


def test_choices_and_rewards_count_once(start, path):
    with start(path, policy=(policy := lc.Thompson(["a", "b"]))) as client:
        retries = [ok(client.post("/bandit/choose", json={"id": "c"})) for _ in range(8)]
        statuses = [
            client.post(f"/bandit/{route}", json=body).status_code
            for route, body in [
                ("reward", {"id": "c", "reward": 4}),
                ("reward", [{"id": "c", "reward": 0}, {"id": "never", "reward": 1}]),
                ("reward", {"id": "c", "reward": 1}),
                ("reward", {"id": "c", "reward": 1}),
                ("reward", {"id": "c", "reward": 0}),
                ("choose", {"id": "c", "context": "someone else"}),
            ]
        ]

    assert retries == [retries[0] | {"probability": pytest.approx(0.5)}] * 8
    assert statuses == [422, 404, 200, 200, 409, 409]
    assert (policy.n_choices_, policy.n_rewards_) == (1, 1)


def test_the_default_bandit_remembers_visitors_over_a_restart(start, path, films):
    local, shown = lc.CollaborativeBandit(films), []
    for _ in range(2):
        with start(path) as client:
            for rating in 5, 1, 4:
                choice, expected = (
                    ok(client.post("/bandit/choose", json={"context": "v"})),
                    local.choose("v"),
                )
                ok(client.post("/bandit/reward", json={"id": choice["id"], "reward": rating}))
                local.update(expected, rating)
                shown.append(choice["arm"])
                assert (choice["arm"], choice["probability"]) == (
                    expected.arm,
                    expected.probability,
                )

    assert len(set(shown)) == 6


def test_the_log_is_read_by_the_commands(start, path, command):
    log = path.with_suffix(".events.db")
    with start(path, policy=lc.EpsilonGreedy(["a", "b"], epsilon=0.8)) as client:
        play(client, 120)
        events = star_ratings(8, 6).rename(columns={"rating": "value"}).to_dict("records")
        ok(client.post("/events", json=events))
    estimates = command("bandit", "evaluate", log).frame.query("estimator == 'snips'")
    star_ratings(seed=1).to_csv("ratings.csv", index=False)

    assert estimates.set_index("policy")["estimate"].idxmax() == "always b"
    assert command("fit", log, "--model", "popular", "-o", "alone.lacunar").status == 0
    assert lc.load("alone.lacunar").table_.n_cells == len(events)
    options = "--holds", "none", "--model", "popular", "-o", "both.lacunar"
    run = command("fit", "ratings.csv", "--events", log, *options)
    assert f"Took {len(events)} events" in run.err
    with EventLog(log) as opened:
        assert opened.mark_in(lc.load("both.lacunar").last_event_).event == len(events)
    assert "overwrite" in command("fit", "ratings.csv", "--events", log, "-o", log).err
