"""Items' attributes from a product file, a frame or a mapping, each in the type that it spells."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Floats, Indices
from lacunar.data.attributes import Attributes, truth_of
from lacunar.data.labels import UNKNOWN, Labels, plain, spelling
from lacunar.data.table import Table
from lacunar.io.fields.ids import field_ids, tidy_text
from lacunar.io.fields.names import find_name, meaning_of
from lacunar.io.fields.numbers import NA_WORDS, is_missing, is_number, to_numbers
from lacunar.io.fields.profile import Profile
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid, flags, is_list, is_text
from lacunar.io.options import Options
from lacunar.io.titles import id_field
from lacunar.runtime.errors import ParameterError, TableError, counted, listed, suggestion, warn

_CODE = re.compile(r"0\d|\d{16}|.* [a-z]+$")  # As a number, it would lose digits or its unit.
_NO_TEXT = pa.array(sorted(NA_WORDS - {"na", "none"}))  # Those two may be a region or a choice.


def read_attributes(source: Any, table: Table) -> Attributes:
    """Read a file, a frame or `{item: {name: value}}`. The ids are in the field that fits `table`.

    An item on several lines has the text of all of them as tags, and its first numbers.
    """
    if isinstance(source, Mapping) and all(isinstance(own, Mapping) for own in source.values()):
        cells = _by_name(source)
        source = {" item": list(map(spelling, source))} | {
            name: [own.get(line) for line in range(len(source))] for name, own in cells.items()
        }
    grid = read_grid(source).without_blank_lines()
    usable = grid.usable(())
    if len(usable) < 2 or not len(grid):
        raise TableError(f"{grid.source} needs a field of ids and a field of attributes.")
    if not grid.has_header and not grid.is_typed:  # Attributes go by name, so it must have one.
        grid = _with_header(source, grid, table)
    key, _ = _key(table, grid)
    codes, items = field_ids(grid, key)
    fields = {}
    for j in usable:
        if j != key and (name := grid.names[j].strip()):
            if name in fields:
                raise TableError(f"{grid.source} has two fields named {name!r}. Rename one.")
            values = _typed(grid.fields[j], partial(grid.at, field=j), grid.decimal)
            fields[name] = _one_an_item(values, codes, items, name)
    if len(unlisted := np.flatnonzero(items.find(table.columns.tolist()) == UNKNOWN)):
        warn(
            f"There are no attributes for {len(unlisted):,} of the {table.shape[1]:,} items, so a "
            f"rule that asks for a value leaves them out: {listed(table.columns.take(unlisted))}."
        )
    return Attributes(items, list(fields), list(fields.values()))


def with_changes(old: Attributes | None, changes: Mapping[Any, Any], *, add: bool) -> Attributes:
    """Return attributes with some values changed. Only with `add` may a name be new."""
    named = Labels.of(map(spelling, changes))
    items = named if old is None else old.items.extended(named)
    fields = {} if old is None else dict(zip(old.names, old.fields, strict=True))
    if old is not None and (n_new := len(items) - len(old.items)):
        fields = {k: pa.concat_arrays([f, pa.nulls(n_new, f.type)]) for k, f in fields.items()}
    lines = items.find(named.tolist())
    for given, cells in _by_name(changes).items():
        if (name := find_name(given, fields)) is None and old is not None and not add:
            raise ParameterError(no_attribute(given, old.names))
        field = fields.get(name := name or given, pa.nulls(len(items)))
        field, new = _in_one_type(field, list(cells.values()), name)
        sources = np.arange(len(items))
        sources[lines[list(cells)]] = len(items) + np.arange(len(new))
        fields[name] = pa.concat_arrays([field, new]).take(sources)
    return Attributes(items, list(fields), list(fields.values()))


def no_attribute(name: str, names: list[str]) -> str:
    """Word the error for an unknown attribute."""
    return (
        f"The items have no attribute {listed([name])}. "
        f"They have {listed(names, 12)}.{suggestion(name, names)}"
    )


def titles_in(attributes: Attributes) -> pa.Array | None:
    """Return the attribute with a name such as "title" or "description", if there is one."""
    named = zip(map(_title_points, attributes.names), attributes.fields, strict=True)
    titles = [(points, field) for points, field in named if points and is_text(field)]
    return max(titles, key=lambda title: title[0])[1] if titles else None


def numbers_among(texts: pa.Array, name: str) -> Floats:
    """Return the number that each text spells, or NaN."""
    numeric = pa.array([text is not None and is_number(text) for text in texts.to_pylist()])
    field = pa.chunked_array([pc.if_else(numeric, texts, None)])
    return to_numbers(field, lambda _: f"The attribute {name!r}", Options.of(), ".").values


def _title_points(name: str) -> float:
    return meaning.points if (meaning := meaning_of(name)).role == "title" else 0


def _key(table: Table, grid: Grid) -> tuple[int, Indices]:
    flat = [j for j in grid.usable(()) if not pa.types.is_nested(grid.fields[j].type)]
    if not flat:
        raise TableError(f"{grid.source} needs a field of ids.")
    profiles = {j: Profile(grid.fields[j], grid.names[j]) for j in flat}
    return id_field(table.columns, "column", grid, profiles)


def _with_header(source: Any, grid: Grid, table: Table) -> Grid:
    if _key(table, grid)[1][0] != UNKNOWN or hasattr(source, "read") or source == "-":
        raise TableError(f"{grid.source} needs a first line that names the attributes.")
    return read_grid(source, header=True).without_blank_lines()


def _by_name(items: Mapping[Any, Any]) -> dict[str, dict[int, str | None]]:
    """Return each attribute's cells, by the position of their item."""
    cells: dict[str, dict[int, str | None]] = defaultdict(dict)
    for line, (item, own) in enumerate(items.items()):
        if not isinstance(own, Mapping) or not all(isinstance(k, str) and k.strip() for k in own):
            raise ParameterError(
                f"Item {listed([item])} needs its attributes by name, such as "
                f"{{'in_stock': False}}, not {listed([own])}."
            )
        for name, value in own.items():
            cells[name.strip()][line] = _cell(value)
    return cells


