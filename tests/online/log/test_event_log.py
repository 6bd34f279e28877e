import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.online.log import log_file
from lacunar.online.log.event_log import ConflictError, Event, EventLog
from lacunar.online.log.log_file import LogError
from lacunar.online.log.log_replay import LiveModel


@pytest.fixture
def log(tmp_path):
    with EventLog(tmp_path / "shop.db", "counts") as log:
        yield log


def buy(log, *ids, user="ann", item="i001"):
    return log.append([[Event(str(n), user, item, 1.0) for n in ids]])[0]


def count(model, user="ann", item="i001"):
    frame = model.table_.to_frame()
    return frame["value"][(frame["row"] == user) & (frame["column"] == item)].sum()


def test_a_retry_counts_once_and_a_conflict_undoes_only_its_own_request(log):
    a, b, c = (Event(name, "ann", "mug", 1.0, 1.7e9) for name in "abc")
    outcomes = log.append([[a, a], [b, a._replace(value=2.0)], [c, a]])

    assert (outcomes[0], outcomes[2]) == ([True, False], [True, False])
    assert isinstance(outcomes[1], ConflictError)
    assert [event for _, event in log.events()] == [a, c]


def test_no_event_counts_twice_through_refits(log, tmp_path):
    LiveModel(lc.Popular().fit(purchases()), log)
    buy(log, 1, 2)
    first = lc.fit_with_events(lc.Popular(), log.path, purchases())
    buy(log, 3)
    second = lc.fit_with_events(lc.Popular(), log.path, first)
    second.save(tmp_path / "second.lacunar")
    buy(log, 4)

    assert (count(first), count(second)) == (2, 3)
    for model in first, lc.load(tmp_path / "second.lacunar"), lc.Popular().fit(purchases()):
        assert count(LiveModel(model, log).model) == 4
        assert count(lc.fit_with_events(lc.Popular(), log.path, model)) == 4


def test_a_model_remembers_every_log_that_it_includes(log, tmp_path):
    buy(log, 1, 2)
    with EventLog(tmp_path / "other.db", "counts") as other:
        buy(other, 1)
    model = lc.fit_with_events(lc.Popular(), log.path)
    model = lc.fit_with_events(lc.Popular(), other.path, model, holds="none")

    assert count(LiveModel(model, log).model) == 3


def test_a_long_replay_equals_a_short_one(log):
    events = [Event(str(k), f"v{k % 50}", f"i{k % 37:03}", 1.0 + k % 3) for k in range(1100)]
    one_by_one = lc.ImplicitALS(n_components=4, penalty=5, confidence=1).fit(purchases())
    at_once = one_by_one.clone().fit(purchases())
    live = LiveModel(one_by_one, log)
    for part in events[:600], events[600:]:
        log.append([part])
        live.catch_up(log)

    assert LiveModel(at_once, log).position == live.position == 1100
    np.testing.assert_allclose(at_once.complete(), one_by_one.complete(), atol=1e-4)


def test_labels_that_a_reader_would_doubt_stay_as_they_are(log):
    users = ["7", "007", "NA", "7.0", "Total", "user"]
    for user in users:
        buy(log, user, user=user)

    assert lc.fit_with_events(lc.Popular(), log.path).table_.rows == users


def test_an_older_copy_of_the_log_is_noticed(tmp_path):
    with EventLog(path := tmp_path / "shop.db", "counts") as log:
        buy(log, 1)
    shutil.copy(path, tmp_path / "backup.db")
    with EventLog(path) as log:
        buy(log, 2)
    model = lc.fit_with_events(lc.Popular(), path)

    with EventLog(tmp_path / "backup.db") as restored:
        buy(restored, "another")
        with pytest.raises(LogError, match="older copy"):
            LiveModel(model, restored)


def test_ratings_and_counts_do_not_mix(log):
    with pytest.raises(lc.TableError, match="holds counts"):
        LiveModel(lc.Popular().fit(star_ratings()), log)


