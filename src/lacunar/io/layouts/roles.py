"""Which field of a long table plays which part. All points for evidence are judgements."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, product

import numpy as np

from lacunar.data.event_kinds import share_of_kinds
from lacunar.data.notes import omitted
from lacunar.io.fields.frequencies import Frequencies, find_frequencies
from lacunar.io.fields.names import CANCELLED, LATER, step_points
from lacunar.io.fields.profile import MOST_ANSWERS, TELLING, Profile
from lacunar.io.grid import Grid
from lacunar.io.layouts.refusal import undecided
from lacunar.io.options import ROLES, Options
from lacunar.runtime.errors import listed

_SURE = 0.95  # One field determines another on this share of the lines: exports have slips.
_NEAR = 60  # A long table has its ids among so many fields, unless it names them.
_FEW = 7  # So few values make a scale or a class, sooner than users or items.


@dataclass(frozen=True)
class Roles:
    """The positions of a long table's fields. What an `order` states once holds for all of it."""

    row: int
    column: int
    value: int | None = None
    time: int | None = None
    title: int | None = None
    status: int | None = None
    event: int | None = None
    order: int | None = None


class RoleFinder:
    """The profiles of a grid's usable fields. A choice among them needs a lead of one point."""

    def __init__(self, grid: Grid, options: Options) -> None:
        self.grid, self.options, self.given = grid, options, grid.given_roles(options)
        usable = grid.usable(options.skip, self.given.values())
        self.content = {j: Profile(grid.fields[j], grid.names[j], j >= _NEAR) for j in usable}
        # A nameless index numbers the lines of a long table, and is none of its fields.
        self.proper = {j: p for j, p in self.content.items() if p.name or j != grid.index}
        self.free = {j: p for j, p in self.proper.items() if j not in self.given.values()}
        self.weight = min(1, (len(grid) - 1) / TELLING)  # That of evidence from repetition.

    @cached_property
    def frequencies(self) -> Frequencies | None:
        """The parts of a table of frequencies, unless options or names say who has what."""
        is_named = {p.role for p in self.free.values()} >= {"row", "column"}
        is_open = self.grid.has_header and not (self.given or is_named)
        return find_frequencies(self.free) if is_open else None

    def roles(self) -> Roles:
        """Assign the fields of a long table, or refuse with the choices."""
        row, column = self.pair()
        roles, ids = self.given | {"row": row, "column": column}, self.content
        if self.frequencies:
            roles["value"] = self.frequencies.value
        for role in (r for r in ("event", "time", "value", "title", "status") if r not in roles):
            free = {j: p for j, p in self.free.items() if j not in roles.values()}
            points = {j: self._points(role, p, ids[row], ids[column]) for j, p in free.items()}
            best = [j for j in free if points[j] > max(max(points.values()) - 1, 0)]
            is_tie = not all(_are_twins(free[j], free[best[0]]) for j in best)
            if role == "value" and is_tie and self.grid.has_header:
                choices = [{"value": j} for j in (*best, None)]
                raise undecided(self.grid, "several fields could hold the values", choices)
            roles[role] = max(best, key=points.__getitem__, default=None)
        stated = [ids[j] for j in (row, roles["time"], roles["status"]) if j is not None]
        orders = (j for j, p in self.proper.items() if any(_is_once_in(p, s) for s in stated))
        others = {role: j for role, j in roles.items() if role not in ("row", "column")}
        return Roles(row, column, **others, order=next(orders, None))

    def left_out(self, roles: Roles) -> list[str]:
        """Name the factors of a table of frequencies that its counts are summed over."""
        factors = self.frequencies.factors if self.frequencies else []
        names = [self.grid.names[j] for j in factors if j not in vars(roles).values()]
        what = f"{listed(names)}: a table crosses two fields, and adds up over the others."
        return [omitted("unused", what)] if names and len(factors) > 2 else []

    def pair(self) -> tuple[int, int]:
        """Return the fields of the rows and the columns, or refuse with the choices."""
        if not (pairs := self.pairs):
            raise undecided(self.grid, "there is no field left for the columns", [])
        best, ids = next(iter(pairs)), self.content
        are_ids = any(ids[j].role in ROLES[:2] or ids[j].n_values > MOST_ANSWERS for j in best)
        if (found := self.frequencies) and len(found.factors) > 2 and not are_ids:
            doubt = (
                f"{self.grid.called(found.value)} counts the answers to {len(found.factors)} "
                "questions. `lacunar ca --mca` maps them all, and a table crosses two"
            )
            crossings = [{"row": a, "column": b} for a, b in combinations(found.factors, 2)]
            raise undecided(self.grid, doubt, crossings)
        close = [p for p in pairs if sum(pairs[p]) > sum(pairs[best]) - 1 and p != best[::-1]]
        if not all(_are_twins(ids[p[k]], ids[best[k]]) for p in close for k in (0, 1)):
            choices = [{"row": row, "column": column} for row, column in close]
            raise undecided(self.grid, "several fields could hold the users or the items", choices)
        return best

    @cached_property
    def pairs(self) -> dict[tuple[int, int], tuple[float, float, float]]:
        """The likeliest rows and columns, best first, with points for each and for both."""
        rows, columns = self._candidates("row"), self._candidates("column")
        points: dict[tuple[int, int], tuple[float, float, float]] = {}
        for a, b in product(rows, columns):  # A crossing adds 6 at most, so few pairs are tried.
            if a != b and rows[a] + columns[b] + 7 > max(map(sum, points.values()), default=-99):
                points[a, b] = rows[a], columns[b], self._crossing(a, b, min(rows[a], columns[b]))
        return dict(sorted(points.items(), key=lambda pair: (-sum(pair[1]), pair[0])))

    def _candidates(self, role: str) -> dict[int, float]:
        if (given := self.given.get(role)) is not None:
            return {given: 14}
        free = {j: p for j, p in self.free.items() if j < _NEAR or p.role == role}
        if self.frequencies:
            free = {j: free[j] for j in self.frequencies.labels}
        points = {j: self._id_points(p, role) for j, p in free.items()}
        for a in (j for j, p in free.items() if p.role == "title" and role == "column"):
            for b in (j for j, p in free.items() if p.is_id and _are_twins(p, free[a])):
                points[b] = max(points[b], points[a] + 1)  # An id outlasts its title.
        for a in (j for j, p in free.items() if p.role == role == "row"):
            for b in (j for j, p in free.items() if _groups(free[a], p)):
                points[b] = max(points[b], points[a] + 2 * (free[b].is_id or free[b].role == role))
        return {j: points[j] for j in sorted(points, key=lambda j: -points[j])[:6]}

    def _id_points(self, p: Profile, role: str) -> float:
        """A constant, a flag, a position, a date or a measurement is no id."""
        points, is_named = _name_points(p, role), p.role == role and p.meaning.is_plain
        if p.is_time and points <= 0:
            return 0 if (role == "row" or p.is_numeric) and p in self._leading else -8
        if not (p.is_whole or p.is_text or is_named) or p.n_words >= 20:
            return points - 12
        is_few = p.is_telling and p.n_values <= _FEW
        is_scale = p.is_constant or p.is_flag or (is_few and p.is_numeric and not points)
        points -= 8 * (is_scale and not is_named) + 8 * (p.is_position and not p.is_distinct)
        gaps = (1 - p.filled) * int(self.weight) * (p.role != "row")  # Guests have no id.
        return points - 2.5 * is_few - 3 * self.weight * p.is_distinct - 8 * gaps

    @cached_property
    def _leading(self) -> list[Profile]:
        """The two fields that custom would make the rows and the columns."""
        fields = list(islice(self.proper.values(), _NEAR))
        ids = [p for p in fields if not p.is_time and self._kinds_in(p) <= 0.5]
        ids = [p for p in ids if p.is_whole or p.is_text or len(ids) == len(fields)]
        is_series = len(fields) == 3 and fields[0].is_date and fields[2].is_numeric
        n_ids = sum(p.is_text or not p.is_telling or p.n_values > _FEW for p in ids)
        if n_ids < 2 or (is_series and not fields[2].is_id):  # Days by sensors.
            return fields[:2]
        return ids[len(ids) > 2 and ids[0].is_position and self.grid.has_header :][:2]

    def _crossing(self, row: int, column: int, weaker: float) -> float:
        """Users and items tell the lines apart together, and neither follows from the other."""
        a, b, is_bare = self.content[row], self.content[column], not self.grid.has_header
        sides = (a, "row", row), (b, "column", column)
        if all(p.role == role or self.given.get(role) == j for p, role, j in sides):
            return 6
        is_keyed = any(p.is_distinct and (p.is_position or not is_bare) for p in (a, b))
        is_tied = max(a.determines(b), b.determines(a)) > _SURE and min(a.n_values, b.n_values) > 1
        points = -12 * self.weight * (is_keyed or is_tied)
        if weaker > 3:  # Names speak for both, wherever they stand.
            return points + 6
        variety = np.mean(np.diff(np.sort(a.codes << 16 | b.codes), prepend=-2) != 0)
        is_told = self.options.layout or self.options.kind or self.grid.layout
        custom = 20 if is_bare and is_told else 3
        return points + min(6, 9 * float(variety)) - custom * ({a, b} != set(self._leading))

    def _kinds_in(self, p: Profile) -> float:
        is_possible = p.role == "event" or (p.is_text and not p.role)
        return share_of_kinds(p.cells, self.options.weights) if is_possible else 0

    def _points(self, role: str, p: Profile, user: Profile, item: Profile) -> float:
        """Return the evidence that a field has one of the other roles."""
        named, is_bare = p.meaning.points * (p.role == role), not self.grid.has_header
        if p.is_empty or (role == "value" and (named == 14 or not p.is_numeric)):
            return named * (role == "value" and named == 14)  # A plain rating or quantity.
        if role == "event":
            is_asked = bool(named and self.options.weights)
            return 2 * self._kinds_in(p) + is_asked if named else self._kinds_in(p) > 0.5
        if role == "status":
            values = p.sample.dictionary.to_pylist() if named and p.is_text else []
            return bool(values) + any(re.match(CANCELLED, str(value)) for value in values)
        if role == "title":  # It is constant within an item, but for remarks, and tells them apart.
            if not named:
                return p.n_words > 1 and not p.role and _are_twins(p, item)
            is_title = item.determines(p, 1) > 0.6 and p.n_values > 0.3 * item.n_values * p.filled
            return named * (is_title and (p.is_text or not p.is_telling))
        is_clock = p.key.endswith("time") and p.key != "time" and p.is_numeric and not p.may_be_time
        is_time = (named and not is_clock) or (p.is_time and not p.is_id) or is_bare * p.may_be_time
        if role == "time" and not is_time:  # Days beyond a month's are counted from some start.
            is_step = step_points(p.key) or (p.key == "day" and p.n_values > 31)
            return is_step * (0 <= max(p.steps, default=-1) < 1e8)
        # A birthday belongs to the user, a price to the item, and a weekday to the order.
        orders = [q for q in self.free.values() if q.role == "row" and role == "value"]
        is_own = len(self.free) < 5 or all(q.determines(p) < 0.99 for q in (user, item, *orders))
        if role == "time":
            is_first = not LATER.search(p.key)
            return 3 + 9 * is_own + 9 * p.filled + 4 * p.may_be_time + 3 * is_first + named / 9
        is_other = p.role or p.is_id or p.is_time or step_points(p.key)
        is_other = is_other or (p.is_constant and not self.options.kind)
        is_other = is_other or (not is_bare and (p.is_flag or p.is_position))
        return is_own * (named or not is_other)


