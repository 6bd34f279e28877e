"""Named fields of equal length: what every tabular format is read into."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Indices
from lacunar.data.notes import Place
from lacunar.io.fields.names import key_of
from lacunar.io.options import NO_FIELD, ROLES, FieldName, Layout, Options, option
from lacunar.runtime.errors import TableError, listed, suggestion
from lacunar.runtime.threads import parallel_map

T = TypeVar("T")
R = TypeVar("R")

_WORTH_THREADS = 200_000


@dataclass(frozen=True, eq=False)
class Grid:
    """The lines of a file or frame, cut into fields but not yet interpreted.

    Attributes
    ----------
    source
        What to call the input in a message.
    names
        One for each field. Without a header they are "1", "2" and so on.
    fields
        From a text file or a sheet, text as it was typed, with null for an empty cell.
        From a frame, the frame's own types.
    place
        Turns a position in the fields into its place in the source, such as line 12.
    is_typed
        The source was a frame, where a null is NA and not a blank.
    decimal
        The decimal mark that the source as a whole points to, if any.
    index
        The field that is a frame's index, or a file's nameless first field.
    typed_names
        A frame's column labels as they were, where they are not all text.
    layout
        The layout that the format implies, if it does.
    value_labels
        For each field of codes, as SPSS has them, the label of each code by its spelling. The
        field serves as numbers by its codes, and as ids or categories by its labels.
    respelled, as_text
        Where text was parsed straight to numbers: the fields that print otherwise than they were
        typed, and a way to get the grid as text after all.
    """

    source: str
    names: list[str]
    fields: list[pa.ChunkedArray]
    place: Callable[[int], Place]
    has_header: bool = True
    is_typed: bool = False
    decimal: str | None = "."
    index: int | None = None
    typed_names: list[Any] | None = None
    layout: Layout | None = None
    respelled: frozenset[int] = frozenset()
    as_text: Callable[[], "Grid"] | None = None
    notes: tuple[str, ...] = ()
    value_labels: Mapping[int, Mapping[str, str]] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.fields[0]) if self.fields else 0

    def find(self, name: FieldName, role: str) -> int:
        """Return the position of the field that the option `role` names, however it is cased."""
        wanted = str(name)
        keys = [key_of(name) for name in self.names]
        matches = [j for j, name in enumerate(self.names) if name == wanted] or [
            j for j, key in enumerate(keys) if key and key == key_of(wanted)
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise TableError(
                f"{self.source} has {len(matches)} fields named {wanted!r}. Give "
                f"{option(role)} the position of one: {listed([j + 1 for j in matches])}."
            )
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        raise TableError(
            f"{self.source} has no field {wanted!r} ({option(role)}). "
            f"Its fields are {listed(self.names, 10)}.{suggestion(wanted, self.names)}"
        )

    def given_roles(self, options: Options) -> dict[str, int | None]:
        """Return the field for each role that the options name, or None if they say "none"."""
        given: dict[str, int | None] = {}
        for role in (*ROLES, "event", *["title"] * (options.titles is None)):
            if (name := getattr(options, role)) is not None:
                is_none = name == NO_FIELD and NO_FIELD not in self.names
                given[role] = None if is_none else self.find(name, role)
        taken = [j for j in given.values() if j is not None]
        if len(set(taken)) < len(taken):
            twice = self.called(max(taken, key=taken.count))
            raise TableError(f"In {self.source}, {twice} is given two roles. Each needs its own.")
        return given

    def called(self, field: int) -> str:
        """Name a field in a message."""
        name = self.names[field]
        return f"field {listed([name]) if name and self.has_header else name or field + 1}"

    def at(self, line: int, field: int) -> str:
        """Name a cell in a message."""
        return f"{self.source}, {self.place(line)}, {self.called(field)}"

    def keep(self, kept: Flags) -> "Grid":
        """Return only the flagged lines. Messages still give their original places."""
        if kept.all():
            return self
        mask, place = pa.array(kept), self.place
        return replace(
            self,
            fields=[field.filter(mask) for field in self.fields],
            place=lambda line: place(int(np.flatnonzero(kept)[line])),
        )

    def without_blank_lines(self) -> "Grid":
        """Return the lines on which some field holds something."""
        if not all(field.null_count for field in self.fields):
            return self
        return self.keep(reduce(pc.or_, map(pc.is_valid, self.fields)).to_numpy())

    def usable(self, skip: Sequence[FieldName], needed: Collection[int | None] = ()) -> list[int]:
        """Return the fields that are `needed`, or left after `skip` and nameless empty margins."""
        skipped = {self.find(name, "skip") for name in skip}
        empty = {j for j, field in enumerate(self.fields) if field.null_count == len(field)}
        if self.has_header:
            skipped |= {j for j in empty if not self.names[j]}
        elif not self.is_typed:  # A separator at the end of each line.
            skipped |= empty & {len(self.fields) - 1}
        return [j for j in range(len(self.fields)) if j not in skipped or j in needed]

    def spelled(self, fields: Iterable[int]) -> "Grid":
        """Return a grid in which `fields` can serve as labels, reading it again if need be."""
        return self.as_text() if self.as_text and self.respelled.intersection(fields) else self

    def map(self, task: Callable[[T], R], parts: Sequence[T]) -> list[R]:
        """Do `task` on each of `parts`, on the pool if there are enough lines to repay that."""
        return parallel_map(task, parts) if len(self) > _WORTH_THREADS else list(map(task, parts))

    def noting(self, *notes: str) -> "Grid":
        """Return the grid with more notes."""
        return replace(self, notes=(*self.notes, *notes))


def is_text(field: pa.Array | pa.ChunkedArray) -> bool:
    """Tell whether a field holds strings."""
    return bool(pa.types.is_string(field.type) or pa.types.is_large_string(field.type))


def is_list(field: pa.ChunkedArray) -> bool:
    """Tell whether a field holds a list on each line."""
    return bool(pa.types.is_list(field.type) or pa.types.is_large_list(field.type))


def encode(field: pa.ChunkedArray) -> tuple[Indices, pa.Array]:
    """Return an int32 code for each line, and the distinct values, null included, that it indexes.

    Work on text is then done once for each distinct value and not once for each line.
    """
    if not len(field):
        return np.empty(0, np.int32), field.combine_chunks()
    if is_text(field) and field.nbytes >= 2**31:  # The distinct values may outgrow 32-bit offsets.
        field = field.cast(pa.large_string())
    chunks = field.dictionary_encode("encode").chunks
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def flags(mask: pa.Array | pa.ChunkedArray) -> Flags:
    """Return an Arrow mask as a NumPy one, with False for null."""
    array: Flags = (mask.fill_null(False) if mask.null_count else mask).to_numpy(
        zero_copy_only=False
    )
    return array
