"""The lists and audiences that a shop would make by hand, and how a model does beside them."""

from dataclasses import dataclass

import numpy as np

from lacunar.compute.kernel import Floats, Indices
from lacunar.estimator import held_out
from lacunar.estimator.recommender import Recommender
from lacunar.models.baselines.buy_again import BuyAgain
from lacunar.models.baselines.popular import Popular
from lacunar.report.wording import compared
from lacunar.selection.metrics import measure_lift
from lacunar.validation.hold_out import HoldOut

BESTSELLERS, BUY_AGAIN = "Recent bestsellers", "Buy it again"

_MANY_REPEATS = 0.15  # A judgement: from this share on, a user should hear of `keep_seen`.


def by_hand() -> dict[str, Recommender]:
    """Return the two unfitted baselines of every backtest."""
    return {BESTSELLERS: Popular(half_life="auto"), BUY_AGAIN: BuyAgain()}


@dataclass(frozen=True)
class Backtest:
    """A mix and the baselines, on what some users took after a cut.

    Attributes
    ----------
    new, with_repeats
        nDCG@10 of the mix, of recent bestsellers and of buy-it-again.
    lifts
        Of the mix's audiences and of the most active users, if there is a horizon.
    repeats
        The share of what was taken that the user had had before.
    loses_on_new, loses_on_repeats
        The better baseline is ahead by more than two standard errors.
    """

    n_users: int
    new: list[float]
    with_repeats: list[float]
    lifts: list[float]
    repeats: float
    loses_on_new: bool
    loses_on_repeats: bool

    @classmethod
    def of(cls, model: Recommender, fold: HoldOut, rows: Indices, has_horizon: bool) -> "Backtest":
        """Judge `model`, which was fitted to the fold's training cells, on the users in `rows`."""
        models = [model, *(baseline.fit_table(model.table_) for baseline in by_hand().values())]
        test = fold.test.keep(np.isin(fold.test.row_indices(), rows))
        new, everything = (
            [held_out.lists(m, test, 10, keep_seen=k) for m in models] for k in (False, True)
        )
        values = [[lists.hits.ndcg for lists in task] for task in (new, everything)]
        repeats = 1 - new[0].relevant.size / max(everything[0].relevant.size, 1)
        lifts = (
            measure_lift(model, fold.test, fold.asked, model.random_state) if has_horizon else {}
        )
        means = ([float(own.sum() / max(len(own), 1)) for own in task] for task in values)
        return cls(
            len(rows),
            next(means),
            next(means),
            [float(np.nan_to_num(lift.value)) for lift in lifts.values()],
            repeats,
            _is_clearly_behind(values[0][0], values[0][1]),
            repeats > 0 and _is_clearly_behind(values[1][0], values[1][2]),
        )

    def figures(self) -> list[tuple[str, str, float]]:
        """Return each model's name, metric and value."""
        names = "TimeMix", BESTSELLERS, BUY_AGAIN
        tables = (
            ("ndcg", names, self.new),
            ("ndcg_with_repeats", names, self.with_repeats if self.repeats else []),
            ("lift", ("TimeMix", "Most active users"), self.lifts),
        )
        return [
            (n, metric, v)
            for metric, own, values in tables
            for n, v in zip(own, values, strict=False)
        ]

    def verdict(self) -> list[str]:
        """Say how the lists stood to the baselines, and what followed from that."""
        verdict = f"Lists of new items were {compared(*self.new[:2])} recent bestsellers"
        if self.repeats:
            verdict += f", and with repeats {compared(*self.with_repeats[::2])} buy-it-again"
        lines = [f"{verdict}."]
        lines += ["New items are therefore ranked as recent bestsellers."] * self.loses_on_new
        lines += ["Repeats are therefore ranked by their number."] * self.loses_on_repeats
        return lines

    def lines(self) -> list[str]:
        """Say it in a table and a few sentences."""
        heading = f"Backtest on {self.n_users:,} users, nDCG@10:"
        lines = [f"{heading:36}new items" + "  with repeats" * bool(self.repeats)]
        for name, new, both in zip(
            ("TimeMix", BESTSELLERS, BUY_AGAIN), self.new, self.with_repeats, strict=True
        ):
            lines.append(f"  {name:34}{new:9.4f}" + f"{both:14.4f}" * bool(self.repeats))
        lines += self.verdict()
        if self.repeats >= _MANY_REPEATS:
            lines.append(
                f"{self.repeats:.0%} of what users took were repeats, which default lists leave "
                "out. See keep_seen= / --keep-seen and only_seen= / --only-seen."
            )
        if self.lifts:
            lines.append(
                "Audiences had a lift of {:.1f}, and the most active users {:.1f}.".format(
                    *self.lifts
                )
            )
        return lines


def _is_clearly_behind(own: Floats, other: Floats) -> bool:
    gaps = other - own
    return len(gaps) > 1 and bool(gaps.mean() > 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)))
