"""`lacunar evaluate`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from lacunar.cli.modelling import Flag, Repeated, RunOptions, parse_value
from lacunar.cli.output import PAGES, OutputOptions, check_destination
from lacunar.cli.reading import DataPath, ReadOptions
from lacunar.runtime.errors import ParameterError

if TYPE_CHECKING:
    from lacunar.estimator.recommender import Recommender

_BASELINES = {"ratings": ["popular", "baseline"], "counts": ["popular"]}
_USUAL = {
    "ratings": ["item-knn", "soft-impute", "bayesian-mf", "implicit-als", "ease"],
    "counts": ["item-knn", "implicit-als", "ease", "spectral-filter"],
}
_IN_BACKTEST = ["auto", "ease", "next-item"]
_ON_SCREEN = "rmse mae ndcg precision recall coverage lift fit_seconds score_seconds"


def evaluate(
    data: DataPath,
    /,
    *,
    model: Repeated = (),
    lists: Repeated = (),
    test: str | None = None,
    split: Literal["random", "k-fold", "leave-n-out", "time", "last", "users"] | None = None,
    horizon: str | None = None,
    cut: str | None = None,
    keep_seen: Flag = False,
    test_share: float | None = None,
    folds: int | None = None,
    held_out: int = 1,
    seed: int = 0,
    n: Annotated[int, Parameter(name="-n")] = 10,
    report: Path | None = None,
    running: RunOptions = RunOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: OutputOptions = OutputOptions(),
) -> None:
    """Compare models on held-out cells. The baselines always take part.

    Parameters
    ----------
    model
        A model to compare. Repeat it for more. --set applies to each that has the parameter, or
        as MODEL.NAME=VALUE to one.
    lists
        A file of user, rank and item: lists made elsewhere, to be judged too. Repeat it for more.
        It needs --test, or the --cut at which they were made.
    test
        Test on this file, and train on all of DATA.
    split
        How to hold cells out. By default it is a backtest (time or last) if the data's times allow
        one, and otherwise random within each user.
    horizon
        The length of a period, such as 28d, which implies --split time. next implies --split last.
        Models that have a horizon take this one, and with none they ignore time.
    cut
        The date of the first cut, which implies --split time. By default, the last period is held
        out.
    keep_seen
        Judge lists of everything that users take, repeats included, and not of new items alone.
    test_share
        The share of cells, or of users, to hold out. By default, 0.2.
    folds
        The number of folds of k-fold (by default 5), or of periods (by default 1).
    held_out
        The number of each user's cells for leave-n-out.
    seed
        The seed of the split.
    n
        The length of the lists that are judged.
    report
        Also write an HTML page with plots. -o NAME.html does the same.
    """
    from lacunar.io.formats.databases import takes_query
    from lacunar.selection.evaluation import Evaluation, folds_of
    from lacunar.validation.splits import Split

    if writing.output is not None and writing.output.suffix.lower() in PAGES:
        report, writing = writing.output, OutputOptions(format=writing.format)
    writing.check(data, test, reading.titles, *lists)
    if report is not None:
        check_destination(report, data, test, reading.titles, *lists)
    ahead = "auto" if horizon is None else parse_value(horizon)
    period = None if test or ahead in ("auto", "next", None) else ahead
    if split is None and (cut or (horizon and ahead is not None and not test)):
        split = "last" if ahead == "next" else "time"
    asked = Split(
        split or "random", test_share, folds, held_out, seed, period, cut and parse_value(cut)
    )
    # A number is a count of steps, which a split takes and a model does not.
    shared = {} if isinstance(ahead, int | float) else {"horizon": ahead}
    with running.working():
        needed = [entrant.expected_kind() for entrant in _entrants(model, {}, {}).values()]
        table = reading.read(data, next(filter(None, needed), None))
        running.tell_of(table)
        testing = reading if takes_query(test) else replace(reading, query=None)
        tested = testing.read(test, table.kind) if test else None
        chosen = asked if split else None
        if not (split or test):
            suited = Split.suited_to(table).method  # A last basket is not a share.
            chosen = asked if suited == "last" and test_share else replace(asked, method=suited)
        if chosen and not test:
            running.tell(f"Held out {chosen.describe(table)}.")
            is_backtest = chosen.method in ("time", "last")
        else:
            is_backtest = all(fold.is_backtest for fold in folds_of(table, tested, chosen)[1])
        if is_backtest and not model:
            shared["half_life"] = "auto"
        names = model or (_IN_BACKTEST if is_backtest else _USUAL[table.kind])
        entrants = {
            **_entrants(names, shared, running.parameters(), _BASELINES[table.kind]),
            **{name: Path(name) for name in lists},
        }
        evaluation = Evaluation.run(entrants, table, tested, chosen, n, keep_seen=keep_seen)
    running.tell(*evaluation.verdict())
    if report is not None:
        evaluation.report(report)
        running.tell(f"Wrote {report}.")
    board = evaluation.leaderboard().sort_values("ndcg", ascending=False, kind="stable")
    if writing.is_table():
        board = board[_ON_SCREEN.split()].dropna(axis=1, how="all")
    writing.write(board.reset_index())


def _entrants(
    names: Sequence[str],
    shared: dict[str, Any],
    settings: dict[str, Any],
    baselines: Sequence[str] = (),
) -> dict[str, "Recommender"]:
    """Make the models. Those in `names` take what they can of `shared`, before `settings`."""
    from lacunar.estimator.persistence.registry import command_name, find_class
    from lacunar.estimator.recommender import Recommender

    models = {}
    for entrant in *baselines, *names:
        model = find_class(entrant, Recommender)()
        own = shared.keys() & model.get_params() if entrant in names else ()
        models[command_name(type(model).__name__)] = model.set_params(**{k: shared[k] for k in own})
    for key, value in settings.items():
        owner, _, name = key.rpartition(".")
        if owner:
            takers = [m for m in models.values() if type(m) is find_class(owner, Recommender)]
        else:
            takers = [m for m in models.values() if name in m.get_params()]
        if not takers:
            raise ParameterError(f"--set {key} applies to none of {', '.join(models)}.")
        for model in takers:
            model.set_params(**{name: value})
    return models
