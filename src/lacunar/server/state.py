"""The server's state: the model, the policy and the log, kept in step.

Only the event loop changes the model and the policy in use. They change in one way alone, by
catching up with the log, so that a live write, another worker, a restart and a swap cannot
disagree.
"""

import asyncio
import logging
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from lacunar.estimator.persistence.registry import command_name
from lacunar.estimator.recommender import Recommender
from lacunar.online.log.event_log import EventLog, Mark
from lacunar.online.log.log_file import LogError
from lacunar.online.log.log_replay import OverlapError
from lacunar.online.log.policy_replay import LivePolicy, live_policy
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.linear import LinearPolicy
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import counted, listed
from lacunar.runtime.threads import using_threads
from lacunar.server.loaded_model import Assortment, LoadedModel, load_recommender
from lacunar.server.pacing import REST_SECONDS, WORK_SECONDS
from lacunar.server.writer import Writer

POLL_SECONDS = 0.25

# Every request waits this long for new events. After that, only those that they concern go on.
_PATIENCE_SECONDS = 0.02
_FEW_USERS = 1000  # A request about more waits for everything, which is quicker than asking.

Prepared = tuple[LoadedModel, LivePolicy | None]
Part = Literal["model", "path", "writing", "following", "learning"]

logger = logging.getLogger("lacunar.server")