def _cell(value: Any) -> str | None:
    if isinstance(value, Mapping):
        return None if not value else str(dict(value))
    if isinstance(value, list | tuple | set | np.ndarray):
        tags = sorted(value, key=str) if isinstance(value, set) else value
        return "|".join(filter(None, map(_cell, tags))) or None
    return (spelling(value) or "").strip() or None


def _typed(field: pa.ChunkedArray, at: Callable[[int], str], decimal: str | None) -> pa.Array:
    """Return a field as yes or no, as numbers, or else as text."""
    field = field if is_list(field) else plain(field)
    if pa.types.is_boolean(field.type):
        return field.combine_chunks()
    if pa.types.is_floating(field.type) or pa.types.is_decimal(field.type):
        return _numbers(field.cast(pa.float64()).to_numpy())
    if pa.types.is_signed_integer(field.type):
        return field.cast(pa.int64()).combine_chunks()
    if not is_text(field):
        field = pa.chunked_array([map(_cell, field.to_pylist())], pa.large_string())
    texts = tidy_text(field.cast(pa.large_string()).combine_chunks())
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    present = [text for text in distinct if not is_missing(text)]
    if _are_truths(present):
        return pa.array(map(truth_of, distinct), pa.bool_()).take(encoded.indices)
    if present and all(is_number(text) and not _CODE.match(text) for text in present):
        with suppress(TableError):  # Such as 1.5 beside 1,5: these may be sizes or tags.
            return _numbers(to_numbers(pa.chunked_array([texts]), at, Options.of(), decimal).values)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), _NO_TEXT), None, texts)


def _are_truths(texts: list[str]) -> bool:
    """Digits alone are numbers, and a lone letter, such as F, may be a size or a sex."""
    if not all(truth_of(text) is not None for text in texts) or all(map(str.isdigit, texts)):
        return False
    return len(set(map(truth_of, texts))) == 2 or texts[0].casefold() not in ("f", "n", "t")


def _numbers(values: Floats) -> pa.Array:
    array = pa.array(np.where(np.isfinite(values), values, np.nan), from_pandas=True)
    is_whole = not (np.abs(values) > 2**53).any() and not np.nansum(values % 1)
    return array.cast(pa.int64()) if is_whole else array


def _in_one_type(field: pa.Array, cells: list[str | None], name: str) -> tuple[pa.Array, pa.Array]:
    """Return an attribute and some new cells for it, in the same type."""
    texts = pa.array(cells, pa.large_string())
    if field.null_count == len(field):
        new = _typed(pa.chunked_array([texts]), lambda _: name, ".")
        return pa.nulls(len(field), new.type), new
    if is_text(field):
        return field, tidy_text(texts)
    is_boolean, values = pa.types.is_boolean(field.type), list[float | None]()
    for cell in cells:
        value: float | None = None if cell is None else truth_of(cell)
        if cell is not None and value is None and not is_boolean:
            with suppress(ValueError):
                value = float(cell) if math.isfinite(float(cell)) else None
        if cell is not None and value is None:
            kind = "yes or no" if is_boolean else "numbers"
            raise ParameterError(f"The attribute {name!r} holds {kind}, not {listed([cell])}.")
        values.append(value)
    if is_boolean:
        return field, pa.array(values, pa.bool_())
    new = _numbers(np.array(values, np.float64))
    kind = field.type if new.type == field.type else pa.float64()
    return field.cast(kind, safe=False), new.cast(kind, safe=False)


def _one_an_item(values: pa.Array, codes: Indices, items: Labels, name: str) -> pa.Array:
    lines = np.flatnonzero((codes != UNKNOWN) & flags(values.is_valid()))
    firsts = np.full(len(items), -1)
    firsts[codes[lines[::-1]]] = lines[::-1]
    merged = values.take(pa.array(firsts, mask=firsts < 0))
    others = lines[flags(pc.not_equal(values.take(lines), merged.take(codes[lines])))]
    if not len(others) or _title_points(name):
        return merged
    if not is_text(values):
        repeated = items.take(np.unique(codes[others]))
        warn(
            f"The lines of {counted(len(repeated), 'item')} disagree on {name!r}, "
            f"so the first counts: {listed(repeated)}."
        )
        return merged
    tags = [{text: None} for text in merged.to_pylist()]
    for item, text in zip(codes[others], values.take(others).to_pylist(), strict=True):
        tags[item][text] = None
    return pa.array(map(_cell, map(list, tags)), pa.large_string())
