"""What the server does for the requests that write, and for `/health`."""

import secrets
from collections.abc import Sequence

from lacunar.data.event_kinds import kind_key, weight_of
from lacunar.estimator.persistence.registry import command_name
from lacunar.online.experiment import checked_retry, draw
from lacunar.online.log.event_log import (
    Event,
    PostedEvent,
    Reward,
)
from lacunar.online.log.log_replay import table_of
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import ParameterError, UnknownLabelError, listed
from lacunar.server.inspection import history_of
from lacunar.server.messages import ChooseRequest, EventRequest, RewardRequest
from lacunar.server.replies import Json
from lacunar.server.state import ServerState, policy_name


class Service(ServerState):
    """Checks each request, and stores it in the log, from which the state then catches up."""

    def health(self) -> Json:
        """Describe what is served, once it is up to date."""
        self._poll()
        loaded, table = self.loaded, self.loaded.model.table_
        return {
            "status": "degraded" if self._problems else "ok",
            "problems": list(self._problems.values()),
            "model": command_name(type(loaded.model).__name__),
            "loaded_at": loaded.loaded_at,
            "kind": table.kind,
            "lowest": loaded.lowest,
            "highest": loaded.highest,
            "liked": loaded.model.liked_,
            "users": table.shape[0],
            "items": table.shape[1],
            "events": loaded.live.position,
            "policy": self._bandit and policy_name(self._bandit.policy),
            "reward_window": self._bandit and self._bandit.window,
        }

    def history(self, user: str, n: int, offset: int) -> Json:
        """Return a page of a user's history, with the kinds that the log knows."""
        return history_of(self.loaded.model, self._log, user, n, offset)

    async def add_events(self, requests: Sequence[EventRequest]) -> Json:
        """Log events, and fold them in."""
        self._require_log()
        earliest = {user: self.loaded.next_time(user) for user in {r.user for r in requests}}
        entries = [self._posted(request, earliest[request.user]) for request in requests]
        if entries:
            self.loaded.model.check_events(table_of([e.event for e in entries], self._log.kind))
        return await self._store(entries)

    async def choose(self, request: ChooseRequest) -> Json:
        """Let the policy choose, and log its choice. A retry gets the same one."""
        policy, choice_id = self._require_policy(), request.id or _new_id()
        asked = request.visitor, request.context
        is_collaborative = isinstance(policy, CollaborativeBandit)
        if is_collaborative and not isinstance(request.context, str):
            raise ParameterError('Give the visitor\'s id as the context: {"context": "visitor-1"}')
        self._require_log()
        if (made := self._log.choice(choice_id)) is None:
            await self._store([draw(policy, choice_id, *asked, request.allow)])
            made = self._log.choice(choice_id)  # An earlier arm, or a twin request, may have won.
        made = checked_retry(made, *asked)
        title = self.loaded.title_of(made.arm) if is_collaborative else {}
        return {"id": choice_id, "arm": made.arm, **title, "probability": made.probability}

    async def add_rewards(self, requests: Sequence[RewardRequest]) -> Json:
        """Log rewards, and learn from them."""
        policy = self._require_policy()
        self._require_log()
        for request in requests:
            if self._log.choice(request.id) is None:
                raise UnknownLabelError(
                    f"No choice has the id {listed([request.id])}. /bandit/choose returns one."
                )
            policy.check_reward(request.reward)
            if isinstance(policy, CollaborativeBandit):
                self._check_value(request.reward)
        return await self._store([Reward(request.id, request.reward) for request in requests])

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

    def _require_policy(self) -> Policy:
        if self._bandit is None:
            raise UnknownLabelError("This server has no bandit. Start it with --policy.")
        return self._bandit.policy


def _new_id() -> str:
    return secrets.token_hex(12)
