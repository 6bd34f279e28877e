import lacunar as lc

ARMS = ["a", "b", "c"]


def choose(client, **request):
    return client.post("/bandit/choose", json=request)


def test_a_visitor_keeps_their_arm_across_restarts(start, path):
    with start(path, policy=lc.Thompson(ARMS)) as client:
        first = [choose(client, visitor=k).json() for k in range(15)]
        rewards = [{"id": view["id"], "reward": int(view["arm"] == "a")} for view in first]
        assert client.post("/bandit/reward", json=rewards).status_code == 200
    with start(path, policy=lc.Thompson(ARMS)) as client:
        again = [choose(client, visitor=str(k)).json() for k in range(15)]
        assert choose(client, visitor=0, id=first[0]["id"]).json() == first[0]
        assert choose(client, visitor=1, id=first[0]["id"]).status_code == 409

    assert {view["arm"] for view in first} == set(ARMS)
    assert [view | {"id": 0} for view in again] == [view | {"id": 0} for view in first]


def test_the_collaborative_policy_has_no_arm_to_keep(client):
    reply = choose(client, visitor="ann", context="ann")

    assert reply.status_code == 422
    assert "never shows an item twice" in reply.json()["error"]
