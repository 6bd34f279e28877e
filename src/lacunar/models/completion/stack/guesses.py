"""First guesses at a cell, from its row, its group and its neighbours. None has seen the cell."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Floats, Offsets
from lacunar.models.completion.stack.cases import Cases
from lacunar.models.completion.stack.joint import Joint
from lacunar.models.completion.stack.kriging import Kriging
from lacunar.models.completion.stack.sheet import Sheet

_ANCHORS = 5  # On each side. A judgement: more cost time, and barely change a guess.
_TINY = 1e-9


@dataclass(frozen=True)
class Gaussians:
    """The Gaussians that all fields share.

    Attributes
    ----------
    rows
        Of the encoded rows.
    plain, plain_scale
        Of the numbers without logarithms, in which sums hold, and their means and spreads.
    steps, step_spreads
        Of the changes from one time to the next, and their spreads.
    """

    rows: Joint
    plain: Joint | None
    plain_scale: Floats
    steps: Joint | None
    step_spreads: Floats

    @classmethod
    def fit(cls, sheet: Sheet, folds: Offsets, shrinkage: float) -> Self:
        """Fit those that the table calls for. `shrinkage` is what suits its numbers alone."""
        numbers, timeline = sheet.values[:, sheet.number_fields], sheet.timeline
        total = shrinkage + _extra_shrinkage(sheet)
        rows = Joint.fit(sheet.columns, folds, total, _shares(sheet, total))
        scale = np.array([np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)])
        plain = steps = None
        if numbers.shape[1] > 1 and any(domain.side for domain in sheet.encoding.domains):
            plain = Joint.fit((numbers - scale[0]) / scale[1], folds, shrinkage)
        later, spreads = timeline.follows, np.ones(sheet.series.shape[1])
        if len(later) and len(spreads) > 1:
            apart = np.maximum(
                (timeline.times[later] - timeline.times[later - 1]) / timeline.step, 1
            )
            moves = (sheet.series[later] - sheet.series[later - 1]) / np.sqrt(apart)[:, None]
            counts = np.maximum((~np.isnan(moves)).sum(axis=0), 1)
            moves -= np.nansum(moves, axis=0) / counts
            spreads = np.sqrt(np.nansum(moves**2, axis=0) / counts)
            spreads[spreads < 1e-6] = 1e6  # What never moves says nothing of the others' moves.
            steps = Joint.fit(moves / spreads, folds[later], len(spreads) / 2)
        return cls(rows, plain, scale, steps, spreads)

    def resampled(self, sheet: Sheet, random: np.random.Generator) -> Joint:
        """Fit that of the rows again, to a bootstrap sample of the fitted ones."""
        return self.rows.resampled(sheet.columns, random, _shares(sheet, self.rows.shrinkage))


@dataclass(frozen=True)
class Clues:
    """What the guesses at all fields draw on. With `folds`, a row's Gaussians never saw it."""

    sheet: Sheet
    gaussians: Gaussians
    folds: Offsets | None = None

    @cached_property
    def surprises(self) -> Floats:
        """Each observed cell of the encoded rows, less what the rest of its row suggests."""
        return self.gaussians.rows.surprises(self.sheet.columns, self.folds)

    def folds_of(self, rows: Offsets) -> Offsets | None:
        """Return the folds of some rows."""
        return None if self.folds is None else self.folds[rows]


class Guesses(NamedTuple):
    """What is known of some cells of one field.

    Attributes
    ----------
    guesses
        Cells by targets by guesses. The first guess is the row's Gaussian.
    columns
        Their encoded rows, filled without the cell.
    doubts
        Logarithms of variances, that say how good the guesses are likely to be.
    gates
        Shares that say which guesses to trust. They add up to 1.
    context
        Other things that trees may split on.
    persistence
        The share of an error's variance that is common to the holes of a run.
    """

    guesses: Floats
    columns: Floats
    doubts: Floats
    gates: Floats
    context: Floats
    persistence: Floats


