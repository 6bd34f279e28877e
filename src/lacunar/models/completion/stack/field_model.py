"""One field's model: a mix of its guesses, corrected by trees and by a smooth surface."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls

from lacunar.compute.kernel import Floats, Offsets
from lacunar.models.completion.stack.cases import Cases
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.forest import Forest
from lacunar.models.completion.stack.guesses import Clues, Gaussians, Guesser, Guesses
from lacunar.models.completion.stack.held_out import HeldOut
from lacunar.models.completion.stack.joint import N_FOLDS
from lacunar.models.completion.stack.relations import Relation
from lacunar.models.completion.stack.sheet import Sheet
from lacunar.models.completion.stack.spread import GRID, Spread
from lacunar.models.completion.stack.surface import Surface

# Judgements. Trees read this many columns, need this many cells, and see this many classes.
_MOST_INPUTS, _LEAST_CASES, _MOST_CLASSES = 24, 30, 10
# The gates' weights are pulled together, and a correction's share to 0, as by this many cells.
_POOLING, _CAUTION = 10.0, 8.0
# A judgement. Logarithms that spread more than this are of unlike things, such as rates among
# totals, and the small ones must still count.
_STEEPEST = 2.0
_REACH = 0.6  # Of the surface's bumps: the inverse of their width, in standard deviations.


@dataclass(frozen=True)
class FieldModel:
    """Stacked regression (Breiman, 1996), learned on cells that were hidden as the holes are.

    Attributes
    ----------
    weights
        Of each guess under each gate.
    inputs
        The encoded columns that the corrections read.
    shares
        Of the forest's correction and the surface's.
    quantiles
        Of the held-out errors, each over its `spread`.
    """

    guesser: Guesser
    weights: Floats
    inputs: Offsets
    forest: Forest | None
    surface: Surface | None
    shares: Floats
    spread: Spread
    quantiles: Floats
    held_out: HeldOut

    @classmethod
    def fit(
        cls,
        clues: Clues,
        j: int,
        relation: Relation | None,
        blocks: Offsets,
        most_cases: int,
        random: np.random.Generator,
    ) -> Self:
        """Learn field `j`. The rows of one of the `blocks` are held out together."""
        sheet = clues.sheet
        cases = Cases.held_out(sheet, j, most_cases, random)
        guesser, known = Guesser.fit(clues, j, cases)
        rows, domain = cases.gaps.rows, sheet.encoding.domains[j]
        truth, blocks = sheet.values[rows, j], blocks[rows]
        targets = sheet.encoding.targets(j, truth) - guesser.usual
        # Errors count in the field's own units, but the largest must not settle everything.
        stress = np.ones(len(rows))
        for _ in range(2):
            weights = _mix(known, targets, stress)
            mixed = _mixed(known, weights)
            spread = Spread.fit(_signs(known, mixed), targets - mixed)
            if not domain.is_nominal:
                steepness = domain.side * min(domain.spread, _STEEPEST)
                slope = np.exp(steepness * np.clip(mixed[:, 0], -3, 3))
                stress = slope / spread.predict(_signs(known, mixed))
                stress[cases.n_typical :] /= 2
                stress /= stress.mean()
        inputs, scales = _relevant(clues.gaussians, sheet.encoding.own(j))
        model = cls(guesser, weights, inputs, None, None, np.zeros(2), spread, GRID, HeldOut())
        if cases.n_typical >= _LEAST_CASES:
            residuals = targets - mixed
            forest, by_trees = Forest.grow(
                model._table(known, mixed), residuals, stress, blocks, random
            )
            # The surface is not shown the guesses: beside the columns, they betray their fold.
            surface, by_surface = Surface.fit(
                known.columns[:, inputs], scales, residuals, stress, blocks % N_FOLDS, random
            )
            corrections = np.stack([by_trees, by_surface], axis=2)
            shares = _shares(corrections, residuals, stress)
            mixed = mixed + corrections @ shares
            model = replace(
                model,
                forest=forest if shares[0] else None,
                surface=surface if shares[1] else None,
                shares=shares,
            )
        typical = slice(cases.n_typical)
        # The weights were chosen on these cells, which flatters them by about this much.
        n_free = np.count_nonzero(weights.any(axis=1)) + np.count_nonzero(model.shares)
        flattery = 1 + n_free / cases.n_typical
        spread = Spread.fit(_signs(known, mixed), targets - mixed)
        ratios = flattery * (targets - mixed)[:, 0] / spread.predict(_signs(known, mixed))
        model = replace(
            model, spread=spread, quantiles=np.quantile(ratios[typical], GRID, method="weibull")
        )
        forecast = model._forecast(sheet, known, mixed)
        if relation:
            forecast = relation.settle(forecast, sheet.values[rows], cases.hidden)
        by_row = known.guesses[typical, :, 0] + guesser.usual
        return replace(model, held_out=HeldOut.of(sheet, j, cases, forecast.take(typical), by_row))

    def predict(self, clues: Clues, rows: Offsets, relation: Relation | None = None) -> Forecast:
        """Forecast this field's holes in some rows."""
        known = self.guesser.guess(clues, Cases.of_holes(clues.sheet, rows))
        mixed = _mixed(known, self.weights)
        if self.forest:
            mixed = mixed + self.shares[0] * self.forest.predict(self._table(known, mixed))
        if self.surface:
            mixed = mixed + self.shares[1] * self.surface.predict(known.columns[:, self.inputs])
        sheet = clues.sheet
        forecast = self._forecast(sheet, known, mixed)
        if relation:
            return relation.settle(forecast, sheet.values[rows], sheet.holes[rows])
        return forecast

    def is_coherent(self, clues: Clues) -> bool:
        """Say whether a loaded model's trees are sound, and it can forecast a cell."""
        row = np.zeros(1, np.int64)
        known = self.guesser.guess(clues, Cases.of_holes(clues.sheet, row))
        mixed = _mixed(known, self.weights)
        if self.forest and not self.forest.is_coherent(
            self._table(known, mixed).shape[1], mixed.shape[1]
        ):
            return False
        forecast = self.predict(clues, row)
        return self.quantiles.shape == GRID.shape and bool(np.isfinite(forecast.fills()).all())

    def _forecast(self, sheet: Sheet, known: Guesses, mixed: Floats) -> Forecast:
        return Forecast(
            sheet.encoding.domains[self.guesser.field],
            mixed + self.guesser.usual,
            self.spread.predict(_signs(known, mixed)),
            self.quantiles,
            known.persistence,
        )

    def _table(self, known: Guesses, mixed: Floats) -> Floats:
        parts = known.columns[:, self.inputs], _linear(known, mixed), known.doubts, known.context
        return np.hstack(parts)


