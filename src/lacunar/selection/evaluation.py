"""Comparing recommenders on held-out cells."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.data.labels import Labels
from lacunar.data.table import Table
from lacunar.estimator import held_out
from lacunar.estimator.inputs import new_cells_for, training_table
from lacunar.estimator.persistence.registry import find_class
from lacunar.estimator.recommender import Recommender
from lacunar.report.wording import compared
from lacunar.runtime.errors import ParameterError, listed
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import Count, check_value
from lacunar.runtime.progress import track
from lacunar.selection import metrics
from lacunar.selection.baselines import BESTSELLERS, BUY_AGAIN, by_hand
from lacunar.selection.given_lists import GivenLists, are_lists
from lacunar.selection.metrics import BY_ITEM, ERRORS, METRICS
from lacunar.validation.bootstrap import Ratio, interval, resampled
from lacunar.validation.folds import Fold, given_fold
from lacunar.validation.splits import Method, Split

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class Record:
    """One model's metrics, pooled over the folds, and its mean seconds for a fold."""

    ratios: dict[str, Ratio] = field(default_factory=dict)
    fit_seconds: float = 0.0
    score_seconds: float = 0.0
    summary: str = ""
    kind: str = ""  # The model's class. Lists made elsewhere have none.

    def add(self, ratios: dict[str, Ratio], fold: Fold, whole: tuple[Labels, Labels]) -> None:
        """Pool one more fold. Periods weigh alike, and a user in several of them is one unit."""
        sides = fold.labels if fold.is_backtest else None
        places = sides and [side.find(own) for side, own in zip(whole, sides, strict=True)]
        for name, ratio in ratios.items():
            if places:
                at, size = places[name in BY_ITEM], len(whole[name in BY_ITEM]) + 1
                parts = (np.bincount(at[: len(part)] + 1, part, size) for part in ratio[:2])
                total = ratio[1].sum() or 1
                ratio = Ratio(next(parts) / total, next(parts) / total, *ratio[2:])
            self.ratios[name] = self.ratios[name].plus(ratio) if name in self.ratios else ratio


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Several models' results on the same held-out cells. Make one with `Evaluation.run`.

    Parameters
    ----------
    records
        Each model's pooled metrics and times, by its name.
    table, split, n, n_test_cells
        The table, how it was divided, the length of the lists, and the number of test cells.
    keep_seen
        Whether repeats count.
    """

    records: dict[str, Record]
    table: Table
    split: Split | None
    n: int
    n_test_cells: int
    keep_seen: bool = False

    @classmethod
    def run(
        cls,
        models: Any,
        table: Any,
        test: Any = None,
        split: Split | Method | None = None,
        n: int = 10,
        *,
        keep_seen: bool = False,
    ) -> "Evaluation":
        """Fit and measure each model.

        Parameters
        ----------
        models, table, test, split, n, keep_seen
            As in `lacunar.evaluate`.
        """
        check_value("n", n, Count)
        named = named_models(models)
        fitted = [model for model in named.values() if isinstance(model, Recommender)]
        strictest = min(fitted or by_hand().values(), key=lambda model: len(model.kinds))
        table = training_table(table, None, strictest.kinds, type(strictest).__name__)
        split, folds = folds_of(table, test, split, keep_seen=keep_seen)
        if len(fitted) < len(named) and split and (split.cut is None or (split.n_folds or 1) > 1):
            raise ParameterError(
                "Lists made elsewhere need the lines that came after them: give test= / --test, or "
                "a split by time with their cut."
            )
        records, n_folds, n_test_cells, whole = (
            defaultdict[str, Record](Record),
            0,
            0,
            (table.rows, table.columns),
        )
        for fold in folds:
            n_folds, n_test_cells = n_folds + 1, n_test_cells + fold.test.size
            whole = whole if split else fold.labels or whole
            entrants = named | {
                k: m for k, m in by_hand().items() if fold.is_backtest and k not in named
            }
            for name, entrant in track(entrants.items(), "Evaluating"):
                if isinstance(entrant, GivenLists):
                    lists = entrant.judge(fold, n, keep_seen=keep_seen)
                    ratios = metrics.measure_lists(fold.train, fold.test, lists)
                else:
                    model = (
                        entrant.clone() if split is None or fold.is_backtest else _timeless(entrant)
                    )
                    ratios = _measure(
                        model, fold, n, keep_seen, split.random_state if split else 0, records[name]
                    )
                records[name].add(ratios, fold, whole)
        for record in records.values():
            record.fit_seconds /= n_folds
            record.score_seconds /= n_folds
        return cls(dict(records), table, split, n, n_test_cells, keep_seen)

    def leaderboard(self) -> "pd.DataFrame":
        """Return one row for each model, indexed by its name. See `lacunar.evaluate`."""
        import pandas as pd

        lines = {
            name: {m: record.ratios[m].value if m in record.ratios else np.nan for m in METRICS}
            | {"fit_seconds": record.fit_seconds, "score_seconds": record.score_seconds}
            for name, record in self.records.items()
        }
        board = pd.DataFrame.from_dict(lines, orient="index").rename_axis("model")
        for metric in "rmse", "ndcg":
            spans = self.intervals(metric).drop(columns=metric)
            board = board.join(spans.add_prefix(f"{metric}_"))
        return board

    def intervals(self, metric: str) -> "pd.DataFrame":
        """Return each model's `metric` with its 95% bootstrap interval, from `low` to `high`.

        `gap_low` to `gap_high` is the interval of its difference from the best model, on the
        same resamples. If that holds 0, the test cells do not tell the two apart.

        Parameters
        ----------
        metric
            Any metric of the leaderboard but coverage.
        """
        import pandas as pd

        check_value("metric", metric, metrics.Resampled)
        draws = self._draws(metric)
        values = {name: self.records[name].ratios[metric].value for name in draws}
        best = (min if metric in ERRORS else max)(values, key=values.__getitem__, default="")
        lines = [
            [values[n], *interval(own), *interval(own - draws[best])] for n, own in draws.items()
        ]
        fields = [metric, "low", "high", "gap_low", "gap_high"]
        return pd.DataFrame(lines, pd.Index(list(draws), name="model"), fields, float)

    def difference(
        self, first: str, second: str, metric: str = "ndcg"
    ) -> tuple[float, float, float]:
        """Return `first`'s metric minus `second`'s, and the ends of its paired 95% interval.

        Parameters
        ----------
        first, second, metric
            Two models' names on the leaderboard, and a metric as for `intervals`.
        """
        check_value("metric", metric, metrics.Resampled)
        draws = self._draws(metric)
        for name in {first, second} - draws.keys():
            raise ParameterError(f"{name!r} has no {metric}. These do: {listed(list(draws), 20)}.")
        a, b = (self.records[name].ratios[metric].value for name in (first, second))
        return a - b, *interval(draws[first] - draws[second])

    def verdict(self) -> list[str]:
        """Say in a sentence each which model has the best lists, and the best predictions."""
        sentences = []
        for metric, prize in ("ndcg", f"lists, by nDCG@{self.n}"), ("rmse", "ratings, by RMSE"):
            spans = self.intervals(metric).dropna().sort_values(metric, ascending=metric in ERRORS)
            if len(spans) > 1:
                best, rest = spans.index[0], spans.iloc[1:]
                level = rest.index[(rest.gap_low.round(12) <= 0) & (rest.gap_high.round(12) >= 0)]
                tail = f"not clearly ahead of {', '.join(level)}" if len(level) else "clearly ahead"
                sentences.append(f"Best {prize}: {best}, {tail}.")
        return self._against_hand() + sentences

    def _against_hand(self) -> list[str]:
        board = self.leaderboard()
        if BESTSELLERS not in board.index or board.ndcg.isna().all():
            return []
        best = board.drop([BESTSELLERS, BUY_AGAIN]).sort_values("ndcg", ascending=False).iloc[0]
        first, second = (compared(best.ndcg, board.ndcg[name]) for name in (BESTSELLERS, BUY_AGAIN))
        task = (
            "everything that returning users took"
            if self.keep_seen
            else "what returning users took that was new to them"
        )
        sentences = [
            f"On {task}, {best.name} was {first} recent bestsellers, and {second} buy-it-again."
        ]
        if not np.isnan(best.lift):
            lifts = (
                f"{best.lift:.1f}, against {best.active_lift:.1f} for mailing the most active users"
            )
            sentences.append(f"Its audiences had a lift of {lifts}.")
        return sentences

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one HTML page, with plots, that needs no network.

        Parameters
        ----------
        path, title
            The file to write, and the page's heading. By default it names the data.
        """
        from lacunar.report.leaderboard_page import write_report

        write_report(self, path, title, (BESTSELLERS, BUY_AGAIN))

    def __repr__(self) -> str:
        return f"<Evaluation of {listed(list(self.records))} on {self.n_test_cells:,} cells>"

    def _draws(self, metric: str) -> dict[str, Floats]:
        if metric not in self._known_draws:
            ratios = {n: r.ratios[metric] for n, r in self.records.items() if metric in r.ratios}
            seed = self.split.random_state if self.split else 0
            draws = resampled(list(ratios.values()), seed) if ratios else np.empty(0)
            self._known_draws[metric] = dict(zip(ratios, draws, strict=True))
        return self._known_draws[metric]

    @cached_property
    def _known_draws(self) -> dict[str, dict[str, Floats]]:
        return {}