class ServerState:
    """Follows the model file and the log. `create_app` describes the arguments.

    Attributes
    ----------
    problems
        What is wrong now, by the part that it concerns.
    n_workers
        With more than one, their parent watches the model file.
    """

    def __init__(
        self,
        path: Path,
        log: Path,
        policy: Policy | None,
        assortment: Assortment,
        value_range: Sequence[float] | None,
        window: float,
    ) -> None:
        self._path, self._assortment = path.absolute(), assortment
        self._policy, self._range, self._window = policy, value_range, window
        self.problems: dict[Part, str] = {}
        self.n_workers, self._stamp = 1, _stamp(path)
        self._behind_since = self._rested_at = 0.0
        self._watching: asyncio.Task[None] | None = None
        self._loading: Future[Prepared] | None = None
        self._ahead: Future[LoadedModel] | None = None
        model = load_recommender(path, assortment)
        model.finder.require(sorted(assortment.rules.denied))  # A later model may lack one.
        self._connect(EventLog(log.absolute(), model.table_.kind))
        self.loaded, self._bandit = self._prepare(model, self._log, None)
        for copy in self._log.rescued_copies():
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

    async def model_for(
        self, users: Collection[str] = (), items: Collection[str] = (), *, anyone: bool = False
    ) -> LoadedModel:
        """Return the model, once it has all that was acknowledged of these users and items.

        An answer that may name `anyone` also waits for every deletion.
        """
        self._notice()
        wanted = self.loaded.live.known
        while self._lacks(wanted) and (
            time.monotonic() < self._behind_since + _PATIENCE_SECONDS
            or (anyone and self.loaded.live.lacks(wanted._replace(event=0)))
            or self._is_waiting(users, wanted.event)
            or not self.loaded.knows(items)
        ):
            await self._advance()
        return self.loaded

    async def close(self) -> None:
        """Finish writing, and close the log."""
        if self._watching is not None:
            self._watching.cancel()
        await self._writer.finish()
        self._check_path()
        self.disconnect()

    # For the parent of workers, which runs no loop. No connection or thread may cross a fork.

    def disconnect(self) -> None:
        """Close the log, and end the threads."""
        self._loader.shutdown(wait=False)
        self._writer.close()
        self._log.close()

    def has_new_file(self) -> bool:
        """Say whether the model file is not the one that was last tried."""
        return _stamp(self._path) not in (self._stamp, None)

    def refresh(self, *, swap: bool) -> None:
        """While disconnected, catch up with the log, and if asked take the new model file."""
        with self._opened_log() as log:
            log.mark_in(self.loaded.model.last_event_)  # Refuses an older copy.
            if swap:
                self._stamp, loading = _stamp(self._path), Future[Prepared]()
                try:
                    loading.set_result(self._load_again())
                except Exception as error:
                    loading.set_exception(error)
                self._swap(loading)
            with self._following():
                self.loaded.catch_up(log)
                self.loaded.warm_up()
                if self._bandit is not None:
                    self._bandit.catch_up(log)
                    self._bandit.checkpoint()  # The workers have stored theirs.

    def tidy_log(self) -> None:
        """Leave the log in one file. Of workers that close it at once, none is the last."""
        self._opened_log().close()

    def become_worker(self, number: int, n_workers: int) -> None:
        """Connect again after a fork. Workers must not all make the same random draws."""
        self._connect(self._opened_log())
        self.n_workers = n_workers
        if self._bandit is not None:
            seed = np.random.SeedSequence([self._bandit.policy.random_state, number])
            self._bandit.policy.set_params(random_state=int(seed.generate_state(1)[0]))

    def _connect(self, log: EventLog) -> None:
        self._log, self._revision = log, -1
        self._writer = Writer(EventLog(log.path), self._after_commit)
        self._loader = ThreadPoolExecutor(2, "lacunar-load")

    def _opened_log(self) -> EventLog:
        log = EventLog(self._log.path)
        if log.id != self._log.id:
            log.close()
            raise LogError(f"{log.path} was replaced meanwhile.")
        return log

    async def _poll_forever(self) -> None:
        while True:
            due = time.monotonic() + POLL_SECONDS
            if self.loaded.live.is_behind and "path" not in self.problems:
                await self._advance()  # Even after a failure.
            await self._applied(POLL_SECONDS)
            await asyncio.sleep(due - time.monotonic())
            self._poll()

    def _poll(self) -> None:
        """Follow the log, and swap in a new model file. If that is unusable, the old one stays."""
        if not self._check_path():
            return
        self._writer.flush()
        if self._loading is not None and self._loading.done():
            finished, self._loading = self._loading, None
            self._swap(finished)
        if self.n_workers == 1 and self._loading is None and self.has_new_file():
            self._stamp, self._loading = _stamp(self._path), self._loader.submit(self._load_again)
        self._revision = -1  # So that whatever failed is tried again.
        self._notice()
        self._learn()

    def _swap(self, loading: Future[Prepared]) -> None:
        if (error := loading.exception()) is None:
            (self.loaded, self._bandit), self._ahead = loading.result(), None
            logger.info("Swapped in the new %s.", self._path)
            self._report("model", None)
        else:
            self._report("model", f"The new model file was not taken: {error}")

    def _after_commit(self) -> None:
        self._notice()
        self._learn()

    def _notice(self) -> None:
        """See what any process has written. If nothing, this takes a few microseconds."""
        try:
            revision = self._log.revision()
        except LogError:
            revision = -1
        if revision == self._revision != -1 or not self._check_path():
            return
        self._revision, was_behind = revision, self.loaded.live.is_behind
        with self._following():
            self.loaded.notice(self._log)
        if not was_behind:
            self._behind_since = time.monotonic()

    def _lacks(self, mark: Mark) -> bool:
        """Say whether anything up to a mark is missing, and can still be expected."""
        is_stuck = "following" in self.problems or "path" in self.problems
        return self.loaded.live.lacks(mark) and not is_stuck

    def _is_waiting(self, users: Collection[str], until: int) -> bool:
        """Say whether any of some users has an event or a deletion that the model lacks."""
        live, log = self.loaded.live, self._log
        if len(users) > _FEW_USERS or not live.tombstones.isdisjoint(map(log.digest, users)):
            return True
        return not log.users_between(live.position, until).isdisjoint(users)

    async def _applied(self, seconds: float) -> None:
        """Wait for the events that are in the log now, up to a time."""
        wanted, due = self.loaded.live.known, time.monotonic() + seconds
        while self._lacks(wanted) and time.monotonic() < due:
            await self._advance()

    async def _advance(self) -> None:
        """Take in events for a slice of time, or let others run. Whoever waits does the work."""
        if time.monotonic() < self._rested_at or (self._ahead and not self._ahead.done()):
            await asyncio.sleep(REST_SECONDS)
            return
        due = time.monotonic() + WORK_SECONDS
        with self._following():
            if self._ahead is not None:
                ahead, self._ahead = self._ahead, None
                self.loaded = ahead.result()
                self.loaded.notice(self._log)
            while self.loaded.live.is_behind:
                if time.monotonic() > due:
                    self._rested_at = time.monotonic() + REST_SECONDS
                    break
                if not self.loaded.quick_step(self._log):
                    self._ahead = self._loader.submit(self._run_ahead, self.loaded)
                    break

    def _run_ahead(self, loaded: LoadedModel) -> LoadedModel:
        with using_threads(1), self._opened_log() as log:
            return loaded.caught_up_twin(log)

    @contextmanager
    def _following(self) -> Iterator[None]:
        """Report a failure, and do not raise it: the entries are on disk already."""
        was_broken, before = self.loaded.live.is_broken, self.loaded.live.included
        try:
            yield
        except Exception as error:
            self._report("following", f"Answers lack some of what is in the log: {error}")
            if self.loaded.live.is_broken and not was_broken:
                self._stamp = None  # Load the model again.
        else:
            if self.loaded.live.included != before or not self.loaded.live.is_behind:
                self._report("following", None)

    def _learn(self) -> None:
        if self._bandit is None or "path" in self.problems:
            return
        try:
            self._bandit.catch_up(self._log)
            if checkpoint := self._bandit.checkpoint():
                self._writer.keep(checkpoint)
        except Exception as error:
            self._report("learning", f"The bandit lacks some of what is in the log: {error}")
        else:
            self._report("learning", None)

    def _check_path(self) -> bool:
        try:
            self._log.verify()
        except LogError as error:
            if "path" not in self.problems:  # Only once: soon the files may be another log's.
                self._report("path", f"{error}{self._rescue()}")
            return False
        if self.problems.pop("path", None):
            self._report("writing", None)
        return True

    def _rescue(self) -> str:
        try:
            copy = self._log.rescue()
        except (LogError, OSError) as error:
            return f" No copy of it could be saved: {error}"
        advice = "To go on with that copy, stop the server and give it the log's name."
        return f" All that was acknowledged is saved in {copy}. {advice}" if copy else ""

    def _require_log(self) -> None:
        if not self._check_path():
            raise LogError(self.problems["path"])

    def _report(self, part: Part, problem: str | None) -> None:
        if problem is None:
            self.problems.pop(part, None)
        elif self.problems.get(part) != problem:
            self.problems[part] = problem
            logger.warning(problem)

    def _load_again(self) -> Prepared:
        """Load the model file, sharing nothing with the model in use."""
        model = load_recommender(self._path, self._assortment)
        with self._opened_log() as log:
            prepared = self._prepare(model, log, self._bandit)
        prepared[0].check_replaces(self.loaded)
        return prepared

    def _prepare(self, model: Recommender, log: EventLog, bandit: LivePolicy | None) -> Prepared:
        policy, is_new_log = self._policy, not log.bases()
        if isinstance(policy, CollaborativeBandit) and not policy.labels_:
            policy, bandit = CollaborativeBandit(model, **policy.get_params()), None
        if policy is not None and bandit is None:
            _warm_up(policy)
        try:
            loaded = LoadedModel(model, log, self._path.stat().st_mtime, self._assortment.rules)
        except OverlapError:
            raise OverlapError(_overlap_advice(self._path, log.path)) from None
        if loaded.live.n_skipped:
            skipped = counted(loaded.live.n_skipped, "logged event")
            logger.warning("Skipped %s whose title several items share.", skipped)
        if names := loaded.live.skipped_attributes:
            logger.warning(
                "The logged changes to %s are of another type, and were skipped.", listed(names)
            )
        if policy is not None and bandit is None:
            _refuse_overlap(policy, log, is_new_log)
            bandit = live_policy(policy, log, self._window)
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
