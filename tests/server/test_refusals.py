"""What the server must not do. Every request here stays within the process."""

import json
import socket
import stat

import pytest
from starlette.testclient import TestClient

import lacunar as lc
from lacunar.online.log.event_log import EventLog
from lacunar.server import create_app

JSON = {"content-type": "application/json"}
TOKEN = "a-token-for-the-tests"
INSPECTION = "/users", "/users/u001", "/model"
EVENT = {"user": "u001", "item": "i001", "value": 1}


def event(**changes):
    return json.dumps(EVENT | changes)


BODIES = [
    *(("/events", event(value=v)) for v in (float("nan"), float("inf"), 1e300, "4", True, [4], 50)),
    *(("/events", event(user=u)) for u in (None, "", " ", 1.5, {}, "x" * 10_001, "\ud800", True)),
    *(("/events", event(time=t)) for t in ("soon", "", "2999-01-01", 9e9, 10**400, True, "\ud800")),
    *(("/events", event(time=t)) for t in (float("nan"), -1e300, [1], "x" * 10_000)),
    ("/events", event(event="view")),
    ("/events", event(rating=5)),
    ("/events", event(**{"\udfff": 1})),
    ("/events", event().replace("1}", "1e999}")),
    ("/events", event().replace('"u001"', "9" * 5000)),
    ("/events", f"[{event()}, {event(value=None, item=None)}]"),
    ("/events", f"[{','.join([event()] * 1001)}]"),
    ("/events", event()[:-1]),
    ("/events", "[" * 100_000),
    ("/events", "[]"),
    ("/events", "null"),
    ("/events", ""),
    ("/events", b"\xff\xfe{"),
    ("/recommend", "{}"),
    ("/recommend", '{"history": {"i001": NaN}}'),
    ("/recommend", '{"user": 1, "n": 1001}'),
    ("/explain", '{"item": "i001"}'),
    ("/explain", '{"user": 1, "item": "nothing"}'),
    ("/bandit/choose", "{}"),
    ("/bandit/choose", '{"context": [1, NaN]}'),
    ("/bandit/choose", '{"context": "v", "allow": ["nothing"]}'),
    ("/bandit/reward", '{"id": "never", "reward": 1}'),
]


def test_bad_requests_get_a_short_4xx_and_change_nothing(client, path):
    before = client.get("/recommend?user=u001").json()
    replies = [client.post(route, content=body, headers=JSON) for route, body in BODIES]
    queries = ["", "user=", "user=1&n=0", "user=1&n=x", "user=1&n=1e9", "user=1&usr=2"]
    replies += [client.get(f"/recommend?{query}") for query in queries]
    replies += [client.get(route) for route in ("/docs", "/redoc", "/events", "/similar?item=zz")]

    for reply in replies:
        assert 400 <= reply.status_code < 500, (reply.request.url, reply.request.content[:80])
        assert 10 < len(reply.json()["error"]) < 400
    assert client.get("/recommend?user=u001").json() == before
    with EventLog(path.with_suffix(".events.db")) as log:
        assert [*log.events(), *log.choices(), *log.rewards()] == []


def test_a_body_over_the_limit_is_refused_with_or_without_its_length(client):
    padded = event().encode().ljust(10_000_001)

    assert client.post("/events", content=padded, headers=JSON).status_code == 413
    assert client.post("/events", content=iter([padded]), headers=JSON).status_code == 413
    assert client.post("/events", content=padded[:-1], headers=JSON).json()["stored"] == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "other.example:8000", "origin": "http://other.example:8000"}, 403),
        ({"host": "localhost.other.example"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"origin": "http://127.0.0.1:8000", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "localhost:8000", "content-type": "application/json; charset=utf-8"}, 200),
    ],
)
def test_other_origins_are_refused(client, headers, status):
    reply = client.post("/events", content=event(), headers=JSON | headers)

    assert reply.status_code == status
    assert "access-control-allow-origin" not in reply.headers
    assert client.get("/health").json()["events"] == (status == 200)


def test_with_a_token_only_the_static_page_is_open(start, path):
    with start(path, token=TOKEN) as client:
        for route in "/recommend?user=1", "/health", "/items", "/openapi.json", *INSPECTION:
            statuses = [
                client.get(route, headers={"authorization": given, "host": "shop.example"})
                for given in ("", TOKEN, f"Bearer {TOKEN}x", f"Bearer {TOKEN}")
            ]
            assert [reply.status_code for reply in statuses] == [401, 401, 401, 200]
        assert client.post("/events", json=EVENT).status_code == 401
        assert client.get("/").status_code == 200


def test_without_a_token_another_machine_is_refused_however_the_app_is_run(path):
    app = create_app(path, policy=None)
    with TestClient(app, "http://localhost", client=("192.0.2.1", 1)) as client:
        assert client.get("/health").status_code == 403
        assert stat.S_IMODE(path.with_suffix(".events.db").stat().st_mode) == 0o600


def test_a_rating_that_the_model_cannot_take_is_not_logged(start, path, films):
    lc.NMF(n_components=2).fit(films.table_).save(path)
    with start(path, value_range=(-5, 5), policy=None) as client:
        assert client.post("/events", json=EVENT | {"value": -1}).status_code == 422
        assert client.get("/health").json()["status"] == "ok"


def test_the_scale_can_be_widened(start, path):
    with start(path, value_range=(0, 10), policy=None) as client:
        assert client.post("/events", json=EVENT | {"value": 10}).status_code == 200
        assert client.post("/bandit/choose").status_code == 404


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--token", "short"], "at least 16"),
        (["--policy", "thompson"], "needs arms"),
        (["--policy", "tomson"], "Did you mean 'thompson'"),
        (["--arm", "a", "--set", "epsilon=1"], "applies to no policy"),
        (["--policy", "collaborative", "--arm", "nothing"], "no item 'nothing'"),
        (["--log", "no/folder.db"], "No such file"),
        (["--log", "films.lacunar"], "not an event log"),
    ],
)
def test_the_command_says_why_it_cannot_start(command, path, options, reason):
    run = command("serve", path, "--port", 0, *options)

    assert run.status == 2
    assert reason in run.err


def test_another_address_needs_a_token_and_is_never_bound(command, path, monkeypatch):
    monkeypatch.delenv("LACUNAR_TOKEN", raising=False)
    monkeypatch.setattr(socket, "socket", None)

    assert "Set a token" in command("serve", path, "--host", "0.0.0.0").err


def test_a_taken_port_and_a_file_that_is_no_recommender(command, path):
    lc.Thompson(2).save("policy.lacunar")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in command("serve", path, "--port", taken.getsockname()[1]).err

    assert "not a recommender" in command("serve", "policy.lacunar", "--port", 0).err
