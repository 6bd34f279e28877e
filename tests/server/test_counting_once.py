"""Each acknowledged event counts once, and a server that falls behind says so."""

import os
import re
import shlex
import shutil
import signal
import sqlite3
import tempfile
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pandas as pd
import pytest
from fastapi import FastAPI
from hypothesis import settings, stateful
from hypothesis import strategies as st
from samples import purchases, star_ratings
from serving import eventually, ok, serving, timed_lines
from starlette.testclient import TestClient

import lacunar as lc
from lacunar.data.growing import add_cells
from lacunar.online.log.event_log import EventLog
from lacunar.online.log.log_file import LogError
from lacunar.server import create_app, service, state

TOKEN = "a-token-for-the-tests"
FORMAT_1 = Path(__file__).parent.parent / "online" / "log_format_1.sql"


@pytest.fixture
def served(monkeypatch):
    """Gives the histories in the model that the last server to start is answering from."""
    services, start = [], service.Service.__init__
    monkeypatch.setattr(
        service.Service, "__init__", lambda s, *a: services.append(s) or start(s, *a)
    )
    return lambda view=histories: view(services[-1].loaded.model)


@pytest.fixture
def log(shop):
    return shop.with_suffix(".events.db")


def histories(model):
    return {(user, item): value for user, item, value, *_ in model.table_.to_frame().to_numpy()}


def buy(client, name, **changes):
    return client.post("/events", json={"id": name, "user": "ann", "item": "i001"} | changes)


def health(client):
    return ok(client.get("/health"))


def logged(path):
    with EventLog(path) as log:
        return [event.id for _, event in log.events()]


def export(n_bought):
    lines = pd.DataFrame({"user": "ann", "item": ["i001"] * n_bought, "quantity": 1})
    return pd.concat([purchases(), lines]) if n_bought else purchases()


def swap(client, model, path):
    before = health(client)
    model.save(path)
    eventually(lambda: health(client) != before)
    return health(client)


def advice(message, holds):
    return shlex.split(re.search(f"`lacunar ([^`]*--holds {holds})`", message)[1])


def replace_with_another(log):
    EventLog(other := log.with_name("other.db"), "counts").close()
    other.replace(log)


@pytest.mark.parametrize(
    "harm",
    [
        lambda log: log.rename(log.with_name("moved.db")),
        Path.unlink,
        replace_with_another,
        lambda log: Path(f"{log}-wal").unlink(),
        lambda log: Path(f"{log}-shm").unlink(),
    ],
    ids=["moved", "deleted", "replaced", "wal", "shm"],
)
def test_a_log_that_leaves_its_path_takes_nothing_and_loses_nothing(start, shop, log, harm):
    with start(shop, policy=lc.Thompson(["a", "b"])) as client:
        ok(buy(client, "first")), ok(client.post("/bandit/choose", json={"id": "c"}))
        harm(log)
        state = health(client)
        replies = [
            buy(client, "second"),
            buy(client, "first"),
            client.post("/bandit/choose", json={"id": "c"}),
            client.post("/bandit/reward", json={"id": "c", "reward": 1}),
        ]
        ok(client.get("/recommend?user=ann"))

    assert (state["status"], [reply.status_code for reply in replies]) == ("degraded", [503] * 4)
    for rescued in log.parent.glob("*.rescued-*.db"):
        assert str(rescued) in state["problems"][0]
        assert rescued.stat().st_mode & 0o077 == 0
        rescued.replace(log)
    with start(shop) as client:
        assert ok(buy(client, "second"))["stored"] == 1
    assert logged(log) == ["first", "second"]


def test_no_empty_log_is_begun_beside_a_rescued_one(start, shop, log):
    with start(shop, policy=None) as client:
        ok(client.delete("/users/u001"))
        log.unlink()
        assert buy(client, "first").status_code == 503

    with pytest.raises(LogError, match="Give that copy the log's name"):
        create_app(shop)
    next(log.parent.glob("*.rescued-*.db")).rename(log)
    with start(shop, policy=None) as client:
        assert client.get("/users/u001").status_code == 404


def test_a_log_that_is_put_back_is_used_again(start, shop, log):
    with start(shop) as client:
        moved = log.rename(log.with_name("moved.db"))
        assert buy(client, "first").status_code == 503
        moved.rename(log)
        assert (ok(buy(client, "first"))["stored"], health(client)["status"]) == (1, "ok")


