"""The server's state: the model, the policy and the log, kept in step.

Only the event loop touches the model and the policy. They change in one way alone, by catching
up with the log, so that a live write, a restart and a swap cannot disagree.
"""

import asyncio
import glob
import logging
import shlex
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

from lacunar.estimator.persistence.registry import command_name
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import (
    Entry,
    EventLog,
    PostedEvent,
)
from lacunar.online.log.log_file import LogError
from lacunar.online.log.log_replay import OverlapError
from lacunar.online.log.policy_replay import LivePolicy
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import LinearPolicy
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import counted
from lacunar.server.loaded_model import LoadedModel, load_recommender
from lacunar.server.replies import Json
from lacunar.server.writer import Writer

POLL_SECONDS = 0.25

Prepared = tuple[LoadedModel, LivePolicy | None]
Part = Literal["model", "path", "writing", "following"]

logger = logging.getLogger("lacunar.server")


class ServerState:
    """Follows the model file and the log. `create_app` describes the arguments."""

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
        self.loaded, self._bandit = self._prepare(model, self._log, None)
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
            self._poll()
            self._watching = loop.create_task(self._poll_forever())

    async def close(self) -> None:
        """Finish writing, and close the log."""
        if self._watching is not None:
            self._watching.cancel()
        self._loader.shutdown(wait=False)
        await self._writer.close()
        self._check_path()
        self._log.close()

    async def _store(self, entries: Sequence[Entry]) -> Json:
        try:
            n_new = sum(await self._writer.write(entries))
        except LogError as error:
            self._report("writing", str(error))
            raise
        self._report("writing", None)
        ids = [(e.event if isinstance(e, PostedEvent) else e).id for e in entries]
        return {"ids": ids, "stored": n_new, "duplicates": len(entries) - n_new}

    async def _poll_forever(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._poll()

    def _poll(self) -> None:
        """Follow the log, and swap in a new model file. If that is unusable, the old one stays."""
        if not self._check_path():
            return
        self._writer.flush()
        if self._loading is not None and self._loading.done():
            finished, self._loading = self._loading, None
            if (error := finished.exception()) is None:
                self.loaded, self._bandit = finished.result()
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
        """Apply new entries. A failure is reported, not raised: they are on disk already."""
        if not self._check_path():
            return
        was_broken = self.loaded.live.is_broken
        try:
            self.loaded.catch_up(self._log)
            if self._bandit is not None:
                self._bandit.catch_up(self._log)
        except Exception as error:
            self._report("following", f"Answers lack some of what is in the log: {error}")
            if self.loaded.live.is_broken and not was_broken:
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
        """Load the model file on another thread, sharing nothing with the model in use."""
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
            loaded = LoadedModel(model, log, self._path.stat().st_mtime)
        except OverlapError:
            raise OverlapError(_overlap_advice(self._path, log.path)) from None
        if loaded.live.n_skipped:
            skipped = counted(loaded.live.n_skipped, "logged event")
            logger.warning("Skipped %s whose title several items share.", skipped)
        if policy is not None and bandit is None:
            _refuse_overlap(policy, log, is_new_log)
            bandit = LivePolicy(policy, log, self._window)
            if bandit.n_skipped:
                skipped = counted(bandit.n_skipped, "logged reward")
                logger.warning("The policy cannot use %s, of other arms or policies.", skipped)
            log.set_window(policy_name(policy), bandit.window)
        return loaded, bandit


def _overlap_advice(model: Path, log: Path) -> str:
    command = shlex.join(["lacunar", "fit", str(model), "--events", str(log), "-o", str(model)])
    return (
        f"{model} is not the model that {log} was begun with, so its data may hold some of those "
        f"events already. If it holds them all, run `{command} --holds all`. If none, run "
        f"`{command} --holds none`. Otherwise, give --holds the time of the export."
    )


def _refuse_overlap(policy: Policy, log: EventLog, is_new_log: bool) -> None:
    """Refuse a policy that may have learned the log's rewards already."""
    digest = f"{policy_name(policy)}/{policy.n_choices_}/{policy.n_rewards_}"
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
    if twin.uses_context and not isinstance(twin, LinearPolicy | CollaborativeBandit):
        return  # No context is known that a user's policy would take.
    choice = twin.choose([0.0] if isinstance(twin, LinearPolicy) else None)
    twin.update(choice, twin.reward_limits[0])


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:  # It is being replaced.
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def policy_name(policy: Policy) -> str:
    return command_name(type(policy).__name__)
