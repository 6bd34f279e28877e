"""`lacunar serve`."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from lacunar.cli.bandit import apply_settings, policy_named
from lacunar.cli.modelling import Repeated, RunOptions
from lacunar.cli.output import note
from lacunar.runtime.errors import ParameterError

if TYPE_CHECKING:
    from lacunar.online.policies.policy import Policy


def serve(
    model: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    token: Annotated[
        str | None, Parameter(env_var="LACUNAR_TOKEN", allow_leading_hyphen=True)
    ] = None,
    log: Path | None = None,
    policy: str | None = None,
    arm: Repeated = (),
    titles: str | None = None,
    items: str | None = None,
    where: Repeated = (),
    max_per: Repeated = (),
    deny: Repeated = (),
    value_range: tuple[float, float] | None = None,
    reward_window: float = 600.0,
    access_log: Path | None = None,
    running: RunOptions = RunOptions(),
) -> None:
    """Serve a model over HTTP, with a page to try it on.

    Parameters
    ----------
    model
        A file that `lacunar fit` wrote. When it is replaced, the new model is swapped in.
    host
        The address to listen at. Any but this machine's own needs a token.
    port
        0 takes a free one.
    workers
        How many processes answer. They share the log, and the model's memory.
    token
        What requests must send as "Authorization: Bearer TOKEN". Prefer the variable, since
        other users of the machine can see a command line.
    log
        The event log. By default, the model's name with the suffix .events.db.
    policy
        The bandit: collaborative, none, a saved policy, or a name as for `lacunar bandit
        simulate`. By default thompson if arms are given, and otherwise collaborative. --set
        applies to it.
    arm
        An arm of the bandit. Repeat it for each.
    titles
        A file with the items' ids and the names to show for them.
    items
        A file with the items' ids and attributes, in place of the model's own.
    where
        What every listed item must meet, such as in_stock=true or "price<20". Repeat it for more.
    max_per
        The most items of a list that may share a value, such as category=2. Repeat it for more.
    deny
        Never list this item. Repeat it for more.
    value_range
        The lowest and the highest value that an event may have. By default, the model's scale.
    reward_window
        The seconds after which a choice with no reward counts as 0. A later reward corrects that.
    access_log
        A file that gets a line for each request. It holds no ids.
    """
    from lacunar.estimator.rules.record import Rules
    from lacunar.server import run
    from lacunar.server.app import usual_log

    log = log or usual_log(model)

    def announce(address: str) -> None:
        loading.close()  # Progress bars end here.
        running.tell(f"Events and choices go to {log}.")
        note(f"Serving {model} at {address} (Ctrl-C stops it).")

    logger, handler = logging.getLogger("lacunar.server"), _Notes()
    logger.setLevel(logging.WARNING if running.quiet else logging.INFO)
    logger.addHandler(handler)
    try:
        with ExitStack() as loading:
            loading.enter_context(running.working())
            bandit = _bandit(policy, arm, running.parameters())
            run(
                model,
                host=host,
                port=port,
                workers=workers,
                token=token,
                log=log,
                policy=bandit,
                titles=titles,
                items=items,
                rules=Rules.of(where, max_per, deny=deny),
                value_range=value_range,
                access_log=access_log,
                reward_window=reward_window,
                on_ready=announce,
            )
    finally:
        logger.removeHandler(handler)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note("Warning: " * (record.levelno >= logging.WARNING) + record.getMessage())


def _bandit(name: str | None, arms: tuple[str, ...], settings: dict[str, Any]) -> "Policy | None":
    from lacunar.online.policies.collaborative import CollaborativeBandit

    name = name or ("thompson" if arms else "collaborative")
    if name == "none":
        if arms or settings:
            raise ParameterError("--arm and --set need a policy. Leave out --policy none.")
        return None
    follows_model = name in ("collaborative", "collaborative-bandit")
    policy = CollaborativeBandit() if follows_model else policy_named(name)
    apply_settings([policy], settings | ({"arms": arms} if arms else {}))
    if not follows_model and not policy.arms_:
        raise ParameterError(f"--policy {name} needs arms. Name each with --arm.")
    return policy
