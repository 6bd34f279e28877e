"""The search for the setting with the highest score: on a grid, uphill, or along a path."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from lacunar.runtime.progress import track

S = TypeVar("S")

# The least relative gain that a climb follows. Judgements: less is mostly the hold-out's noise.
ERROR_GAIN, NDCG_GAIN = 2e-4, 2e-3


class Axis(NamedTuple):
    """The `values` of one parameter, in order, and the position at which a climb will `start`."""

    values: Sequence[Any]
    start: int = 0

    @classmethod
    def geometric(cls, centre: float, ratio: float, reach: int) -> "Axis":
        """Start at `centre`, with `reach` steps of `ratio` each way."""
        return cls([centre * ratio**step for step in range(-reach, reach + 1)], reach)

    def unless(self, given: Any) -> "Axis":
        """Return this axis if `given` is "auto", and otherwise one with only that value."""
        return self if given == "auto" else Axis([given])


class Search(Generic[S]):
    """Scores settings, each at most once. The strategies are `grid`, `climb` and `path`.

    Parameters
    ----------
    score
        Fits a setting, which must be hashable, and judges it. Higher is better.

    Attributes
    ----------
    scores
        Of every setting that was tried, in that order.
    n_idle
        On a path, the number of steps since the last worthwhile gain.
    """

    def __init__(self, score: Callable[[S], float]) -> None:
        self._score, self.n_idle = score, 0
        self.scores: dict[S, float] = {}

    def score(self, setting: S) -> float:
        """Return the score of `setting`."""
        if setting not in self.scores:
            self.scores[setting] = self._score(setting)
        return self.scores[setting]

    def grid(self, settings: Iterable[S], label: str) -> S:
        """Return the first best of all `settings`. `label` names the progress bar."""
        return max(track(settings, label), key=self.score)

    def climb(self: "Search[tuple[Any, ...]]", *axes: Axis, min_gain: float) -> tuple[Any, ...]:
        """Walk uphill along one of the `axes` at a time. A setting has a value from each.

        A step must gain more than `min_gain` times the score. It suits one broad peak.

        >>> search = Search(lambda point: -((point[0] - 2) ** 2) - point[1])
        >>> search.climb(Axis(range(5)), Axis.geometric(1.0, 2.0, 3), min_gain=0)
        (2, 0.125)
        """

        def at(places: list[int]) -> tuple[Any, ...]:
            return tuple(axis.values[k] for axis, k in zip(axes, places, strict=True))

        best, moved = [axis.start for axis in axes], True
        while moved:
            moved = False
            for number, axis in enumerate(axes):
                for step in 1, -1:
                    while 0 <= (k := best[number] + step) < len(axis.values):
                        here, places = self.score(at(best)), [*best]
                        places[number] = k
                        if self.score(at(places)) - here <= min_gain * abs(here):
                            break
                        best, moved = places, True
        return at(best)

    def path(
        self, settings: Iterable[S], label: str, *, patience: int, margin: Callable[[float], float]
    ) -> S:
        """Try `settings` in order, until `patience` in a row fail to beat the best. Return that.

        A setting must gain more than `margin(best score)`. `label` names the progress bar.
        """
        steps = track(settings, label, open_ended=True)
        reached = self.score(best := next(steps))
        for setting in steps:
            self.n_idle += 1
            if self.score(setting) > reached + margin(reached):
                best, reached, self.n_idle = setting, self.score(setting), 0
            if self.n_idle >= patience:
                break
        return best
