"""Weights for choosing among candidates, by a softmax regression, or a logistic one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from lacunar.compute.kernel import Floats
from lacunar.runtime.threads import parallel_map, spans

T = TypeVar("T")
Derivatives = tuple[float, Floats, Floats]
"""A loss, its gradient and its Hessian."""

_MOST_STEPS, _TOL, _PIECE = 25, 1e-5, 20_000


class Choices(NamedTuple):
    """Each chooser's candidates. A candidate scores `offset + traits @ weights @ features`.

    `traits` is choosers × traits, and `features` choosers × candidates × features. An offset of
    -inf is a spare place. `taken` weighs each candidate that was chosen, and is 0 for the others.
    """

    traits: Floats
    features: Floats
    offsets: Floats
    taken: Floats


def fit_softmax(choices: Choices, prior: Floats, ridges: Floats, start: Floats) -> Floats:
    """Minimise `-Σ taken log softmax(scores) + ½ Σ ridges (weights - prior)²`.

    The weights are traits × features, flattened.
    """
    kept = np.flatnonzero(choices.taken.any(axis=1))
    pieces = parallel_map(
        lambda span: Choices(*(part.take(kept[span], 0) for part in choices)),
        spans(len(kept), _PIECE // choices.taken.shape[1]),
    )
    return _newton(_of_choices, pieces, prior, ridges, start)


def fit_logistic(
    inputs: Floats, counts: Floats, prior: Floats, ridges: Floats, start: Floats
) -> Floats:
    """As `fit_softmax`, for log-odds of `inputs @ weights`. `counts` has failures and successes."""

    def of_cases(cases: slice, weights: Floats) -> Derivatives:
        own, (failures, successes) = inputs[cases], counts[cases].T
        odds, trials = own @ weights, failures + successes
        surprises = np.logaddexp(0, odds)
        chances = np.exp(odds - surprises)
        scaled = own * np.sqrt(trials * chances * np.exp(-surprises))[:, None]
        loss = float(trials @ surprises - successes @ odds)
        return loss, (trials * chances - successes) @ own, scaled.T @ scaled

    return _newton(of_cases, spans(len(inputs), _PIECE), prior, ridges, start)


def _newton(
    derivatives: Callable[[T, Floats], Derivatives],
    pieces: Sequence[T],
    prior: Floats,
    ridges: Floats,
    start: Floats,
) -> Floats:
    def measure(weights: Floats) -> Derivatives:
        parts = parallel_map(lambda piece: derivatives(piece, weights), pieces)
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


def _of_choices(choices: Choices, weights: Floats) -> Derivatives:
    """The Hessian is Σ (traits traitsᵀ) ⊗ H, for H a chooser's own over the features alone."""
    traits, features, offsets, taken = choices
    n_choosers, n_traits = traits.shape
    own = (traits @ weights.reshape(n_traits, -1)).astype(features.dtype)
    scores, masses = offsets + (features @ own[..., None])[..., 0], taken.sum(axis=1, keepdims=True)
    scores -= scores.max(axis=1, keepdims=True)
    chances = np.exp(scores)
    totals = chances.sum(axis=1, keepdims=True)
    chances /= totals
    loss = np.sum(masses * np.log(totals), dtype=np.float64) - taken[taken > 0] @ scores[taken > 0]
    centred = features - chances[:, None] @ features
    gradient = -traits.T.astype(np.float64) @ (taken[:, None] @ centred)[:, 0]
    hessians = (centred * (masses * chances)[..., None]).mT @ centred
    pairs = (traits[:, :, None] * traits[:, None]).reshape(n_choosers, -1).astype(np.float64)
    blocks = (pairs.T @ hessians.reshape(n_choosers, -1)).reshape(n_traits, -1, *hessians.shape[1:])
    return float(loss), gradient.ravel(), blocks.swapaxes(1, 2).reshape(len(weights), -1)
