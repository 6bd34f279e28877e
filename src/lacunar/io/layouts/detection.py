"""Which layout a grid has, and which field plays which part in it."""

from dataclasses import dataclass

from lacunar.io.fields.content import Content
from lacunar.io.fields.names import (
    is_id_name,
    key_of,
    may_be_value,
    meaning_of,
    names_roles,
)
from lacunar.io.grid import Grid, is_list
from lacunar.io.options import NO_FIELD, ROLES, Layout, LayoutError, Options, option
from lacunar.runtime.errors import TableError, listed

# Below this, a field may well have no repeats by chance. It is a judgement, as are the shares in
# this file: stricter ones would ask for `layout` more often, and guess wrong less often.
_FEW_LINES = 20
LONGEST_RECORD = 4  # User, item, value and time.


@dataclass(frozen=True)
class Roles:
    """The positions of the fields of a long table."""

    row: int
    column: int
    value: int | None = None
    time: int | None = None
    title: int | None = None
    status: int | None = None
    event: int | None = None


class Fields:
    """The usable fields of a grid, with what is known of their contents and names."""

    def __init__(self, grid: Grid, options: Options) -> None:
        self.grid, self.options = grid, options
        self.content = {j: Content(grid.fields[j]) for j in grid.usable(options.skip)}
        self.given: dict[str, int | None] = {}
        for role in ROLES:
            if (name := getattr(options, role)) is not None:
                is_none = name == NO_FIELD and NO_FIELD not in grid.names
                self.given[role] = None if is_none else grid.find(name, role)
        taken = [j for j in self.given.values() if j is not None]
        if len(set(taken)) < len(taken):
            twice = grid.called(max(taken, key=taken.count))
            raise TableError(f"In {grid.source}, {twice} is given two roles. Each needs its own.")
        self.content |= {j: Content(grid.fields[j]) for j in taken}
        # A nameless index numbers the lines of a long table, and is none of its fields.
        self.proper = [j for j in self.content if grid.names[j] or j != grid.index]

    def layout(self) -> Layout:
        """Return the layout, or refuse where two are plausible."""
        grid, options = self.grid, self.options
        if layout := options.layout or grid.layout:
            return layout
        if any(role in self.given for role in ROLES[1:]):
            return "long"
        lists = {j for j in self.proper if is_list(grid.fields[j])}
        if lists and lists.issuperset(self._named("column")):
            return "baskets"
        if len(self.content) < 2:
            raise LayoutError(
                f"{grid.source} has only one field. Check {option('separator')}, or pass "
                f"{option('layout', 'baskets')} if each line is a list of items."
            )
        is_long = self._is_long_by_names()
        if is_long is None:
            is_long = self._is_long_by_contents()
        if is_long is None:
            raise LayoutError(
                f"{grid.source} could hold one cell a line (row, column, value) or be a matrix. "
                f"Pass {option('layout', 'long')} or {option('layout', 'wide')}."
            )
        return "long" if is_long else "wide"

    def roles(self) -> Roles:
        """Assign the fields of a long table: as given, then by name, then by position."""
        roles = self.pair_roles()
        for role in "value", "time", "title", "status":
            if role not in roles and (found := self._best(role, roles)) is not None:
                roles[role] = found
        free = [j for j in self._free(roles) if not self.content[j].is_empty]
        if "time" not in roles:
            roles["time"] = next((j for j in free if self._is_bare_time(j)), None)
        if "value" not in roles:
            roles["value"] = self._bare_value([j for j in free if j != roles["time"]])
        row, column = roles.pop("row"), roles.pop("column")
        assert row is not None
        assert column is not None
        return Roles(row, column, **roles)

    def pair_roles(self) -> dict[str, int | None]:
        """Return the given roles, with the row and the column filled in."""
        roles = {
            role: j for role, j in self.given.items() if j is not None or role not in ROLES[:2]
        }
        for role in "row", "column":
            if role not in roles and (found := self._best(role, roles)) is not None:
                roles[role] = found
        free = [j for j in self._free(roles) if self._role(j) not in ("value", "time", "status")]
        if "column" not in roles and "row" in roles:
            ids = [j for j in free if is_id_name(self.grid.names[j]) and not self._role(j)]
            if not ids and (title := self._best("title", roles)) is not None:
                roles["column"] = title
        if not roles.keys() & {"row", "column"} and self._is_series():
            roles["row"] = self.proper[0]
        is_telling = len(self.grid) > _FEW_LINES and len(free) > 2
        if is_telling and key_of(self.grid.names[free[0]]) in ("id", "index"):
            free = free[self.content[free[0]].is_distinct :]  # It numbers the lines.
        for role in "row", "column":
            if role not in roles:
                free = [j for j in free if j not in roles.values()]
                roles[role] = self._by_position(role, free)
        return roles

    def label_field(self) -> int | None:
        """Return the field that names the rows of a wide table, if one does."""
        if "row" in self.given:
            return self.given["row"]
        grid, content = self.grid, self.content
        if grid.index in content:
            return grid.index
        texts = [j for j in content if not content[j].is_numeric]
        first = next(iter(content), None)
        if first is None or (texts[:1] == [first] and content[first].variety > 0.5):
            return first
        name = grid.names[first]
        is_id = is_id_name(name) or self._role(first) in ("row", "column")
        heads_numbers = not name.isdecimal() and grid.names[-1].isdecimal()
        is_period = self._role(first) == "time" or key_of(name) == "year"
        if grid.has_header and (is_id or heads_numbers or is_period):
            is_word = len(content) > 50 and not is_id_name(name) and not heads_numbers
            if content[first].is_distinct and content[first].is_label and not (is_word and texts):
                return first
        distinct = (j for j in texts if content[j].is_distinct)
        return next(distinct, first if texts == [first] and content[first].is_date else None)

    def _is_long_by_names(self) -> bool | None:
        grid, content = self.grid, self.content
        if not grid.has_header:
            return None
        rows = [j for j in (self.given.get("row"), *self._named("row")) if j is not None]
        columns = self._named("column") or self._named("title")
        names = [grid.names[j] for j in self.proper]
        if 2 * sum(name.isdecimal() for name in names) > len(names):
            return False  # Years or item ids head the fields.
        if len(names) > 2 * LONGEST_RECORD and self._is_matrix():
            # Among many words or measures, some will be called "user", "item" or "time".
            ids = [j for j in (*rows, *self._named("column")) if is_id_name(grid.names[j])]
            return len({self._role(j) for j in ids}) > 1 and len(self._named("column")) < 3
        if rows and self._named("column") and len(self._named("column")) < 3:
            is_plain = any(names_roles([grid.names[j]]) and content[j].is_label for j in columns)
            return is_plain or not self._is_matrix()
        if self._named("value") and len(names) > 2 and (rows or columns):
            labels = [j for j in self.proper if self._role(j) != "value" and content[j].is_label]
            if len(labels) > 1 and not self._is_matrix():
                return True
        if len(names) == 2 and len(self._named("value")) == 1 and not self._is_matrix():
            return True  # It lacks a field, and the message will say which.
        if len(names) in (2, 3, LONGEST_RECORD) and all(map(is_id_name, names[:2])):
            return True
        return None

    def _is_long_by_contents(self) -> bool | None:
        grid, content = self.grid, self.content
        if len(self.proper) < 2:
            return False
        first, second, *rest = (content[j] for j in self.proper)
        is_timed = 0 < sum(field.is_time for field in rest) < 3 and not second.is_time
        if is_timed and not grid.has_header and len(rest) <= LONGEST_RECORD:
            return first.is_label or None
        if not (first.is_label and second.is_label):
            return False
        numbers = [field for field in rest if field.is_numeric and not field.is_time]
        if not first.is_numeric and not second.is_numeric:
            return len(numbers) < 2 or not first.is_distinct
        if len(numbers) > 1 or len(self.proper) > LONGEST_RECORD:
            # These could be two fields of ids and one of ratings, with some more.
            is_rated = len(numbers) == 2 and 3 * numbers[0].variety < second.variety
            is_bare = not grid.has_header and (is_rated or not second.is_numeric)
            return None if is_bare else False
        if grid.index in content and not content[grid.index].is_numeric:
            return False
        if not second.is_numeric or any(field.is_date for field in rest):
            return True
        if len(grid) == 1 and self.options.kind:
            return True
        if not first.is_numeric and not first.is_distinct:
            return True
        if grid.has_header:
            return self._is_long_under_unknown_names(first, second)
        if not first.is_numeric:
            return None if len(grid) < _FEW_LINES or not rest else False
        return _are_cells(first, second, rest) or None

    def _is_long_under_unknown_names(self, first: Content, second: Content) -> bool | None:
        names = [self.grid.names[j] for j in self.proper]
        if names[1].isdecimal():
            return False
        if any(self.content[j].is_time for j in self.proper[3:]) and not second.is_time:
            return True
        if len(names) > 2 and self._role(self.proper[2]) == "value":
            return self._role(self.proper[1]) != "value"
        if [name.lower() for name in names[:2]] in (["u", "i"], ["i", "j"]):
            return True
        if first.is_distinct and (not first.is_numeric or self.label_field() is not None):
            return False
        if self.grid.index in self.content and not names_roles(names):
            return None if len(self.grid) > _FEW_LINES else False
        return None

    def _is_series(self) -> bool:
        """Tell whether the fields are a date, a thing and its measurement: days by sensors."""
        if len(self.proper) != 3 or self.given.get("time") is not None:
            return False
        day, _, last = self.proper
        is_measure = self.content[last].is_numeric and not is_id_name(self.grid.names[last])
        return self.content[day].is_date and is_measure

    def _is_matrix(self) -> bool:
        """Tell whether all fields hold numbers, but for labels that do not repeat."""
        texts = [field for field in self.content.values() if not field.is_numeric]
        if texts:
            return len(texts) == 1 and texts[0].is_distinct and not texts[0].is_date
        return len(self.content) > 2 * LONGEST_RECORD

    def _role(self, field: int) -> str | None:
        meaning = meaning_of(self.grid.names[field])
        return meaning.role if meaning else None

    def _named(self, role: str) -> list[int]:
        return [j for j in self.proper if self._role(j) == role]

    def _free(self, roles: dict[str, int | None]) -> list[int]:
        return [j for j in self.proper if j not in roles.values()]

    def _best(self, role: str, roles: dict[str, int | None]) -> int | None:
        """Return the free field whose name suits `role` best. A tie that matters is refused."""
        ranks = {}
        for j in self._free(roles):
            meaning, content = meaning_of(self.grid.names[j]), self.content[j]
            if not meaning or meaning.role != role or (role != "value" and content.is_empty):
                continue
            if role != "value" or meaning.rank < 10 or content.is_numeric:
                ranks[j] = meaning.rank
        best = [j for j in ranks if ranks[j] == min(ranks.values())]
        if len(best) > 1 and role in ROLES[:3]:
            raise self._undecided(role, best)
        return best[0] if best else None

    def _by_position(self, role: str, free: list[int]) -> int:
        labels = [j for j in free if self.content[j].is_label and not self.content[j].is_date]
        if not self.grid.has_header:  # Only their order tells the fields apart.
            labels = [j for j in free if not self.content[j].is_date][:1]
        if not (labels or (free and self.options.layout)):
            raise LayoutError(
                f"{self.grid.source} has no field left for the {role}s: its fields are "
                f"{listed(self.grid.names, 10)}. Name one with {option(role)}, or check "
                f"{option('separator')} and {option('layout')}."
            )
        ids = [j for j in labels if is_id_name(self.grid.names[j])]
        if len(ids or labels) > LONGEST_RECORD:
            raise self._undecided(role, ids or labels)
        return (ids if len(ids) == 1 and role == "column" else labels or free)[0]

    def _is_bare_time(self, field: int) -> bool:
        content = self.content[field]
        return content.is_date or (not self.grid.has_header and content.is_time)

    def _bare_value(self, free: list[int]) -> int | None:
        names = self.grid.names
        numbers = [j for j in free if self.content[j].is_numeric and may_be_value(names[j])]
        numbers = [j for j in numbers if not self._role(j)]
        if len(numbers) > 1 and self.grid.has_header:
            raise self._undecided("value", numbers)
        return numbers[0] if numbers else None

    def _undecided(self, role: str, fields: list[int]) -> TableError:
        nothing = f", or {NO_FIELD!r} to count each line once" if role == "value" else ""
        error = LayoutError if role == "row" else TableError
        return error(
            f"In {self.grid.source}, the {role}s could come from "
            f"{listed([self.grid.names[j] for j in fields], 8)}. "
            f"Give {option(role)} one of them{nothing}."
        )


def _are_cells(first: Content, second: Content, rest: list[Content]) -> bool:
    """Tell whether two or three nameless fields of whole numbers are plainly ids and a value."""
    pairs = set(zip(first.cells, second.cells, strict=True))
    if rest and 10 * len(pairs) < 8 * len(first.cells):
        return False
    if len(first.cells) < _FEW_LINES:
        users = [int(cell) for cell in first.cells if cell and cell.isdecimal() and len(cell) < 20]
        is_grouped = users == sorted(users) and len(set(users)) < 0.7 * len(users)
        return is_grouped or max(first.variety, second.variety) < 0.7
    varieties = [field.variety for field in (first, second, *rest)]
    return not rest or max(varieties) > 1.5 * min(varieties)  # A matrix has fields that are alike.
