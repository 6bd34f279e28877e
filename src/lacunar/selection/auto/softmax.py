"""Weights for choosing among candidates, by a softmax regression."""

from typing import NamedTuple

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.runtime.threads import parallel_map, spans

_MOST_STEPS, _TOL, _PIECE = 25, 1e-5, 10_000


class Choices(NamedTuple):
    """Each chooser's candidates. A candidate scores `offset + features @ weights`.

    `features` is choosers × candidates × features. An offset of -inf is a spare place. `taken`
    weighs each candidate that was chosen, and is 0 for the others.
    """

    features: Floats
    offsets: Floats
    taken: Floats

    def scores(self, weights: Floats) -> Floats:
        """Return each candidate's score."""
        sums = self.features.reshape(-1, len(weights)) @ weights.astype(self.features.dtype)
        return self.offsets + sums.reshape(self.offsets.shape)


def fit_softmax(choices: Choices, prior: Floats, ridges: Floats, start: Floats) -> Floats:
    """Minimise `-Σ taken log softmax(scores) + ½ Σ ridges (weights - prior)²` by Newton steps."""
    kept = np.flatnonzero(choices.taken.any(axis=1))
    pieces = parallel_map(
        lambda span: Choices(*(part.take(kept[span], 0) for part in choices)),
        spans(len(kept), max(_PIECE // choices.taken.shape[1], 1)),
    )

    def measure(weights: Floats) -> tuple[float, Floats, Floats]:
        parts = parallel_map(lambda piece: _derivatives(piece, weights), pieces)
        pull = ridges * (weights - prior)
        terms = zip((pull @ (weights - prior) / 2, pull, np.diag(ridges)), *parts, strict=True)
        loss, gradient, hessian = (np.sum(own, axis=0) for own in terms)
        return float(loss), gradient, hessian

    weights, (loss, gradient, hessian), length = start, measure(start), 1.0
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step <= _TOL * loss:
            break
        tried = measure(weights - length * step)
        if tried[0] <= loss:
            weights, (loss, gradient, hessian), length = weights - length * step, tried, 1.0
        else:
            length /= 4
    return weights


def _derivatives(choices: Choices, weights: Floats) -> tuple[float, Floats, Floats]:
    features, _, taken = choices
    scores, masses = choices.scores(weights), taken.sum(axis=1, keepdims=True)
    scores -= scores.max(axis=1, keepdims=True)
    chances = np.exp(scores)
    totals = chances.sum(axis=1, keepdims=True)
    chances /= totals
    loss = np.sum(masses * np.log(totals), dtype=np.float64) - taken[taken > 0] @ scores[taken > 0]
    centred = (features - chances[:, None] @ features).reshape(-1, len(weights))
    scaled = centred * np.sqrt(masses * chances).reshape(-1, 1)
    return (
        float(loss),
        -(taken.ravel() @ centred).astype(np.float64),
        (scaled.T @ scaled).astype(np.float64),
    )
