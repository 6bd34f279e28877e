import asyncio

import pytest

import lacunar as lc
from lacunar.server.list_batches import ListBatches


@pytest.fixture
def calls(films, monkeypatch):
    """The users of each batch."""
    asked, lists_for = [], type(films).lists_for

    def counting(model, users, **options):
        asked.append(users)
        return lists_for(model, users, **options)

    monkeypatch.setattr(type(films), "lists_for", counting)
    return asked


def together(films, requests, cancelled=None):
    async def ask():
        batches = ListBatches(films)
        tasks = [asyncio.create_task(batches.list_for(user, **own)) for user, own in requests]
        await asyncio.sleep(0)
        if cancelled is not None:
            tasks[cancelled].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(ask())


def test_each_request_gets_its_own_list(films, calls):
    users = [*films.table_.rows[:38], "a stranger", films.table_.rows[0]]
    requests = [(user, {"n": 3}) for user in users] + [(users[1], {"n": 5, "keep_seen": True})]

    replies = together(films, requests)

    assert sorted(map(len, calls)) == [1, 8, 32]
    for (user, options), reply in zip(requests, replies, strict=True):
        assert reply == [pytest.approx(line) for line in films.list_for(user, **options)]


def test_a_fault_or_a_lost_client_touches_no_other_request(films):
    user = films.table_.rows[0]
    requests = [(user, {"n": 2}), (user, {"where": "colour=red"}), (user, {"n": 2})]

    lost, refused, answered = together(films, requests, cancelled=0)

    assert isinstance(lost, asyncio.CancelledError)
    assert isinstance(refused, lc.ParameterError)
    assert len(answered) == 2
