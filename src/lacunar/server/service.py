"""The server's state: the model, the policy and the log, kept in step.

Only the event loop touches the model and the policy. They change in one way alone, by catching
up with the log, so that a live write, a restart and a swap cannot disagree.
"""

import asyncio
import glob
import json
import logging
import secrets
import shlex
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from lacunar.data.labels import spelling
from lacunar.estimator.persistence.registry import command_name
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import (
    ConflictError,
    Entry,
    Event,
    EventLog,
    LogError,
    LoggedChoice,
    Reward,
    TitledEvent,
)
from lacunar.online.log.log_replay import LivePolicy, OverlapError, table_of
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import LinearPolicy
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import ParameterError, UnknownLabelError, counted, listed
from lacunar.server.loaded_model import LoadedModel, load_recommender
from lacunar.server.messages import ChooseRequest, EventRequest, RewardRequest
from lacunar.server.replies import Json
from lacunar.server.writer import Writer

POLL_SECONDS = 0.25

Prepared = tuple[LoadedModel, LivePolicy | None]
Part = Literal["model", "path", "writing", "following"]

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
        window: float,
    ) -> None:
        self._path, self._titles = path.absolute(), titles
        self._policy, self._range, self._window = policy, value_range, window
        self._problems: dict[Part, str] = {}
        self._watching: asyncio.Task[None] | None = None
        self._loader = ThreadPoolExecutor(1, "lacunar-load")
        self._loading: Future[Prepared] | None = None
        self._stamp = _stamp(path)
        model = load_recommender(path, titles)
        self._log = EventLog(log.absolute(), model.table_.kind)
        self._writer = Writer(EventLog(self._log.path), self._catch_up)
        self.edition, self._bandit = self._prepare(model, self._log, None)
        for copy in log.parent.glob(f"{glob.escape(log.stem)}.rescued-*.db"):
            logger.warning(
                "%s was saved from a log that left its path. Add any events that the model lacks "
                "with `lacunar fit MODEL --events`, and then delete it.",
                copy,
            )

    def watch(self) -> None:
        """Keep up with the model file and the log from now on.

        Each request calls this, since a mounted application is given no lifespan to start in.
        """
        task, loop = self._watching, asyncio.get_running_loop()
        if task is None or task.done() or task.get_loop() is not loop:
            self._look()
            self._watching = loop.create_task(self._keep_looking())

    async def close(self) -> None:
        """Finish writing, and close the log."""
        if self._watching is not None:
            self._watching.cancel()
        self._loader.shutdown(wait=False)
        await self._writer.close()
        self._check_path()
        self._log.close()

    def health(self) -> Json:
        """Describe what is served, once it is up to date."""
        self._look()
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
            "reward_window": self._bandit and self._bandit.window,
        }

    async def add_events(self, requests: Sequence[EventRequest]) -> Json:
        """Log events, and fold them in."""
        usual = self.edition.highest if self._log.kind == "ratings" else 1.0
        entries, events = list[Entry](), list[Event]()
        self._require_log()
        for request in requests:
            name, value = request.item, usual if request.value is None else request.value
            self._check_value(value)
            # A retry means what it meant the first time, even if the titles have changed since.
            item = request.id and self._log.item_called(name, request.id)
            item = item or self.edition.label_of(name)
            event = Event(request.id or _new_id(), request.user, item, value)
            entries.append(event if item == name else TitledEvent(event, name))
            events.append(event)
        if events:
            self.edition.model.check_events(table_of(events, self._log.kind))
        return await self._store(entries)

    async def choose(self, request: ChooseRequest) -> Json:
        """Let the policy choose, and log its choice. A retry gets the same one."""
        policy, choice_id = self._require_policy(), request.id or _new_id()
        context = None if request.context is None else json.dumps(request.context)
        is_collaborative = isinstance(policy, CollaborativeBandit)
        if is_collaborative and not isinstance(request.context, str):
            raise ParameterError('Give the visitor\'s id as the context: {"context": "visitor-1"}')
        self._require_log()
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

    async def _store(self, entries: Sequence[Entry]) -> Json:
        try:
            n_new = sum(await self._writer.write(entries))
        except LogError as error:
            self._report("writing", str(error))
            raise
        self._report("writing", None)
        ids = [(e.event if isinstance(e, TitledEvent) else e).id for e in entries]
        return {"ids": ids, "stored": n_new, "duplicates": len(entries) - n_new}

    async def _keep_looking(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._look()

    def _look(self) -> None:
        """Follow the log, and swap in a new model file. If that is unusable, the old one stays."""
        if not self._check_path():
            return
        self._writer.flush()
        if self._loading is not None and self._loading.done():
            loaded, self._loading = self._loading, None
            if (error := loaded.exception()) is None:
                self.edition, self._bandit = loaded.result()
                logger.info("Swapped in the new %s.", self._path)
                self._report("model", None)
            else:
                self._report("model", f"The new model file was not taken: {error}")
        if self._loading is None and (stamp := _stamp(self._path)) not in (self._stamp, None):
            self._stamp, self._loading = stamp, self._loader.submit(self._load_again)
        self._catch_up()

    def _check_path(self) -> bool:
        try:
            self._log.verify()
        except LogError as error:
            if "path" not in self._problems:  # Only once: soon the files may be another log's.
                self._report("path", f"{error}{self._rescue()}")
            return False
        if self._problems.pop("path", None):
            self._report("writing", None)
        return True

    def _rescue(self) -> str:
        try:
            copy = self._log.rescue()
        except (LogError, OSError) as error:
            return f" No copy of it could be saved: {error}"
        return f" All that was acknowledged is saved in {copy}." if copy else ""

    def _require_log(self) -> None:
        if not self._check_path():
            raise LogError(self._problems["path"])

    def _catch_up(self) -> None:
        """What is durable is acknowledged even if this fails, or a retry might count it twice."""
        if not self._check_path():
            return
        was_broken = self.edition.live.is_broken
        try:
            self.edition.catch_up(self._log)
            if self._bandit is not None:
                self._bandit.catch_up(self._log)
        except Exception as error:
            self._report("following", f"Answers lack some of what is in the log: {error}")
            if self.edition.live.is_broken and not was_broken:
                self._stamp = None  # Load the model again.
        else:
            self._report("following", None)

    def _report(self, part: Part, problem: str | None) -> None:
        if problem is None:
            self._problems.pop(part, None)
        elif self._problems.get(part) != problem:
            self._problems[part] = problem
            logger.warning(problem)

    def _load_again(self) -> Prepared:
        """This runs beside the loop, so it shares nothing with the model that is serving."""
        model = load_recommender(self._path, self._titles)
        with EventLog(self._log.path) as log:
            if log.id != self._log.id:
                raise LogError(f"{log.path} was replaced meanwhile.")
            return self._prepare(model, log, self._bandit)

    def _prepare(self, model: Recommender, log: EventLog, bandit: LivePolicy | None) -> Prepared:
        policy, is_new_log = self._policy, not log.bases()
        if isinstance(policy, CollaborativeBandit) and not policy.labels_:
            policy, bandit = CollaborativeBandit(model, **policy.get_params()), None
        if policy is not None and bandit is None:
            _warm_up(policy)
        try:
            edition = LoadedModel(model, log, self._path.stat().st_mtime)
        except OverlapError:
            raise OverlapError(_overlap_advice(self._path, log.path)) from None
        if edition.live.n_skipped:
            skipped = counted(edition.live.n_skipped, "logged event")
            logger.warning("Skipped %s whose title several items share.", skipped)
        if policy is not None and bandit is None:
            _check_unspent(policy, log, is_new_log)
            bandit = LivePolicy(policy, log, self._window)
            if bandit.n_skipped:
                skipped = counted(bandit.n_skipped, "logged reward")
                logger.warning("The policy cannot use %s, of other arms or policies.", skipped)
            log.set_window(_name(policy), bandit.window)
        return edition, bandit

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


def _overlap_advice(model: Path, log: Path) -> str:
    command = shlex.join(["lacunar", "fit", str(model), "--events", str(log), "-o", str(model)])
    return (
        f"{model} is not the model that {log} was begun with, so its data may hold some of those "
        f"events already. If it holds them all, run `{command} --holds all`. If none, run "
        f"`{command} --holds none`. Otherwise, give --holds the time of the export."
    )


def _check_unspent(policy: Policy, log: EventLog, is_new_log: bool) -> None:
    """A policy that was trained after the log began may have learned its rewards already."""
    digest = f"{_name(policy)}/{policy.n_choices_}/{policy.n_rewards_}"
    is_unknown = policy.n_rewards_ and not is_new_log and digest not in log.bases()
    if is_unknown and any(made.arm in policy for _, made in log.choices()):
        raise OverlapError(
            f"The policy has learned {counted(policy.n_rewards_, 'reward')}, which may be those in "
            f"{log.path}. Serve one that has learned nothing, or start a new log with --log."
        )
    log.add_base(digest, 0)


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