def test_an_older_copy_written_over_the_log_is_noticed(start, shop, log):
    with start(shop) as client:
        older = log.read_bytes()
        ok(buy(client, "first"))
        log.write_bytes(older)
        assert (health(client)["status"], buy(client, "second").status_code) == ("degraded", 503)


def test_the_one_file_is_whole_if_it_is_moved_and_the_server_killed(shop, log):
    with serving(shop, "--policy", "none") as server:
        with httpx2.Client(base_url=server.url, trust_env=False) as client:
            ok(buy(client, "first"))
        server.process.send_signal(signal.SIGKILL)

    assert logged(log.rename(log.with_name("moved.db"))) == ["first"]


def test_a_wal_file_with_no_log_is_not_thrown_away(shop, log):
    Path(f"{log}-wal").write_bytes(b"events")
    with pytest.raises(LogError, match="Put that log back"):
        create_app(shop)


def test_the_documented_way_to_start_a_new_log(start, shop, log, command, served):
    for name in "first", "second":
        with start(shop) as client:
            ok(buy(client, name))
        assert command("fit", shop, "--events", log, "-o", shop).status == 0
        log.rename(f"{name}.db")
    with start(shop):
        assert served()["ann", "i001"] == 2


@pytest.mark.parametrize(("holds", "n_exported"), [("all", 1), ("none", 0)])
def test_a_fresh_export_is_not_swapped_in_until_it_is_known_what_it_holds(
    start, shop, command, served, holds, n_exported
):
    with start(shop) as client:
        ok(buy(client, "first"))
        state = swap(client, lc.Popular().fit(export(n_exported)[1:]), shop)
        assert (state["status"], state["model"]) == ("degraded", "implicit-als")
        assert served()["ann", "i001"] == 1

        assert command(*advice(state["problems"][0], holds)).status == 0
        ok(buy(client, "second"))
        eventually(lambda: health(client)["status"] == "ok")
        assert (health(client)["model"], served()["ann", "i001"]) == ("popular", 2)


def test_a_fresh_export_is_refused_at_a_restart_and_the_same_data_is_not(
    start, shop, command, served
):
    with start(shop) as client:
        ok(buy(client, "first"))
    lc.Popular().fit(purchases()).save(shop)
    with start(shop):
        assert served()["ann", "i001"] == 1
    lc.Popular().fit(export(1)).save(shop)
    with pytest.raises(lc.TableError) as refusal:
        create_app(shop)

    assert command(*advice(str(refusal.value), "all")).status == 0
    with start(shop):
        assert served()["ann", "i001"] == 1


def test_fit_asks_what_an_export_holds(start, shop, log, command):
    with start(shop) as client:
        ok(buy(client, "first"))
        export(1).to_csv("orders.csv", index=False)
        moment = datetime.now(UTC).isoformat()
        ok(buy(client, "second"))
    fit = "fit", "orders.csv", "--events", log, "--model", "popular", "-o", "new.lacunar"

    assert "--holds all" in command(*fit).err
    assert "takes none, all" in command(*fit, "--holds", "some").err
    for holds, total in ("all", 1), (moment, 2), ("none", 3):
        assert command(*fit, "--holds", holds).status == 0
        assert histories(lc.load("new.lacunar"))["ann", "i001"] == total


def test_new_ratings_are_taken_unless_the_log_would_undo_one(start, path, served):
    def fitted(rating):
        line = pd.DataFrame({"user": ["ann"], "item": "i001", "rating": rating})
        return lc.Popular().fit(pd.concat([star_ratings(), line]))

    with start(path, policy=None) as client:
        ok(buy(client, "first", value=2))
        assert swap(client, fitted(2), path)["status"] == "ok"
        assert swap(client, fitted(5), path)["status"] == "degraded"


def test_a_format_1_log_goes_by_the_age_of_the_model(start, shop, log, served):
    with closing(sqlite3.connect(log)) as database:
        database.executescript(
            FORMAT_1.read_text()
            + "UPDATE about SET kind = 'counts'; UPDATE events SET item = 'i001'"
        )
    lc.Popular().fit(export(9)).save(shop)
    with pytest.raises(lc.TableError, match="--holds"):
        create_app(shop)
    os.utime(shop, (1.6e9, 1.6e9))
    with start(shop):
        assert served()["ann", "i001"] == 18


def test_a_return_then_a_purchase_leaves_nothing_also_after_a_long_replay(start, shop, served):
    with start(shop) as client:
        ok(buy(client, "return", value=-1)), ok(buy(client, "purchase", value=1))
        ok(client.post("/events", json=[{"user": k, "item": "i002"} for k in range(1000)]))
        live = served()
    with start(shop):
        assert served() == live
    assert ("ann", "i001") not in live


