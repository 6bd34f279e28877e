"""What the server does for the requests that write or take long, and for `/health`."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import get_args

from lacunar.data.event_kinds import kind_key, weight_of
from lacunar.data.labels import UNKNOWN, spelling
from lacunar.estimator.persistence.registry import command_name
from lacunar.online.experiment import checked_retry, draw
from lacunar.online.log.event_log import Changes, Entry, Event, EventLog, PostedEvent, Reward
from lacunar.online.log.forgetting import forget_everywhere
from lacunar.online.log.log_file import LogError
from lacunar.online.log.log_replay import table_of
from lacunar.online.log.policy_replay import LivePolicy
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed
from lacunar.runtime.threads import spans
from lacunar.server.inspection import attribute_names, history_of
from lacunar.server.messages import ChooseRequest, EventRequest, ItemChange, Pair, RewardRequest
from lacunar.server.metrics import Figures
from lacunar.server.pacing import paced
from lacunar.server.replies import Json, encoded
from lacunar.server.state import Part, ServerState, policy_name

# A request waits this long for each of its events to enter the model, so that a client cannot
# run far ahead, and a small request does not queue behind a large one. Lists wait for the rest.
_SECONDS_AN_EVENT = 0.03

_PAIRS_AT_ONCE, _USERS_AT_ONCE = 900, 16  # Some models score a whole row for each user.


class Service(ServerState):
    """Checks each request, and stores it in the log, from which the state then catches up."""

    async def health(self) -> Json:
        """Describe what is served, once it is up to date."""
        self._poll()
        loaded = await self.model_for(anyone=True)
        table = loaded.model.table_
        return {
            "status": "degraded" if self.problems else "ok",
            "problems": list(self.problems.values()),
            "model": command_name(type(loaded.model).__name__),
            "loaded_at": loaded.loaded_at,
            "kind": table.kind,
            "lowest": loaded.lowest,
            "highest": loaded.highest,
            "liked": loaded.model.liked_,
            "users": table.shape[0],
            "items": table.shape[1],
            "attributes": attribute_names(loaded.model),
            "events": loaded.live.latest,
            "worker": os.getpid(),
            "workers": self.n_workers,
            "policy": self._bandit and policy_name(self._bandit.policy),
            "reward_window": self._bandit and self._bandit.window,
        }

    def require_ready(self) -> None:
        """Refuse if answers could lack what is in the log. An unusable new model is no reason."""
        self._poll()
        for part in "path", "following", "learning":
            if part in self.problems:
                raise LogError(self.problems[part])

    async def figures(self) -> Figures:
        """Return what `/metrics` says beside the requests."""
        self._poll()
        loaded, log = await self.model_for(), self._log
        live, tables = loaded.live, ("events", "choices", "rewards", "attributes", "forgotten")
        return Figures(
            entries={} if "path" in self.problems else {name: log.latest(name) for name in tables},
            problems={part: part in self.problems for part in get_args(Part)},
            shape=loaded.model.table_.shape,
            written=loaded.written,
            loaded=loaded.loaded_at,
            unfitted=live.latest - live.start,
            backlog=live.latest - live.position,
            workers=self.n_workers,
        )

    async def predict(self, pairs: list[Pair]) -> bytes:
        """Score any number of pairs, a few users at a time, and return the encoded reply."""
        places: dict[str, list[int]] = {}
        users, items = [""] * len(pairs), [""] * len(pairs)
        async for place in paced(reversed(range(len(pairs)))):
            pair = pairs.pop()  # Freeing them all at once would take a tenth of a second.
            users[place], items[place] = pair.user, pair.item
            places.setdefault(pair.user, []).append(place)
        loaded, out = await self.model_for(places.keys(), items), [b""] * len(items)
        async for part in paced(_parts(places)):
            lines = loaded.predict([users[k] for k in part], [items[k] for k in part])
            for place, line in zip(part, lines, strict=True):
                out[place] = encoded(line)
        return b'{"predictions":[%b]}' % b",".join(out)

    async def history(self, user: str, n: int, offset: int) -> Json:
        """Return a page of a user's history, with the kinds that the log knows."""
        return history_of((await self.model_for([user])).model, self._log, user, n, offset)

    async def add_events(self, requests: Sequence[EventRequest]) -> Json:
        """Log events, and fold them in."""
        self._require_log()
        self._notice()
        users = {request.user for request in requests}
        earliest = {user: self.loaded.next_time(user) async for user in paced(users)}
        entries = [self._posted(r, earliest[r.user]) async for r in paced(requests)]
        self.loaded.model.check_events(table_of([e.event for e in entries], self._log.kind))
        receipt = await self._store(entries)
        await self._applied(_SECONDS_AN_EVENT * len(entries))
        return receipt

    async def change_items(self, requests: Sequence[ItemChange]) -> Json:
        """Log new values of items' attributes, which every later list keeps to."""
        self._require_log()
        self._notice()
        changes: Changes = {}
        async for request in paced(requests):
            changes.setdefault(self.loaded.label_of(request.item), {}).update(request.attributes)
        model = self.loaded.model
        model.changed_items(changes, add=any(request.add for request in requests))
        with self._writing():
            await self._writer.call(partial(EventLog.change_items, changes=changes))
        columns = zip(changes, model.table_.columns.find(list(changes)), strict=True)
        return {"stored": len(changes), "unknown": [item for item, j in columns if j == UNKNOWN]}

    async def forget(self, user: str) -> Json:
        """Erase a user from the log, from which every worker then learns to drop them."""
        self._require_log()
        loaded = await self.model_for([user], anyone=True)
        if loaded.live.is_last(user):
            raise ParameterError(
                "This is the last user of the model's file, and a model needs one. Fit it again "
                "first, or stop the server and delete its files."
            )
        rows, is_known = loaded.model.table_.rows, bool(loaded.model.holds([user])[0])
        # A number may have been found under another spelling, such as 7.50.
        names = {user, str(spelling(rows[rows.find([user])[0]])) if user in rows else user}
        with self._writing():
            erased = await self._writer.call(partial(forget_everywhere, users=names))
        await self.model_for(anyone=True)
        if "following" in self.problems:
            raise LogError(self.problems["following"])
        return {"known": is_known, **erased._asdict()}

    async def choose(self, request: ChooseRequest) -> Json:
        """Let the policy choose, and log its choice. A retry gets the same one."""
        bandit, choice_id = self._require_bandit(), request.id or _new_id()
        policy, allow = bandit.policy, request.allow
        asked = request.visitor, request.context
        is_collaborative = isinstance(policy, CollaborativeBandit)
        if is_collaborative and not isinstance(request.context, str):
            raise ParameterError('Give the visitor\'s id as the context: {"context": "visitor-1"}')
        self._require_log()
        if (made := self._log.choice(choice_id)) is None:
            self._notice()
            self._learn()
            bandit.recall(self._log, request.context)
            if is_collaborative and (barred := self.loaded.barred()):
                arms = policy.arms_ if allow is None else allow
                allow = [arm for arm in arms if spelling(arm) not in barred]
            await self._store([draw(policy, choice_id, *asked, allow)])
            made = self._log.choice(choice_id)  # An earlier arm, or a twin request, may have won.
        made = checked_retry(made, *asked)
        title = self.loaded.title_of(made.arm) if is_collaborative else {}
        return {"id": choice_id, "arm": made.arm, **title, "probability": made.probability}

    async def add_rewards(self, requests: Sequence[RewardRequest]) -> Json:
        """Log rewards, and learn from them."""
        policy = self._require_bandit().policy
        self._require_log()
        async for request in paced(requests):
            if self._log.choice(request.id) is None:
                raise UnknownLabelError(
                    f"No choice has the id {listed([request.id])}. /bandit/choose returns one."
                )
            policy.check_reward(request.reward)
            if isinstance(policy, CollaborativeBandit):
                self._check_value(request.reward)
        return await self._store([Reward(request.id, request.reward) for request in requests])

    async def _store(self, entries: Sequence[Entry]) -> Json:
        with self._writing():
            n_new = sum(await self._writer.write(entries))
        ids = [(e.event if isinstance(e, PostedEvent) else e).id for e in entries]
        return {"ids": ids, "stored": n_new, "duplicates": len(entries) - n_new}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except LogError as error:
            self._report("writing", str(error))
            raise
        self._report("writing", None)

    def _posted(self, request: EventRequest, earliest: float) -> PostedEvent:
        loaded, name = self.loaded, request.item
        usual = loaded.highest if self._log.kind == "ratings" else 1.0
        self._check_value(quantity := usual if request.value is None else request.value)
        # A retry means what it meant the first time, even if titles or weights have changed since.
        item = (request.id and self._log.item_called(name, request.id)) or loaded.label_of(name)
        is_retry = request.id is not None and self._log.has_event(request.id)
        weight = 1.0 if is_retry else weight_of(request.event, loaded.model.table_)
        when = None if request.time is None else loaded.checked_time(request.time)
        event = Event(request.id or _new_id(), request.user, item, quantity * weight, when)
        kind = request.event and kind_key(request.event)
        return PostedEvent(event, quantity, kind, None if item == name else name, earliest)

    def _check_value(self, value: float) -> None:
        low, high = self._range or self.loaded.plausible
        if not low <= value <= high:
            raise ParameterError(
                f"A value must be from {low:g} to {high:g}, not {value:g}. If the scale is wider, "
                "start the server with --value-range."
            )

    def _require_bandit(self) -> LivePolicy:
        if self._bandit is None:
            raise UnknownLabelError("This server has no bandit. Start it with --policy.")
        return self._bandit


def _parts(places: dict[str, list[int]]) -> Iterator[list[int]]:
    """Cut the places of pairs, by user, into parts that are quick to score."""
    users = iter(places.values())
    while some := list(chain.from_iterable(islice(users, _USERS_AT_ONCE))):
        yield from (some[span] for span in spans(len(some), _PAIRS_AT_ONCE))


def _new_id() -> str:
    return secrets.token_hex(12)
