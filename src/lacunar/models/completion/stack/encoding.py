"""A frame's fields as standardised columns: scores, indicators of classes, and seasons."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.data.clock import DAY
from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.timeline import Timeline

# Judgements. These bound the indicators of one field and of all, and the rarest that has one.
_MOST_OF_A_FIELD, _MOST_INDICATORS, _LEAST_USES = 30, 150, 3
_CALENDAR = np.array([1, 7, 365.25]) * DAY
_USUAL_PERIODS = np.array([4, 7, 12, 24, 52.18, 168, 365.25])
_HARMONICS, _MOST_WAVES = np.arange(1, 7), 10
_WAVE_EVIDENCE = 10  # By chance, a wave passes this in one series of e^10.


@dataclass(frozen=True)
class Encoding:
    """Which columns stand for which field. The waves of the seasons come after them all.

    Attributes
    ----------
    fields
        The field of each column.
    classes, shares
        For an indicator, its class and how common that is. A number's class is -1.
    """

    domains: list[Domain]
    fields: Offsets
    classes: Offsets
    shares: Floats
    frequencies: Floats

    @classmethod
    def of(cls, values: Floats, domains: list[Domain], timeline: Timeline, is_dated: bool) -> Self:
        """Choose the columns for a table."""
        n_many = sum(domain.is_nominal and len(domain.levels) > 2 for domain in domains)
        limit = int(np.clip(_MOST_INDICATORS // max(n_many, 1), 3, _MOST_OF_A_FIELD))
        columns: list[tuple[int, int, float]] = []
        for j, (field, domain) in enumerate(zip(values.T, domains, strict=True)):
            if not domain.is_nominal:
                columns.append((j, -1, 0.0))
                continue
            counts = np.unique(field[~np.isnan(field)], return_counts=True)[1]
            common = np.argsort(-counts, kind="stable")[
                : limit if len(counts) > 2 else len(counts) - 1
            ]
            if 2 * counts[common].sum() >= counts.sum():
                columns += [
                    (j, k, counts[k] / counts.sum()) for k in common if counts[k] >= _LEAST_USES
                ]
        # A Gaussian needs a column, even if no field varies.
        fields, classes, shares = np.array(columns or [(0, 0, 1 - 1e-9)]).T
        plain = cls(domains, fields.astype(np.int64), classes.astype(np.int64), shares, shares[:0])
        numbers = plain.columns(values, timeline)[:, plain.is_number]
        waves = _frequencies(numbers, timeline, is_dated)
        return cls(domains, plain.fields, plain.classes, shares, waves)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.fields) + 2 * len(self.frequencies)

    @property
    def is_number(self) -> Flags:
        """Whether each of the fields' columns is a number's."""
        return self.classes < 0

    def own(self, j: int) -> slice:
        """Return the columns of field `j`."""
        return slice(*np.searchsorted(self.fields, [j, j + 1]).tolist())

    def columns(self, values: Floats, timeline: Timeline) -> Floats:
        """Encode sorted rows. A class that was never seen counts as a hole."""
        out = np.empty((len(values), self.width))
        for j, domain in enumerate(self.domains):
            field = values[:, j]
            out[:, self.own(j)] = (
                self.indicators(j, field) if domain.is_nominal else domain.scores(field)[:, None]
            )
        angles = 2 * np.pi * np.outer(timeline.times, self.frequencies)
        out[:, len(self.fields) :] = np.sqrt(2) * np.hstack([np.cos(angles), np.sin(angles)])
        out[~timeline.has_time, len(self.fields) :] = np.nan
        return out

    def indicators(self, j: int, values: Floats) -> Floats:
        """Return the columns of a field of classes."""
        codes, own = self.domains[j].codes(values)[:, None], self.own(j)
        shares = self.shares[own]
        return np.asarray(((codes == self.classes[own]) - shares + 0 * codes) / _spreads(shares))

    def targets(self, j: int, values: Floats) -> Floats:
        """Return what is predicted of a field: its scores, or an indicator of each class."""
        domain = self.domains[j]
        if not domain.is_nominal:
            return domain.scores(values)[:, None]
        codes = domain.codes(values)[:, None]
        return np.asarray((codes == np.arange(len(domain.levels))) + 0 * codes)

    def as_targets(self, j: int, columns: Floats, usual: Floats) -> Floats:
        """Read a field's targets off encoded rows. Classes with no column share what is left."""
        own = self.own(j)
        if not self.domains[j].is_nominal:
            return columns[:, own]
        shares = self.shares[own]
        known = np.clip(columns[:, own] * _spreads(shares) + shares, 0, 1)
        rest = np.where(np.isin(np.arange(len(usual)), self.classes[own]), 0, usual)
        out = np.outer(np.maximum(1 - known.sum(axis=1), 0), rest / (rest.sum() or 1))
        out[:, self.classes[own]] = known
        return np.asarray(out / np.maximum(out.sum(axis=1, keepdims=True), 1e-9))


def _spreads(shares: Floats) -> Floats:
    return np.asarray(np.sqrt(shares * (1 - shares)))


def _frequencies(numbers: Floats, timeline: Timeline, is_dated: bool) -> Floats:
    """Return the harmonics of usual periods that stand out in some field's steps through time."""
    later, step = timeline.follows, timeline.step
    periods = _CALENDAR if is_dated else _USUAL_PERIODS * step
    periods = periods[2 * periods <= np.ptp(timeline.times[later])] if len(later) else periods[:0]
    frequencies = np.unique(np.outer(1 / periods, _HARMONICS * step).round(12)) / step
    frequencies = frequencies[frequencies * step <= 0.51]
    if not len(frequencies) or not numbers.size:
        return np.empty(0)
    later = later[:20_000]
    steps = np.nan_to_num(numbers[later] - numbers[later - 1])
    steps -= steps.mean(axis=0)
    waves = np.exp(2j * np.pi * np.outer(frequencies, timeline.times[later]))
    power = np.abs(waves @ steps) ** 2 / ((steps**2).sum(axis=0) + 1e-12)
    # A slow wave hardly shows in single steps, and is judged against the frequencies beside it.
    beside = np.outer([-5, -4, -3, -2, 2, 3, 4, 5], 1 / np.ptp(timeline.times[later]))
    usual = [
        np.abs(waves * np.exp(2j * np.pi * shift * timeline.times[later]) @ steps) ** 2
        for shift in beside
    ]
    relative = np.abs(waves @ steps) ** 2 / (np.mean(usual, axis=0) + 1e-12)
    evidence = np.maximum(power, relative / 2).max(axis=1)
    best = np.argsort(-evidence, kind="stable")[:_MOST_WAVES]
    found: Floats = np.sort(frequencies[best[evidence[best] > _WAVE_EVIDENCE]])
    return found