def test_two_servers_on_one_log_follow_it(start, shop):
    with start(shop) as one, start(shop) as other:
        ok(other.get("/recommend?user=ann")), ok(buy(one, "first"))
        expected = ok(one.get("/recommend?user=ann"))
        eventually(lambda: ok(other.get("/recommend?user=ann")) == expected, 5)
        ok(buy(other, "second"))

        assert health(one)["events"] == 2
        assert ok(buy(one, "second"))["duplicates"] == 1


def test_a_failed_catch_up_shows_and_is_mended_with_no_event_twice(start, shop, served):
    def failing(*arguments):
        add_cells(*arguments)
        raise MemoryError("no room")

    with start(shop) as client:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("lacunar.estimator.recommender.add_cells", failing)
            ok(buy(client, "first"))
            eventually(lambda: len(health(client)["problems"]) == 2)
        shop.touch()
        eventually(lambda: health(client)["status"] == "ok")
        assert served()["ann", "i001"] == 1


@pytest.mark.parametrize("how", ["mounted", "mounted with no lasting loop", "root_path"])
def test_under_a_prefix_it_swaps_and_only_the_page_is_open(shop, how):
    app, root_path = create_app(shop, token=TOKEN), "/shop" * (how == "root_path")
    if not root_path:
        (outer := FastAPI()).mount("/shop", app)
        app = outer
    with ExitStack() as stack:
        client = TestClient(app, "http://localhost/shop", root_path=root_path)
        if how == "mounted":
            stack.enter_context(client)
        routes = "/", "/page.js", "/health", "/recommend?user=1", "/openapi.json"
        assert [client.get(route).status_code for route in routes] == [200, 200, 401, 401, 401]
        client.headers["authorization"] = f"Bearer {TOKEN}"
        assert swap(client, lc.Popular().fit(purchases()), shop)["model"] == "popular"
        ok(buy(client, "first")), ok(client.get("/recommend?user=ann"))


def test_a_title_is_logged_as_its_item_and_its_retry_outlives_the_title(start, path, films):
    with start(path, policy=None) as client:
        ok(buy(client, "first", item="amélie"))
        assert health(client)["items"] == films.table_.shape[1]
        assert ok(buy(client, "first", item="i001"))["duplicates"] == 1
    with start(path, policy=None, titles={"i002": "Amélie", "i003": "Amélie"}) as client:
        assert ok(buy(client, "first", item="amélie"))["duplicates"] == 1
        ambiguous = buy(client, "second", item="amélie")

    assert (ambiguous.status_code, "i003" in ambiguous.text) == (422, True)
    with EventLog(path.with_suffix(".events.db")) as log:
        assert [event.item for _, event in log.events()] == ["i001"]


def test_a_format_1_log_with_titles_replays(start, path, films, served, caplog):
    with closing(sqlite3.connect(log := path.with_suffix(".events.db"))) as database:
        database.executescript(
            FORMAT_1.read_text() + "UPDATE events SET item = iif(user = 'ann', 'Up', 'Heat')"
        )
    lc.load(path).set_titles({"i001": "Up", "i002": "Heat", "i003": "Heat"}).save(path)
    expected = histories(films) | {("ann", "i001"): 4}
    with start(path, policy=None) as client:
        assert ok(buy(client, "e3", item="Up", value=4))["duplicates"] == 1
        assert served() == expected

    assert "Skipped 1 logged event" in caplog.text
    assert histories(lc.fit_with_events(lc.Popular(), log, lc.load(path))) == expected


def test_a_refused_list_is_worked_out_once(client, monkeypatch):
    def refusing(*_, **__):
        calls.append(1)
        raise lc.ParameterError("Not today.")

    calls = []
    monkeypatch.setattr(state.LoadedModel, "stored_list", refusing)

    assert (client.get("/recommend?user=1").status_code, len(calls)) == (422, 1)
    assert ok(client.get("/openapi.json"))["paths"]["/recommend"]["get"]["parameters"]


def reference(lines, kind):
    totals = {}
    for user, item, value, _ in sorted(lines, key=lambda line: line[3]):
        totals[user, item] = value + (totals.get((user, item), 0) if kind == "counts" else 0)
    return {pair: total for pair, total in totals.items() if total > 0}