@pytest.mark.parametrize("kind", [None, "counts"])
def test_other_files_are_refused_and_left_as_they_are(tmp_path, kind):
    (tmp_path / "notes.db").write_text("user,item\n" * 100)
    with closing(sqlite3.connect(tmp_path / "orders.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    for name in "notes.db", "orders.db":
        before = (tmp_path / name).read_bytes()
        with pytest.raises(LogError, match="not an event log"):
            EventLog(tmp_path / name, kind)
        assert (tmp_path / name).read_bytes() == before


def test_a_newer_format_is_refused(log):
    with closing(sqlite3.connect(log.path)) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(LogError, match="Upgrade"):
        EventLog(log.path)


def test_a_log_in_format_1_opens(tmp_path):
    """Every later release must pass this, with the script as it is."""
    with closing(sqlite3.connect(path := tmp_path / "old.db")) as database:
        database.executescript((Path(__file__).parents[1] / "log_format_1.sql").read_text())
    model, rounds = lc.fit_with_events(lc.Popular(), path), lc.read_log(path, unrewarded="zero")

    expected = [["ann", "007", 4, 1_700_000_002.5], ["bob", "7", 0, 1_700_000_001.5]]
    assert model.table_.to_frame().to_numpy().tolist() == expected
    assert model.last_event_ == "0123456789abcdef/3/1700000002.5"
    assert (list(rounds.labels), rounds.rewards.tolist()) == (["a", "b"], [1, 0])
    assert rounds.contexts.tolist() == [[0.5, 1], [2, 3]]


def format_1(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript((Path(__file__).parents[1] / "log_format_1.sql").read_text())
        database.execute("PRAGMA journal_mode = WAL")
    return contents(path)


def contents(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0], set(database.iterdump())


def schema(path):
    with closing(sqlite3.connect(path)) as database:
        return set(database.execute("SELECT type, name FROM sqlite_master"))


KILLED_PART_WAY = """
import os, sqlite3, sys
from lacunar.online.log.event_log import EventLog
def connect(*arguments, real=sqlite3.connect, **options):
    database = real(*arguments, **options)
    database.set_trace_callback(lambda statement: sys.argv[2] in statement and os._exit(9))
    return database
sqlite3.connect = connect
EventLog(sys.argv[1], "ratings")
"""


@pytest.mark.parametrize("step", ["INTO occasions", "ADD kept_from", "COMMIT"])
def test_only_a_server_migrates_format_1_and_it_does_so_whole_or_not_at_all(tmp_path, step):
    before = format_1(path := tmp_path / "old.db")
    lc.fit_with_events(lc.Popular(), path)
    assert subprocess.run([sys.executable, "-c", KILLED_PART_WAY, path, step]).returncode == 9
    assert contents(path) == before

    EventLog(path, "ratings").close()
    version, lines = contents(path)
    narrowed = {line.replace(", visitor TEXT, kept_from TEXT", "") for line in lines}
    narrowed |= {line.replace(",NULL,NULL);", ");") for line in lines}
    assert (version, narrowed > before[1]) == (2, True)
    with EventLog(path) as old, EventLog(tmp_path / "new.db", "ratings") as new:
        assert (len(list(old.events())), len(list(old.rounds())), old.latest()) == (3, 2, 3)
        assert schema(old.path) == schema(new.path)


def test_syncs_reach_the_disk_on_macos(tmp_path, monkeypatch):
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda *a, **k: opened.append(connect(*a, **k)) or opened[-1]
    )
    with EventLog(tmp_path / "shop.db", "counts"):
        assert opened[0].execute("PRAGMA fullfsync").fetchone() == (1,)


def test_all_three_files_are_private_even_if_an_empty_one_was_there(tmp_path):
    (tmp_path / "shop.db").touch(0o644)
    with EventLog(tmp_path / "shop.db", "counts"):
        assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("shop.db*")] == [0o600] * 3


def test_on_windows_each_file_is_made_private_before_it_holds_an_event(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(log_file, "_SIDE_FILES_INHERIT", False)
    monkeypatch.setattr(log_file, "make_private", lambda file: made.append(file.name))
    with EventLog(tmp_path / "shop.db", "counts"):
        assert set(made) == {"shop.db", "shop.db-wal", "shop.db-shm"}
