"""What a grid is. Each whole reading gets points, and one that is clearly ahead is taken."""

from functools import cached_property
from typing import Literal

from lacunar.io.fields.profile import Profile
from lacunar.io.grid import Grid, is_list
from lacunar.io.layouts.refusal import no_layout
from lacunar.io.layouts.roles import RoleFinder
from lacunar.io.options import ROLES, Layout, Options

Reading = Layout | Literal["survey", "texts", "list"]

LONGEST_RECORD = 4  # User, item, value and time.
_LEAD = 2.5  # A judgement, as all points are: a little more than one column of a matrix is worth.


def reading_of(grid: Grid, options: Options = Options()) -> Reading | None:
    """Return the reading that is clearly ahead, if one is. A "list" has items and no users."""
    fields = Fields(grid, options)
    return options.layout or grid.layout or _ahead(fields.table_points() | fields.other_points())


class Fields(RoleFinder):
    """The evidence on each way to read a grid."""

    def layout(self) -> Layout:
        """Return the layout of a two-way table, or refuse with the choices."""
        if layout := self.evident():
            return layout
        if self.frequencies:
            return "long"
        best = _ahead(points := self.table_points())
        if not (best == "long" and min(next(iter(self.pairs.values()))) > 3):  # Unnamed ids.
            is_ample = best == "wide" and 3 * len(self._measures) > len(self.proper)
            others = {r: n for r, n in self.other_points().items() if r == "list" or not is_ample}
            best = _ahead(points | others) or best
        if best == "long" or best == "wide":
            return best
        raise no_layout(self.grid, best, max(points.values()) >= 0, next(iter(self.pairs), None))

    def holds_answers(self) -> bool:
        """Say whether a map should take the lines as respondents.

        A matrix to fill may have any fields, but one to map holds counts. So a survey also wins
        if questions are most of the fields, or if the numbers beside them cannot be counts.
        Texts that many lines lack are comments.
        """
        reading = self.evident() or _ahead(self.table_points() | self.other_points())
        fields = self.free.values()
        is_commented = reading == "texts" and all(p.filled < 0.8 for p in fields if p.is_prose)
        if not ((reading in ("wide", None) or is_commented) and self.grid.has_header):
            return reading == "survey"
        few = [p for p in fields if 2 <= p.n_values <= 20 * (p.variety <= 0.5)]
        few = [p for p in few if p.is_text or p.is_whole or p.is_flag]
        n_worded = sum(p.is_text for p in few)
        has_ages = any(p.key == "age" and min(p.steps, default=1) > 0 for p in self._measures)
        is_measured = n_worded > 1 and not all(p.is_whole for p in self._measures)
        is_plain = (has_ages and len(fields) < 100) or is_measured
        return len(few) > 2 and (is_plain or (n_worded > 2 and 2 * len(few) > len(fields)))

    def evident(self) -> Layout | None:
        """Return the layout that the options or the format settle."""
        layout = self.options.layout or self.grid.layout
        if layout or self.given.keys() & ROLES[1:]:
            return layout or "long"
        lists = {j for j in self.proper if is_list(self.grid.fields[j])}
        is_baskets = lists and all(p.role != "column" or j in lists for j, p in self.free.items())
        return "baskets" if is_baskets else None

    def label_field(self) -> int | None:
        """Return the field that names the rows of a wide table, if one does."""
        if "row" in self.given or self.grid.index in self.content or not self.content:
            return self.given.get("row", self.grid.index)
        texts = [j for j, p in self.content.items() if not p.is_numeric]
        p = self.content[first := min(self.content)]
        is_named = p.role in ("row", "column", "time") or p.key == "year"
        is_id = p.is_id or p.is_position or (is_named and not (texts and len(self.content) > 50))
        is_id |= not p.name.isdecimal() and self.grid.names[-1].isdecimal()  # It heads years.
        is_id &= self.grid.has_header and (p.is_whole or p.role == "time") and p.is_distinct
        if is_id or (first in texts and p.variety > 0.5) or (texts == [first] and p.is_date):
            return first
        return next((j for j in texts if self.content[j].is_distinct), None)

    def table_points(self) -> dict[Reading, float]:
        """Return the points for a matrix, and for one cell a line."""
        label, fields = self.label_field(), self.proper.values()
        others = [p for j, p in self.proper.items() if j != label]
        # Among many words or measures, some will be called "user", "item" or "time".
        is_matrix = len(fields) > 8 or sum(p.role == "column" for p in self._measures) > 2
        is_matrix |= any(p.is_text for j, p in self.content.items() if j == self.grid.index)
        is_matrix &= all(p.is_numeric for p in others)
        is_matrix &= label is None or self.content[label].is_distinct
        is_matrix &= len({p.role for p in fields if p.is_id} & {"row", "column"}) < 2
        wide = 2 * min(len(self._measures), 6) + self._label_points()
        wide += 30 * self.grid.has_header * (2 * sum(p.key.isdigit() for p in fields) > len(fields))
        wide -= 3 * any(not p.is_numeric for p in others)
        keys = [p for p in others if p.role in ("row", "column") and not p.is_distinct]
        wide -= 6 * (not is_matrix) * sum(p.is_id * 2 or p.role == "row" for p in keys)
        long = -1 if is_matrix or not self.pairs else self._long_points(next(iter(self.pairs)))
        has_numbers = len(self.content) > 1 and any(p.is_numeric for p in others)
        baskets = 45 if self.evident() == "baskets" else -1
        return {"long": long, "wide": wide if has_numbers else -1, "baskets": baskets}

    def other_points(self) -> dict[Reading, float]:
        """Return the points for the readings that are no two-way table."""
        fields = list(self.free.values())
        n_questions = self.grid.has_header * sum(p.is_question for p in fields)
        n_others = sum(not p.is_question for p in self._measures)
        share = n_questions / (n_questions + n_others) if n_questions > 2 else 0
        survey = share * (4 * min(n_questions, 5) + self._label_points()) or -1
        survey -= 8 * any(p.meaning.kind == "counts" and p.is_numeric for p in fields)
        prose = [p for k, p in enumerate(fields) if p.is_prose and (k or p.is_long)]  # No label.
        texts = 50 * bool(prose) * (1 - share * (n_questions > 4))  # A survey may ask for comments.
        is_list = any(p.role in ("column", "title") and p.variety > 0.9 for p in fields)
        is_list &= not self._measures or any(p.meaning.kind == "ratings" for p in fields)
        is_list &= not any(p.role == "row" for p in fields) and "row" not in self.given
        return {"survey": survey, "texts": texts or -1, "list": 20 * self.weight * is_list or -1}

    def _long_points(self, pair: tuple[int, int]) -> float:
        """The weaker id counts, then a value and a time. Numbers that are left count against."""
        (*sides, crossing), is_bare = self.pairs[pair], not self.grid.has_header
        user, rest = self.content[pair[0]], [p for j, p in self.free.items() if j not in pair]
        values = [p for p in rest if p.role == "value" and p.is_numeric]
        is_valued = any(p.meaning.kind or len(rest) == 1 for p in values)
        later = (p for j, p in self.free.items() if min(pair) < j != max(pair))
        points = 2 * min(sides) + crossing + 4 * is_valued
        points += 4 * any(p.is_time or (is_bare and p.may_be_time) for p in later)
        points += 6 * (len(self.grid) == 1 and self.options.kind is not None)
        spare = [p for p in self._measures[:9] if p in rest and not (p.role or p.may_be_time)]
        spare = [p for p in spare if all(self.content[j].determines(p) < 1 for j in pair)]
        points -= 3 * min(len(spare[not is_valued :]), 3)
        sizes = [p.n_values for p in self._measures] or [1]  # A matrix has fields that are alike.
        is_unlike = len(self.proper) == 2 or max(sizes) > 1.5 * min(sizes)
        is_grouped = user.steps == sorted(user.steps) and user.n_values < 0.8 * len(self.grid)
        return points + 3 * is_bare * (is_unlike if self.weight == 1 else is_grouped)

    def _label_points(self) -> float:
        if (label := self.label_field()) is None or len(self.grid) < 2:
            return 0
        is_counter = label == self.grid.index and self.content[label].is_numeric
        points = 2 if is_counter else 6 if self.grid.has_header else 3 + 3 * self.weight
        return points * self.content[label].variety

    @cached_property
    def _measures(self) -> list[Profile]:
        """The fields that could be columns of a matrix: no id, date, constant or position."""
        label = self.label_field()
        fields = (p for j, p in self.free.items() if j != label and p.key != "year" and not p.is_id)
        return [p for p in fields if p.is_measure and not p.is_empty]


def _ahead(points: dict[Reading, float]) -> Reading | None:
    first, second, *_ = sorted(points, key=lambda reading: -points[reading])
    is_clear = points[second] < 0 or points[first] >= points[second] + _LEAD
    return first if points[first] >= 0 and is_clear else None