def _name_points(p: Profile, role: str) -> int:
    """Return what a field's name says for an id, or without a telling one, what being text does."""
    if p.role == role:
        return p.meaning.points
    if p.role == "title" and role == "column" and p.is_text:
        return 7 if p.meaning.vagueness < 3 else 4
    is_other = p.role in ("value", "title") and not p.meaning.tier
    if is_other or p.role in ("row", "column", "time") or (p.role == "value" and p.is_numeric):
        return -10
    return 5 if (p.is_id or p.name in ("u", "i", "j")) and not p.role else 3 * p.is_text


def _groups(order: Profile, customer: Profile) -> bool:
    """Tell whether one field's values could be orders or visits, and the other's their owners."""
    is_named, name = customer.role == "row", customer.meaning
    could_be = name.vagueness < 2 if is_named else not name.role and _name_points(customer, "row")
    could_be = could_be and (name.tier if is_named else 2) <= order.meaning.tier
    is_coarser = bool(could_be) and _FEW < customer.n_values < order.n_values
    return is_coarser and order.determines(customer, is_named) > _SURE


def _is_once_in(order: Profile, stated: Profile) -> bool:
    """Tell whether a field with gaps has a value on just one line of each order."""
    could_be = stated.filled < order.filled == 1 and order.role != "column" and order.variety < 0.9
    orders = order.codes[stated.codes >= 0].tolist() if could_be else []
    return len(set(orders)) == len(orders) >= max(0.9 * order.n_values, 2)


def _are_twins(a: Profile, b: Profile) -> bool:
    return a is b or min(a.determines(b), b.determines(a)) > _SURE
