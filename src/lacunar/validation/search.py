"""A cheap search for the best setting on a grid, for scores with one broad peak."""

from collections.abc import Callable, Sequence

Point = tuple[int, ...]


def climb(score: Callable[[Point], float], reach: Sequence[int], *, min_gain: float = 0.0) -> Point:
    """Walk uphill from the origin along one axis at a time, and return the best point.

    Axis a runs from `-reach[a]` to `reach[a]`. A step must gain more than `min_gain` times the
    score. No point is scored twice.

    >>> climb(lambda p: -((p[0] - 2) ** 2) - (p[1] + 9) ** 2, reach=[5, 3])
    (2, -3)
    """
    best = (0,) * len(reach)
    scores = {best: score(best)}
    moved = True
    while moved:
        moved = False
        for axis, limit in enumerate(reach):
            for step in 1, -1:
                while abs(best[axis] + step) <= limit:
                    point = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                    if point not in scores:
                        scores[point] = score(point)
                    if scores[point] - scores[best] <= min_gain * abs(scores[best]):
                        break
                    best, moved = point, True
    return best