@pytest.mark.parametrize("start_of_table", [1.6e9, 4e9, 0], ids=["past", "future", "order"])
@pytest.mark.parametrize("kind", ["counts", "ratings"])
def test_any_sequence_of_steps_gives_the_histories_of_the_reference(
    start, served, tmp_path, kind, start_of_table
):
    values = st.sampled_from([-2, -1, 1, 2] if kind == "counts" else [1, 3, 5])
    times = st.sampled_from([None, None, start_of_table - 5, start_of_table + 1, 1.7e9])
    users, items = st.sampled_from(["ann", "new"]), st.sampled_from(["a", "Mug", "z"])
    lines = st.tuples(users, items, values, times)

    class Shop(stateful.RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.path = Path(tempfile.mkdtemp(dir=tmp_path)) / "shop.lacunar"
            self.log, self.sent, self.running = self.path.with_suffix(".events.db"), [], ExitStack()
            first = [("ann", "a", 1), ("bob", "b", 5), ("bob", "a", 3), ("cy", "c", 2)]
            self.n_posted, self.stale = 0, []
            self.lines = [(*line, start_of_table + 3.0 - k) for k, line in enumerate(first)]
            self.exported().save(self.path)
            self.restart()

        def exported(self):
            frame = pd.DataFrame(self.stale + self.lines, columns=["user", "item", "value", "time"])
            return lc.Popular().fit(lc.read(frame, kind=kind)).set_titles({"b": "Mug"})

        def refitted(self, model, **options):
            return lc.fit_with_events(lc.Popular(), self.log, model, **options)

        @stateful.rule(batch=st.lists(lines, min_size=1, max_size=3))
        def post(self, batch):
            body = [
                {
                    "id": self.n_posted + k,
                    "user": user,
                    "item": item,
                    "value": value,
                    "time": when,
                }
                for k, (user, item, value, when) in enumerate(batch)
            ]
            assert ok(self.client.post("/events", json=body))["stored"] == len(body)
            with EventLog(self.log) as log:
                stamps = [event.time for _, event in log.events()][-len(batch) :]
            before, baskets = reference(self.lines, kind), {}
            known = [line for line in self.lines if line[:2] in before]
            for (user, item, value, when), stamp in zip(batch, stamps, strict=True):
                if when is None:
                    assert baskets.setdefault(user, stamp) == stamp
                    assert all(stamp > line[3] for line in known if line[0] == user)
                assert when in (None, stamp)
                self.lines.append((user, item.replace("Mug", "b"), value, stamp))
            self.sent.append(body)
            self.n_posted += len(body)

        @stateful.rule(user=users)
        def delete(self, user):
            ok(self.client.delete(f"/users/{user}"))
            self.stale += [line for line in self.lines if line[0] == user]  # Exports keep them.
            self.lines = [line for line in self.lines if line[0] != user]

        @stateful.precondition(lambda self: self.sent)
        @stateful.rule(number=st.integers(0, 9))
        def retry(self, number):
            body = self.sent[number % len(self.sent)]
            assert ok(self.client.post("/events", json=body))["stored"] == 0

        @stateful.rule()
        def restart(self):
            self.running.close()
            self.client = self.running.enter_context(start(self.path, policy=None))

        @stateful.rule(meanwhile=st.lists(lines, max_size=2), deleted=st.none() | users)
        def refit_and_swap(self, meanwhile, deleted):
            model = self.refitted(lc.load(self.path))
            if deleted:
                self.delete(deleted)
            if meanwhile:
                self.post(meanwhile)
            assert swap(self.client, model, self.path)["status"] == "ok"

        @stateful.rule()
        def swap_in_an_export(self):
            if swap(self.client, model := self.exported(), self.path)["status"] != "ok":
                self.histories_are_right()
                assert (
                    swap(self.client, self.refitted(model, holds="all"), self.path)["status"]
                    == "ok"
                )

        @stateful.rule()
        def start_a_new_log(self):
            self.running.close()
            self.refitted(lc.load(self.path)).save(self.path)
            self.log.unlink(), self.sent.clear(), self.stale.clear(), self.restart()

        @stateful.invariant()
        def histories_are_right(self):
            totals = reference(self.lines, kind)
            assert served() == totals
            # An export that agrees with the log is replayed onto, which repeats a rating's line.
            gathered = set if kind == "ratings" else sorted
            kept = [line for line in self.lines if line[:2] in totals]
            assert gathered(served(timed_lines)) == gathered(kept)

        def teardown(self):
            self.running.close()
            shutil.rmtree(self.path.parent)

    quick = settings(
        max_examples=60 if os.getenv("LACUNAR_THOROUGH") else 4, stateful_step_count=15
    )
    stateful.run_state_machine_as_test(Shop, settings=quick)