@dataclass(frozen=True)
class Guesser:
    """One field's mean targets, and in groups or series the kriging of them and of residuals."""

    field: int
    usual: Floats
    krigings: list[Kriging]

    @classmethod
    def fit(cls, clues: Clues, j: int, cases: Cases) -> tuple[Self, Guesses]:
        """Fit field `j`, and guess at `cases`."""
        sheet, timeline, parts = clues.sheet, clues.sheet.timeline, None
        guesser = cls(j, np.nanmean(sheet.encoding.targets(j, sheet.values[:, j]), axis=0), [])
        if len(timeline.follows) or timeline.groups[-1] > 0:
            seen, *series = parts = guesser._series(clues)
            guesser = cls(j, guesser.usual, [Kriging.fit(part, seen, timeline) for part in series])
        return guesser, guesser._guess(clues, cases, parts)

    def guess(self, clues: Clues, cases: Cases) -> Guesses:
        """Guess at some holes."""
        return self._guess(clues, cases, self._series(clues) if self.krigings else None)

    def _series(self, clues: Clues) -> tuple[Offsets, Floats, Floats]:
        """Return the observed rows, the centred targets, and what their rows leave unexplained."""
        j, sheet, encoding = self.field, clues.sheet, clues.sheet.encoding
        targets = encoding.targets(j, sheet.values[:, j])
        seen, residuals = np.flatnonzero(~np.isnan(targets[:, 0])), np.zeros(targets.shape)
        if not encoding.domains[j].is_nominal:
            residuals[seen] = clues.surprises[seen, encoding.own(j)]
        elif len(seen):  # A class has several columns, which must go together.
            columns = sheet.columns[seen]
            columns[:, encoding.own(j)] = np.nan
            filled = clues.gaussians.rows.means(columns, clues.folds_of(seen))
            residuals[seen] = targets[seen] - encoding.as_targets(j, filled, self.usual)
        return seen, np.nan_to_num(targets - self.usual), residuals

    def _guess(
        self, clues: Clues, cases: Cases, series: tuple[Offsets, Floats, Floats] | None
    ) -> Guesses:
        sheet, gaussians = clues.sheet, clues.gaussians
        j, encoding, rows = self.field, sheet.encoding, cases.gaps.rows
        domain, own, folds = encoding.domains[j], encoding.own(j), clues.folds_of(rows)
        columns = sheet.columns[rows]
        columns[:, : len(encoding.fields)][cases.hidden[:, encoding.fields]] = np.nan
        filled = gaussians.rows.means(columns, folds)
        by_row = encoding.as_targets(j, filled, self.usual) - self.usual
        variance = gaussians.rows.variances(columns, own).sum(axis=1) + _TINY
        guesses: list[Floats] = [by_row]
        doubts: list[Floats] = [variance]
        place = int(np.searchsorted(sheet.number_fields, j))
        if gaussians.plain and not domain.is_nominal:
            mean, spread = gaussians.plain_scale
            plain = (sheet.values[rows][:, sheet.number_fields] - mean) / spread
            plain[cases.hidden[:, sheet.number_fields]] = np.nan
            plain = gaussians.plain.means(plain, folds)[:, [place]] * spread[place] + mean[place]
            guesses.append(domain.scores(np.clip(plain, domain.least, domain.most)))
        gates, context, persistence = [np.ones(len(rows))], [], np.zeros(len(rows))
        if series:
            seen, targets, residuals = series
            anchors = sheet.timeline.anchors(seen, cases.gaps, _ANCHORS)
            smooth, rest = (
                kriging.predict(values, seen, sheet.timeline, cases.gaps, anchors)
                for kriging, values in zip(self.krigings, (targets, residuals), strict=True)
            )
            line = anchors.weighed(anchors.line(), targets, smooth.levels)
            guesses += [by_row + rest.values, smooth.values, line, smooth.levels]
            totals = [kriging.between + kriging.within for kriging in self.krigings]
            by_rest, by_time = variance * rest.variances / totals[1], smooth.variances
            if gaussians.steps and not domain.is_nominal:
                # The other series are smoothed with this one's weights, across the same gap.
                expected = anchors.weighed(smooth.weights, sheet.lines, sheet.levels[rows])
                moves = (sheet.series[rows] - expected) / gaussians.step_spreads
                peers = cases.hidden[:, sheet.values.shape[1] :]
                moves[np.hstack([cases.hidden[:, sheet.number_fields], peers])] = np.nan
                move = gaussians.steps.means(moves, folds)[:, [place]]
                spread = gaussians.step_spreads[place]
                guesses.append(smooth.values + move * spread * (spread < 1e6))
                by_time = by_time * gaussians.steps.variances(moves, slice(place, place + 1))[:, 0]
            near = np.where(anchors.exists[:, :, None], targets[anchors.rows], line[:, None])
            jumps = (np.diff(near, axis=1) ** 2).sum(axis=2) * (
                anchors.exists[:, 1:] & anchors.exists[:, :-1]
            )
            roughness = (jumps.sum(axis=1) + smooth.variances / 4) / (
                anchors.exists.sum(axis=1) + 0.25
            )
            doubts += [by_rest, by_time, smooth.variances, roughness]
            far = np.sqrt(np.minimum(smooth.variances / totals[0], 1))
            share = by_time / (by_time + by_rest)
            gates = [far / 2, (1 - far) / 2, share / 2, (1 - share) / 2]
            beside = (near[:, _ANCHORS - 1 : _ANCHORS + 1] - line[:, None])[:, :, 0]
            context = [sheet.timeline.times[rows] / sheet.timeline.step, *beside.T]
            persistence = 1 - self.krigings[1].least_variance(sheet.timeline.step) / rest.variances
        return Guesses(
            np.stack(guesses, axis=2),
            filled,
            np.log(np.column_stack(doubts) + _TINY),
            np.column_stack(gates),
            np.array(context).reshape(-1, len(rows)).T,
            np.clip(persistence, 0, 1),
        )


def _extra_shrinkage(sheet: Sheet) -> float:
    """Indicators and waves are many and weak. A judgement: each adds half a row to the prior."""
    return (sheet.encoding.width - len(sheet.number_fields)) / 2


def _shares(sheet: Sheet, total: float) -> Floats:
    """Spare the numbers the extra shrinkage, which would blur their close relations."""
    shares = np.ones(sheet.encoding.width)
    shares[np.flatnonzero(sheet.encoding.is_number)] = max(
        1 - _extra_shrinkage(sheet) / total, _TINY
    )
    return shares