def evaluate(
    models: Any,
    table: Any,
    test: Any = None,
    split: Split | Method | None = None,
    n: int = 10,
    *,
    keep_seen: bool = False,
) -> "pd.DataFrame":
    """Fit a copy of each model on part of `table`, and measure it on the rest.

    Parameters
    ----------
    models
        A recommender, a list of them or of their names, or a mapping from a name to each. In a
        mapping, a frame or a path of user, rank and item holds lists that were made elsewhere.
    table, test
        Anything that `lacunar.read` takes. With `test`, all of `table` is for training.
    split
        A `Split`, or the name of its method. By default it is a backtest if the table's times allow
        one, and otherwise a random fifth of each user's cells.
    n
        The length of the lists that are judged.
    keep_seen
        Judge lists of everything that users take, repeats included, and not of new items alone.

    Returns
    -------
    One row for each model, indexed by its name: rmse, mae, precision, recall, hit_rate, ndcg,
    map, mrr, coverage, popularity_bias, lift, active_lift, fit_seconds and score_seconds. Then come
    the 95% intervals of rmse and ndcg, as `Evaluation.intervals` gives them. A model that only
    ranks has no rmse or mae. In a backtest, "Recent bestsellers" and "Buy it again" come last.
    """
    return Evaluation.run(models, table, test, split, n, keep_seen=keep_seen).leaderboard()