def _relevant(gaussians: Gaussians, own: slice) -> tuple[Offsets, Floats]:
    """Choose the columns that say most about a field, and weigh each by how much."""
    covariance = gaussians.rows.covariance
    others = np.delete(np.arange(len(covariance)), own)
    towards = covariance[others, own]
    slopes = np.linalg.solve(covariance[np.ix_(others, others)], towards)
    relevance = np.linalg.norm(slopes, axis=1) + np.linalg.norm(towards, axis=1) / 4 + 0.02
    best = np.argsort(-relevance, kind="stable")[:_MOST_INPUTS]
    scales = np.sqrt(relevance[best])
    return others[best], _REACH * scales / (np.linalg.norm(scales) or 1)


def _linear(known: Guesses, mixed: Floats) -> Floats:
    """Return the mix, and for a number how each guess departs from it."""
    if mixed.shape[1] > 1:
        return mixed[:, :_MOST_CLASSES]
    return np.hstack([mixed, known.guesses[:, 0] - mixed])


def _signs(known: Guesses, mixed: Floats) -> Floats:
    """Return what may foretell a large error: doubts, the level, and guesses that disagree."""
    level = np.clip(mixed[:, 0], -3, 3)
    discord = np.abs(known.guesses[:, 0] - mixed[:, :1]).mean(axis=1)
    return np.column_stack([known.doubts, level, level**2, np.log(discord + 0.05)])


def _mixed(known: Guesses, weights: Floats) -> Floats:
    return np.asarray((known.guesses * (known.gates @ weights.T)[:, None]).sum(axis=2))


def _mix(known: Guesses, targets: Floats, stress: Floats) -> Floats:
    """Return non-negative weights, guesses by gates, that differ by gate only for good reason."""
    n_guesses, n_gates = known.guesses.shape[2], known.gates.shape[1]
    roots = np.sqrt(stress)[:, None]
    design = (known.guesses * roots[:, :, None])[:, :, :, None] * known.gates[:, None, None]
    design, wanted = design.reshape(targets.size, -1), (targets * roots).ravel()
    gram, pull = design.T @ design, design.T @ wanted
    pooled = np.kron(np.eye(n_guesses), np.ones((n_gates, 1)))
    common = _non_negative(pooled.T @ gram @ pooled, pooled.T @ pull)
    noise = np.sum((wanted - design @ (pooled @ common)) ** 2) / len(targets)
    apart = _POOLING * noise * (np.eye(len(gram)) - pooled @ pooled.T / n_gates)
    return _non_negative(gram + apart, pull).reshape(n_guesses, n_gates)


def _shares(corrections: Floats, residuals: Floats, stress: Floats) -> Floats:
    """Return each correction's share. One that may be chance is pulled towards 0."""
    design = corrections.reshape(residuals.size, -1)
    weighted = design * stress.repeat(residuals.shape[1])[:, None]
    noise = stress @ (residuals**2).sum(axis=1) / len(residuals)
    gram = weighted.T @ design + _CAUTION * noise * np.eye(design.shape[1])
    return _non_negative(gram, weighted.T @ residuals.ravel())


def _non_negative(gram: Floats, pull: Floats) -> Floats:
    root = np.linalg.cholesky(gram + (1e-11 * gram.trace() + 1e-12) * np.eye(len(gram)))
    return np.asarray(nnls(root.T, np.linalg.solve(root, pull), maxiter=1000)[0])
