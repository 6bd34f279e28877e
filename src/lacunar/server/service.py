"""The server's state: the model, the policy and the log, kept in step.

Only the event loop touches the model and the policy. They change in one way alone, by catching
up with the log, so that a live write, a restart and a swap cannot disagree.
"""

import asyncio
import json
import logging
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from lacunar.data.labels import spelling
from lacunar.estimator.recommender import Recommender
from lacunar.estimator.registry import command_name
from lacunar.online.catching_up import LivePolicy
from lacunar.online.collaborative import CollaborativeBandit
from lacunar.online.event_log import (
    ConflictError,
    Entry,
    Event,
    EventLog,
    LogError,
    LoggedChoice,
    Reward,
)
from lacunar.online.linear import LinearPolicy
from lacunar.online.policy import Policy
from lacunar.runtime.errors import ParameterError, UnknownLabelError, counted, listed
from lacunar.server.edition import Edition, load_recommender
from lacunar.server.messages import ChooseRequest, EventRequest, RewardRequest
from lacunar.server.replies import Json
from lacunar.server.writer import Writer

POLL_SECONDS = 0.25

logger = logging.getLogger("lacunar.server")


class Service:
    """See `create_app` for the arguments."""

    def __init__(
        self,
        path: Path,
        log: Path,
        policy: Policy | None,
        titles: Any,
        value_range: Sequence[float] | None,
    ) -> None:
        self._path, self._policy, self._titles, self._range = path, policy, titles, value_range
        self._problems: dict[Literal["model", "log"], str] = {}
        self._stamp = _stamp(path)
        model = load_recommender(path, titles)
        self._log = EventLog(log, model.table_.kind)
        self.edition, self._bandit = self._prepare(model, self._log, None)
        self._writer = Writer(EventLog(log), self._catch_up)

    async def watch(self) -> None:
        """Swap in the model file whenever it changes. If it is unusable, the old one stays."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if (stamp := _stamp(self._path)) in (self._stamp, None):
                continue
            self._stamp = stamp
            try:
                loading = asyncio.get_running_loop().run_in_executor(None, self._load_again)
                self.edition, self._bandit = await loading
                self._catch_up()
            except Exception as error:  # No file may end the watch.
                self._problems["model"] = f"The new model file was not taken: {error}"
                logger.warning(self._problems["model"])
            else:
                self._problems.pop("model", None)
                logger.info("Swapped in the new %s.", self._path)

    async def close(self) -> None:
        """Finish writing, and close the log."""
        await self._writer.close()
        self._log.close()

    def health(self) -> Json:
        """Describe what is served."""
        edition, table = self.edition, self.edition.model.table_
        return {
            "status": "degraded" if self._problems else "ok",
            "problems": list(self._problems.values()),
            "model": command_name(type(edition.model).__name__),
            "loaded_at": edition.loaded_at,
            "kind": table.kind,
            "lowest": edition.lowest,
            "highest": edition.highest,
            "users": table.shape[0],
            "items": table.shape[1],
            "events": edition.live.position,
            "policy": self._bandit and _name(self._bandit.policy),
        }

    async def add_events(self, requests: Sequence[EventRequest]) -> Json:
        """Log events, and fold them in."""
        usual = self.edition.highest if self._log.kind == "ratings" else 1.0
        events = [
            Event(r.id or _new_id(), r.user, r.item, usual if r.value is None else r.value)
            for r in requests
        ]
        for event in events:
            self._check_value(event.value)
        return await self._store(events)

    async def choose(self, request: ChooseRequest) -> Json:
        """Let the policy choose, and log its choice. A retry gets the same one."""
        policy, choice_id = self._require_policy(), request.id or _new_id()
        context = None if request.context is None else json.dumps(request.context)
        is_collaborative = isinstance(policy, CollaborativeBandit)
        if is_collaborative and not isinstance(request.context, str):
            raise ParameterError('Give the visitor\'s id as the context: {"context": "visitor-1"}')
        if (made := self._log.choice(choice_id)) is None:
            choice = policy.choose(request.context, allow=request.allow)
            arm, chance = str(spelling(choice.arm)), choice.probability or 0.0
            made = LoggedChoice(choice_id, _name(policy), context, arm, chance)
            await self._store([made])
            made = self._log.choice(choice_id) or made  # A twin request may have come first.
        if made.context != context:
            raise ConflictError(
                f"The choice {listed([choice_id])} had another context. A new one needs a new id."
            )
        title = self.edition.title_of(made.arm) if is_collaborative else {}
        return {"id": choice_id, "arm": made.arm, **title, "probability": made.probability}

    async def add_rewards(self, requests: Sequence[RewardRequest]) -> Json:
        """Log rewards, and learn from them."""
        policy = self._require_policy()
        for request in requests:
            if self._log.choice(request.id) is None:
                raise UnknownLabelError(
                    f"No choice has the id {listed([request.id])}. /bandit/choose returns one."
                )
            policy.check_reward(request.reward)
            if isinstance(policy, CollaborativeBandit):
                self._check_value(request.reward)
        return await self._store([Reward(request.id, request.reward) for request in requests])

    async def _store(self, entries: Sequence[Entry]) -> Json:
        try:
            n_new = sum(await self._writer.write(entries))
        except LogError as error:
            if self._problems.get("log") != str(error):
                logger.warning(str(error))
            self._problems["log"] = str(error)
            raise
        self._problems.pop("log", None)
        ids = [entry.id for entry in entries]
        return {"ids": ids, "stored": n_new, "duplicates": len(entries) - n_new}

    def _catch_up(self) -> None:
        self.edition.catch_up(self._log)
        if self._bandit is not None:
            self._bandit.catch_up(self._log)

    def _load_again(self) -> tuple[Edition, LivePolicy | None]:
        """This runs beside the loop, so it shares nothing with the model that is serving."""
        with EventLog(self._log.path) as log:
            return self._prepare(load_recommender(self._path, self._titles), log, self._bandit)

    def _prepare(
        self, model: Recommender, log: EventLog, bandit: LivePolicy | None
    ) -> tuple[Edition, LivePolicy | None]:
        policy = self._policy
        if isinstance(policy, CollaborativeBandit) and not policy.labels_:
            policy, bandit = CollaborativeBandit(model, **policy.get_params()), None
        if policy is not None and bandit is None:
            _warm_up(policy)
            if (bandit := LivePolicy(policy, log)).n_skipped:
                skipped = counted(bandit.n_skipped, "logged reward")
                logger.warning("The policy cannot use %s, of other arms or policies.", skipped)
        return Edition(model, log), bandit

    def _check_value(self, value: float) -> None:
        low, high = self._range or self.edition.plausible
        if not low <= value <= high:
            raise ParameterError(
                f"A value must be from {low:g} to {high:g}, not {value:g}. If the scale is wider, "
                "start the server with --value-range."
            )

    def _require_policy(self) -> Policy:
        if self._bandit is None:
            raise UnknownLabelError("This server has no bandit. Start it with --policy.")
        return self._bandit.policy


def _warm_up(policy: Policy) -> None:
    """Play a round on a copy, which compiles the kernels and shows that there are arms."""
    twin = policy.clone(arms=policy.arms_[:2])
    choice = twin.choose([0.0] if isinstance(twin, LinearPolicy) else None)
    twin.update(choice, twin._reward_limits[0])


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:  # It is being replaced.
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _name(policy: Policy) -> str:
    return command_name(type(policy).__name__)


def _new_id() -> str:
    return secrets.token_hex(12)
