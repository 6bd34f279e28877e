"""A model of every field of a table, and the fitted rows that new ones may be neighbours of."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Offsets
from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.encoding import Encoding
from lacunar.models.completion.stack.field_model import FieldModel
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.guesses import Clues, Gaussians
from lacunar.models.completion.stack.joint import N_FOLDS
from lacunar.models.completion.stack.relations import Relation
from lacunar.models.completion.stack.sheet import Sheet
from lacunar.models.completion.stack.structure import fingerprints, ranks_of
from lacunar.models.completion.stack.timeline import Timeline
from lacunar.runtime.progress import track
from lacunar.runtime.threads import parallel_map, spans

# Judgements. The fields share this many held-out cells, within limits for each, which keeps a
# large table to a minute. Blocks are long enough to hold a run, and there are enough to draw from.
_ALL_CASES, _LEAST_CASES, _MOST_CASES = 200_000, 2000, 40_000
_LEAST_BLOCK, _LEAST_BLOCKS = 4, 25
_FIELDS_AT_ONCE = 8


@dataclass(frozen=True)
class Rows:
    """A table's values, with each row's group and time. NaN is a hole, or unknown."""

    values: Floats
    groups: Floats
    times: Floats

    def take(self, rows: Offsets | Flags) -> "Rows":
        """Return some of the rows."""
        return Rows(self.values[rows], self.groups[rows], self.times[rows])

    def sorted(self, parts: Floats | None = None) -> tuple[Timeline, Offsets]:
        """Return an order that depends on what the rows hold, and not on where they stand."""
        first = np.argsort(fingerprints(ranks_of(self.values)), kind="stable")
        own = None if parts is None else parts[first]
        timeline, order = Timeline.sort(self.groups[first], self.times[first], own)
        return timeline, first[order]


class Holes(NamedTuple):
    """Some holes of one field: their rows in the sheet, and their forecast."""

    field: int
    rows: Offsets
    forecast: Forecast


class Forecasts(NamedTuple):
    """The holes of some rows. `places` gives each row of the sheet its place among them, or -1."""

    sheet: Sheet
    places: Offsets
    holes: list[Holes]


@dataclass(frozen=True)
class Stack:
    """Fills each field from the others, its group and its neighbours in time.

    The fields that had holes have `models`. Any other gets one when it is first needed.
    """

    rows: Rows
    encoding: Encoding
    gaussians: Gaussians
    has_peers: bool
    blocks: Offsets
    most_cases: int
    seed: int
    models: list[FieldModel]

    @classmethod
    def fit(
        cls, rows: Rows, domains: list[Domain], *, is_dated: bool, shrinkage: float, seed: int
    ) -> Self:
        """Learn a table. `shrinkage` is that of a Gaussian on its numbers."""
        timeline, order = rows.sorted()
        rows = rows.take(order)
        encoding = Encoding.of(rows.values, domains, timeline, is_dated)
        sheet = Sheet(rows.values, timeline, encoding, Sheet.is_panel(timeline, encoding))
        blocks = _blocks(sheet, np.random.default_rng(seed))
        gaussians = Gaussians.fit(sheet, blocks % N_FOLDS, shrinkage)
        has_holes = np.isnan(rows.values).any(axis=0)
        fields = np.flatnonzero(has_holes | ~has_holes.any()).tolist()
        most = int(np.clip(_ALL_CASES // len(fields), _LEAST_CASES, _MOST_CASES))
        stack = cls(rows, encoding, gaussians, sheet.has_peers, blocks, most, seed, [])
        clues = Clues(sheet, gaussians, blocks % N_FOLDS)
        for some in track(spans(len(fields), _FIELDS_AT_ONCE), "Learning each field"):
            stack.models.extend(parallel_map(lambda j: stack._learn(clues, j), fields[some]))
        return stack

    def forecast(self, new: Rows, *, are_apart: bool) -> Forecasts:
        """Forecast the holes of some rows. Those that `are_apart` follow no fitted row in time."""
        kept = self.rows.take(~self._is_replaced(new, are_apart))
        both = Rows(
            *(
                np.concatenate(pair)
                for pair in zip(vars(new).values(), vars(kept).values(), strict=True)
            )
        )
        is_kept = np.arange(len(both.values)) >= len(new.values)
        timeline, order = both.sorted(is_kept * float(are_apart))
        sheet = Sheet(both.values[order], timeline, self.encoding, self.has_peers)
        is_wanted = np.isnan(sheet.values) & ~is_kept[order, None]
        clues, jobs = Clues(sheet, self.gaussians), []
        for j in np.flatnonzero(is_wanted.any(axis=0)).tolist():
            # A cell with no value in its series or group needs a model that knows such cells.
            units = timeline.series if self._is_one_series else timeline.groups
            is_alone = (np.bincount(units, ~sheet.holes[:, j]) == 0)[units]
            had_holes = np.isnan(self.rows.values[:, j]).any()
            is_alone &= self._is_one_series or (
                bool(self.sheet.timeline.groups[-1]) and not had_holes
            )
            jobs += [(j, alone, is_wanted[:, j] & (is_alone == alone)) for alone in (False, True)]

        def holes(job: tuple[int, bool, Flags]) -> Holes:
            j, alone, rows = *job[:2], np.flatnonzero(job[2])
            return Holes(j, rows, self._model(j, alone).predict(clues, rows, self._relation(j)))

        found = parallel_map(holes, [job for job in jobs if job[2].any()])
        return Forecasts(sheet, np.where(is_kept[order], -1, order), found)

    def is_coherent(self) -> bool:
        """Say whether loaded parts fit together. Kernels check no shapes, so those come first."""
        sheet, gaussians, n_rows = self.sheet, self.gaussians, len(self.blocks)
        clues = Clues(sheet, gaussians)
        widths = self.encoding.width, len(sheet.number_fields), sheet.series.shape[1]
        joints = zip((gaussians.rows, gaussians.plain, gaussians.steps), widths, strict=True)
        return (
            self.rows.values.shape == (n_rows, len(self.encoding.domains))
            and self.rows.groups.shape == self.rows.times.shape == self.blocks.shape
            and bool(((self.blocks >= 0) & (self.blocks < n_rows)).all())
            and all(joint.is_coherent(width) for joint, width in joints if joint)
            and all(model.is_coherent(clues) for model in self.models)
        )

    @cached_property
    def sheet(self) -> Sheet:
        """The fitted rows."""
        timeline = Timeline.sort(self.rows.groups, self.rows.times)[0]
        return Sheet(self.rows.values, timeline, self.encoding, self.has_peers)

    def _learn(self, clues: Clues, j: int) -> FieldModel:
        random = np.random.default_rng([self.seed, j])
        most = self.most_cases * 10 // max(len(self.encoding.domains[j].levels), 10)
        return FieldModel.fit(clues, j, self._relation(j), self.blocks, most, random)

    def _relation(self, j: int) -> Relation | None:
        """Relations are not stored, since the fitted rows soon give them again."""
        if j not in self._relations:
            self._relations[j] = Relation.find(self._held_out_clues, j)
        return self._relations[j]

    def _model(self, j: int, alone: bool) -> FieldModel:
        if (j, alone) not in self._models:
            clues = self._held_out_clues
            if alone:
                timeline = Timeline.sort(np.zeros(len(self.blocks)), self.rows.times * np.nan)[0]
                clues = replace(clues, sheet=replace(self.sheet, timeline=timeline))
            self._models[j, alone] = self._learn(clues, j)
        return self._models[j, alone]

    @cached_property
    def _held_out_clues(self) -> Clues:
        return Clues(self.sheet, self.gaussians, self.blocks % N_FOLDS)

    @cached_property
    def _models(self) -> dict[tuple[int, bool], FieldModel]:
        return {(model.guesser.field, False): model for model in self.models}

    @cached_property
    def _relations(self) -> dict[int, Relation | None]:
        return {}

    @cached_property
    def _is_one_series(self) -> bool:
        return bool(len(self.sheet.timeline.follows) and not self.sheet.timeline.groups[-1])

    def _is_replaced(self, new: Rows, are_apart: bool) -> Flags:
        """Flag the fitted rows that come again, or all where rows say nothing of each other."""
        old, timeline = self.rows, self.sheet.timeline
        if not len(timeline.follows) and not timeline.groups[-1]:
            return np.ones(len(timeline), np.bool_)
        keys = [np.column_stack([rows.groups, rows.times * (not are_apart)]) for rows in (old, new)]
        later = timeline.follows
        if (
            are_apart
            or not timeline.has_time.all()
            or (timeline.times[later] == timeline.times[later - 1]).any()
        ):
            keys = [
                np.hstack([key[:, : 2 - are_apart], rows.values])
                for key, rows in zip(keys, (old, new), strict=True)
            ]
        return np.isin(fingerprints(keys[0]), fingerprints(keys[1]))


def _blocks(sheet: Sheet, random: np.random.Generator) -> Offsets:
    """Number blocks of neighbouring rows at random. A block is longer than most runs of holes."""
    n, length = len(sheet.timeline), 1
    if len(sheet.timeline.follows):
        runs = [np.add(*sheet.timeline.runs(holes))[holes] + 1 for holes in sheet.holes.T]
        usual = np.quantile(np.concatenate([[1], *runs]), 0.75)
        length = max(int(min(max(3 * usual, _LEAST_BLOCK), n / _LEAST_BLOCKS)), 1)
    return random.permutation(-(-n // length))[np.arange(n) // length]