def named_models(models: Any) -> dict[str, Recommender | GivenLists]:
    """Name each model by its class, or by its parameters too where classes repeat."""
    if isinstance(models, Mapping):
        return {
            str(name): GivenLists(str(name), model) if are_lists(model) else as_model(model)
            for name, model in models.items()
        }
    is_list = isinstance(models, Iterable) and not isinstance(models, str)
    if not (chosen := [as_model(model) for model in (models if is_list else [models])]):
        raise ParameterError("Give at least one model.")
    classes, named = Counter(map(type, chosen)), dict[str, Recommender | GivenLists]()
    for number, model in enumerate(chosen, 1):
        name = type(model).__name__ if classes[type(model)] == 1 else repr(model.clone())
        named[f"{name} #{number}" if name in named else name] = model
    return named


def as_model(model: Any) -> Recommender:
    """Return a recommender, given it, its class or its name."""
    model = find_class(model, Recommender) if isinstance(model, str) else model
    model = model() if isinstance(model, type) else model
    if not isinstance(model, Recommender):
        raise ParameterError(f"{listed([model])} is not a recommender.")
    model.check_params()
    return model


def folds_of(
    table: Table, test: Any, split: Split | Method | None, *, keep_seen: bool = False
) -> tuple[Split | None, Iterable[Fold]]:
    """Return the split that the arguments ask for, if any, and the folds."""
    if test is None:
        split = Split(split) if isinstance(split, str) else split or Split.suited_to(table)
        return split, split.folds(table)
    if split is not None:
        raise ParameterError("Give a test table or a split, not both.")
    return None, [given_fold(table, new_cells_for(table, test), keep_seen=keep_seen)]


def _timeless(model: Recommender) -> Recommender:
    """Cells that are hidden at random are no one's next, so "auto" must not take a horizon."""
    return (
        model.clone(horizon=None) if model.get_params().get("horizon") == "auto" else model.clone()
    )


def _measure(
    model: Recommender, fold: Fold, n: int, keep_seen: bool, seed: int, record: Record
) -> dict[str, Ratio]:
    start = time.perf_counter()
    model.fit(fold.train)
    record.fit_seconds += (fitted := time.perf_counter()) - start
    if fold.known is not None:
        model.update(fold.known)
    record.summary, record.kind = model.summary(), type(model).__name__
    with model.working():
        errors = metrics.measure_errors(model, fold.test) if model.predicts_ratings else {}
        lists = held_out.lists(model, fold.judged, n, keep_seen=keep_seen)
        record.score_seconds += time.perf_counter() - fitted
        # A shop mails all of its customers, and not only those who will come back.
        rows = np.arange(fold.train.shape[0], dtype=np.int32) if fold.is_backtest else lists.rows
        lifts = metrics.measure_lift(model, fold.test, rows, seed)
        return errors | metrics.measure_lists(fold.train, fold.test, lists) | lifts
