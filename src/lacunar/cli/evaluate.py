"""`lacunar evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from lacunar.cli.modelling import Repeated, RunOptions
from lacunar.cli.output import PAGES, OutputOptions, check_destination
from lacunar.cli.reading import DataPath, ReadOptions
from lacunar.runtime.errors import ParameterError

if TYPE_CHECKING:
    from lacunar.data.table import Kind
    from lacunar.estimator.recommender import Recommender

_BASELINES = {"ratings": ["popular", "baseline"], "counts": ["popular"]}
_USUAL = {
    "ratings": ["item-knn", "soft-impute", "bayesian-mf", "implicit-als", "ease"],
    "counts": ["item-knn", "implicit-als", "ease", "spectral-filter"],
}
_ON_SCREEN = "rmse mae ndcg precision recall coverage fit_seconds score_seconds"


def evaluate(
    data: DataPath,
    /,
    *,
    model: Repeated = (),
    test: str | None = None,
    split: Literal["random", "k-fold", "leave-n-out", "time", "users"] | None = None,
    test_share: float = 0.2,
    folds: int = 5,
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
    test
        Test on this file, and train on all of DATA.
    split
        How to hold cells out. By default, at random within each user.
    test_share
        The share of cells, or of users, to hold out.
    folds
        The number of folds of k-fold.
    held_out
        The number of each user's cells for leave-n-out.
    seed
        The seed of the split.
    n
        The length of the lists that are judged.
    report
        Also write an HTML page with plots. -o NAME.html does the same.
    """
    from lacunar.selection.evaluation import Evaluation
    from lacunar.validation.splits import Split

    if writing.output is not None and writing.output.suffix.lower() in PAGES:
        report, writing = writing.output, OutputOptions(format=writing.format)
    writing.check(data, test, reading.titles)
    if report is not None:
        check_destination(report, data, test, reading.titles)
    chosen = (
        Split(split or "random", test_share, folds, held_out, seed) if split or not test else None
    )
    with running.working():
        needed = [entrant.expected_kind() for entrant in _entrants(model, {}, None).values()]
        table = reading.read(data, next(filter(None, needed), None))
        running.tell_of(table)
        tested = reading.read(test, table.kind) if test else None
        entrants = _entrants(model, running.parameters(), table.kind)
        evaluation = Evaluation.run(entrants, table, tested, chosen, n)
    running.tell(*evaluation.verdict())
    if report is not None:
        evaluation.report(report, title=f"Models compared on {Path(data).name}")
        running.tell(f"Wrote {report}.")
    board = evaluation.leaderboard().sort_values("ndcg", ascending=False, kind="stable")
    if writing.is_table():
        board = board[_ON_SCREEN.split()].dropna(axis=1, how="all")
    writing.write(board.reset_index())


def _entrants(
    names: tuple[str, ...], settings: dict[str, Any], kind: "Kind | None"
) -> dict[str, "Recommender"]:
    from lacunar.estimator.persistence.registry import command_name, find_class
    from lacunar.estimator.recommender import Recommender

    everyone = names if kind is None else [*_BASELINES[kind], *(names or _USUAL[kind])]
    classes = (find_class(name, Recommender) for name in everyone)
    models = {command_name(cls.__name__): cls() for cls in classes}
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
