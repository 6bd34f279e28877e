"""A deleted user leaves the answers, the bytes of the log, and every later model file."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from samples import purchases
from serving import files_that_hold, ok

import lacunar as lc
from lacunar.online.log import log_file
from lacunar.online.log.event_log import Event, EventLog
from lacunar.online.log.forgetting import forget_in_log
from lacunar.online.log.log_file import LogError, LogFile

GONE = "gone/é@example.com"


def export():
    frame = purchases()
    return frame.assign(user=frame["user"].replace("u001", GONE))


@pytest.fixture
def shop(tmp_path):
    model = lc.ImplicitALS(n_components=4, penalty=5, confidence=1).fit(export())
    model.set_titles({"i001": "Mug"}).save(tmp_path / "shop.lacunar")
    return tmp_path / "shop.lacunar"


@pytest.fixture
def log(shop):
    return shop.with_suffix(".events.db")


def buy(client, name, user=GONE, item="Mug"):
    return ok(client.post("/events", json={"id": f"{user}/{name}", "user": user, "item": item}))


def bought(client, user=GONE):
    reply = client.get(f"/users/{user}")
    lines = [] if reply.status_code == 404 else ok(reply)["history"]
    return {line["item"]: line["value"] for line in lines}


def test_no_byte_is_left_in_a_busy_log_while_the_server_runs(start, shop, log, tmp_path):
    with start(shop, policy=lc.Thompson(["a", "b"]), access_log=tmp_path / "access.log") as client:
        for number in range(12):  # Enough for pages to split, with the user's rows among others'.
            users = [GONE, *(f"go{k}ne-{'x' * 40}" for k in range(40))]
            lines = [{"id": f"{user}/{number}", "user": user, "item": "Mug"} for user in users]
            ok(client.post("/events", json=lines))
        for role in "context", "visitor":
            for user in GONE, "stays":
                ok(client.post("/bandit/choose", json={"id": f"{user}/{role}", role: user}))
                ok(client.post("/bandit/reward", json={"id": f"{user}/{role}", "reward": 1}))
        with closing(sqlite3.connect(log)) as database:  # As an SQLite that zeroes nothing does.
            database.executescript(
                "PRAGMA secure_delete = OFF; CREATE TABLE x AS SELECT * FROM events; DROP TABLE x"
            )
            with closing(sqlite3.connect(log.with_suffix(".rescued-1.db"))) as copy:
                database.backup(copy)
        assert len(files_that_hold("@example.com", tmp_path)) >= 3

        receipt = ok(client.delete(f"/users/{GONE}"))
        assert receipt == {"known": True, "events": 12, "choices": 2}
        assert files_that_hold("@example.com", tmp_path) == [shop.name]
        assert ok(client.get(f"/recommend?user={GONE}"))["items"][0]["source"] == "fallback"
        assert GONE not in ok(client.get("/users?n=1000"))["users"]
        assert bought(client, users[1]) == {"i001": 12}
        assert ok(client.get("/health"))["status"] == "ok"
        assert ok(client.delete(f"/users/{GONE}")) == {"known": False, "events": 0, "choices": 0}
    assert len(lc.read_log(log)) == 2


@pytest.mark.parametrize("source", ["model", "export", "log"])
def test_no_later_fit_holds_the_user(start, shop, log, command, tmp_path, source):
    with start(shop, policy=None) as client:
        buy(client, 1, "stays"), buy(client, 2)
        before = lc.fit_with_events(lc.Popular(), log, lc.load(shop))  # It marks an erased event.
        ok(client.delete(f"/users/{GONE}"))
    before.save(shop)
    export().to_csv("orders.csv", index=False)
    data = {"model": [shop, "--events"], "export": ["orders.csv", "--events"], "log": []}[source]

    with start(shop, policy=None) as client:
        assert bought(client) == {}
    assert command("fit", *data, log, "--model", "popular", "-o", shop).status == 0
    assert files_that_hold("@example.com", tmp_path) == ["orders.csv"]
    with start(shop, policy=None) as client:
        assert (bought(client), bought(client, "stays")) == ({}, {"i001": 1})


def test_a_new_event_starts_a_new_history_and_a_late_retry_does_not(start, shop, log):
    with start(shop, policy=None) as client:
        buy(client, "old"), ok(client.delete(f"/users/{GONE}"))
        assert (buy(client, "old")["stored"], bought(client)) == (0, {})
        buy(client, "new", item="i002")
        assert bought(client) == {"i002": 1}
    later = pd.concat([export(), pd.DataFrame({"user": [GONE], "item": "i002", "quantity": 1})])
    for data, holds in (None, None), (lc.load(shop), None), (later, "all"):
        if data is not None:
            lc.fit_with_events(lc.Popular(), log, data, holds=holds).save(shop)
        with start(shop, policy=None) as client:
            assert bought(client) == {"i002": 1}


def test_the_default_bandit_meets_a_stranger(start, shop):
    def choose(client):
        return client.post("/bandit/choose", json={"context": GONE, "allow": ["i002"]}).status_code

    with start(shop) as client:
        assert (choose(client), choose(client)) == (200, 422)
        ok(client.delete(f"/users/{GONE}"))
        assert (choose(client), choose(client)) == (200, 422)


def test_forgetting_in_the_file_reaches_a_server_and_keeps_its_model_usable(start, shop, log):
    with start(shop, policy=None) as client:
        buy(client, 1), buy(client, 2, "stays")
        model = lc.load(shop)
        assert forget_in_log(log, f" {GONE} ", model) == (1, 0)
        assert bought(client) == {}
    model.forget(GONE).save(shop)
    with start(shop, policy=None) as client:
        assert (bought(client), bought(client, "stays")) == ({}, {"i001": 1})


def test_a_format_1_log_forgets(tmp_path):
    with closing(sqlite3.connect(log := tmp_path / "old.db")) as database:
        script = (Path(__file__).parents[1] / "online" / "log_format_1.sql").read_text()
        database.executescript(script.replace("'ann'", f"'{GONE}'"))

    assert forget_in_log(log, [GONE]) == (2, 0)
    assert files_that_hold("@example.com", tmp_path) == []
    assert lc.fit_with_events(lc.Popular(), log).table_.rows == ["bob"]


def test_a_deletion_that_a_reader_holds_up_fails_and_the_next_finishes_it(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "_BUSY_TIMEOUT_MS", 20)
    with EventLog(tmp_path / "log.db", "counts") as log, LogFile(log.path) as reader:
        log.append([[Event("1", GONE, "a", 1.0)]])
        with reader.snapshot():
            reader.latest()
            with pytest.raises(LogError, match="keeps reading"):
                log.forget([GONE])
        assert files_that_hold("@example.com", tmp_path)
        log.forget(["someone else"])
        assert files_that_hold("@example.com", tmp_path) == []


def test_a_copy_of_the_log_from_before_a_deletion_is_noticed(start, shop, log):
    with start(shop, policy=None) as client:
        buy(client, 1, "stays")
    older = shutil.copy(log, log.with_name("older.db"))
    forget_in_log(log, GONE)
    lc.fit_with_events(lc.Popular(), log, lc.load(shop)).save(shop)

    with pytest.raises(LogError, match="older copy"):
        lc.fit_with_events(lc.Popular(), older, lc.load(shop))


def test_the_last_user_of_the_file_stays(start, shop):
    lc.Popular().fit(export().query("user in ['u002', 'u003']")).save(shop)
    with start(shop, policy=None) as client:
        buy(client, 1, item="i001")
        statuses = [client.delete(f"/users/{user}").status_code for user in ("u002", "u003", GONE)]

    assert statuses == [200, 422, 200]
