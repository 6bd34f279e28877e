"""Finding the texts in a folder, a file or a frame, and the row that each belongs to."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Indices
from lacunar.data.labels import UNKNOWN, Labels
from lacunar.data.notes import decided, option
from lacunar.io.fields.ids import field_ids
from lacunar.io.formats.files import read_bytes, to_utf8
from lacunar.io.formats.header_footer import named_by_first_line
from lacunar.io.formats.sources import read_grid
from lacunar.io.grid import Grid, is_text
from lacunar.io.options import FieldName
from lacunar.runtime.errors import ParameterError, TableError, counted, listed

_SUFFIXES = (".txt", ".text", ".md", "")
# A field with this many words a line holds texts. A judgement: fewer would take titles for texts.
_PROSE = 8


class Documents(NamedTuple):
    """Texts, and for each the position of its row among `labels`."""

    texts: pa.ChunkedArray
    rows: Indices
    labels: Labels
    notes: tuple[str, ...]


def read_documents(
    source: Any, text: FieldName | None, group: FieldName | None, **options: Any
) -> Documents:
    """Read a folder of text files, a mapping from label to text, a list of texts, or fields."""
    if is_folder_of_texts(source):
        if text is not None or group not in (None, "folder"):
            raise ParameterError(
                f"{source} is a folder, so it has no fields. To make one row of each of its "
                f"subfolders, pass {option('group', 'folder')}."
            )
        return _from_folder(Path(source), group is not None, options.get("encoding"))
    if isinstance(source, Mapping) and all(isinstance(v, str) for v in source.values()):
        source, text, group = {"label": list(source), "text": list(source.values())}, 2, 1
    elif isinstance(source, list | tuple) and all(isinstance(v, str) for v in source):
        source, text = {"text": list(source)}, 1
    grid = source if isinstance(source, Grid) else read_grid(source, **options)
    if options.get("header") is None:
        grid = named_by_first_line(grid, most_words=2)
    return _from_grid(grid if grid.is_typed else grid.without_blank_lines(), text, group)


def is_folder_of_texts(source: Any) -> bool:
    """Tell a folder of texts from a file, and from a folder of Parquet parts."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return is_folder and not any(path.suffix == ".parquet" for path in _files(Path(source)))


def _files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith((".", "~$", "__MACOSX")) for part in parts):
            yield path


def _from_folder(folder: Path, by_folder: bool, encoding: str | None) -> Documents:
    paths = [path for path in _files(folder) if path.suffix.lower() in _SUFFIXES]
    others = [path.name for path in _files(folder) if path.suffix.lower() not in _SUFFIXES]
    if not paths:
        raise TableError(
            f"{folder} holds no .txt or .md files. It has: {listed(others) or 'nothing'}."
        )
    notes = [f"Read {counted(len(paths), 'text file')}."]
    if others:
        notes.append(f"Skipped {counted(len(others), 'file')} of other types: {listed(others)}.")
    inner = [path.relative_to(folder) for path in paths]
    names = [path.parts[0] if by_folder else path.with_suffix("").as_posix() for path in inner]
    if not by_folder and len(set(names)) < len(names):
        names = [path.as_posix() for path in inner]
    names = [os.fsencode(name).decode(errors="replace") for name in names]
    texts = [to_utf8(read_bytes(path), str(path), encoding)[0] for path in paths]
    positions = {name: row for row, name in enumerate(dict.fromkeys(names))}
    rows = np.array([positions[name] for name in names], np.int32)
    field = pa.chunked_array([texts], pa.large_string())
    return Documents(field, rows, Labels.of(list(positions)), tuple(notes))


def _from_grid(grid: Grid, text: FieldName | None, group: FieldName | None) -> Documents:
    notes = list(grid.notes)
    field = _likeliest_text(grid) if text is None else grid.find(text, "text")
    if not is_text(grid.fields[field]):
        raise TableError(f"{grid.source}: {grid.called(field)} holds numbers or dates, not text.")
    if text is None:
        notes.append(decided(f"The texts are in {grid.called(field)}", "text"))
    texts, naming = grid.fields[field], grid.index if group is None else grid.find(group, "group")
    if naming == field:
        raise ParameterError(f"The {grid.called(field)} cannot hold both the texts and the groups.")
    if naming is None:
        labels, fields = _name_lines(grid, field)
        named = f", named by {' and '.join(map(grid.called, fields))}" if fields else ""
        notes.append(decided(f"Each text is a row{named}", "group"))
        return Documents(texts, np.arange(len(grid), dtype=np.int32), labels, tuple(notes))
    codes, labels = field_ids(grid, naming)
    if (unnamed := codes == UNKNOWN).any():
        notes.append(
            f"Left out {counted(int(unnamed.sum()), 'text')} with nothing in "
            f"{grid.called(naming)}, from {grid.place(int(unnamed.argmax()))} on."
        )
        texts, codes = texts.filter(~unnamed), codes[~unnamed]
    by_first_line = np.argsort(np.unique(codes, return_index=True)[1])
    rows = np.argsort(by_first_line).astype(np.int32)[codes]
    return Documents(texts, rows, labels.take(by_first_line), tuple(notes))


def _words_per_line(grid: Grid) -> dict[int, float]:
    sample = np.arange(0, len(grid), len(grid) // 500 + 1)
    means = {
        j: pc.mean(pc.count_substring(pc.utf8_trim_whitespace(field.take(sample)), " ")).as_py()
        for j, field in enumerate(grid.fields)
        if is_text(field)
    }
    return {j: spaces + 1 for j, spaces in means.items() if spaces is not None}


def _likeliest_text(grid: Grid) -> int:
    words = _words_per_line(grid)
    ranked = sorted(words, key=words.__getitem__, reverse=True)
    named = [j for j in ranked if grid.names[j].lower() == "text"]
    if named or len(ranked) == 1 or (ranked and words[ranked[0]] >= 1.5 * words[ranked[1]]):
        return (named or ranked)[0]
    raise TableError(
        f"It is not clear which field of {grid.source} holds the texts. Name it with "
        f"{option('text')}. The fields are {listed(grid.names, 10)}."
    )


def _name_lines(grid: Grid, text: int) -> tuple[Labels, list[int]]:
    """Name the lines by the first short field, or first two, that tell nearly all of them apart."""
    left_out = {text, *(j for j, n_words in _words_per_line(grid).items() if n_words >= _PROSE)}
    short = [
        j
        for j, field in enumerate(grid.fields)
        if j not in left_out and not field.null_count and not pa.types.is_nested(field.type)
    ]
    for field in short:
        codes, labels = field_ids(grid, field)
        if len(labels) == len(grid):
            return labels.take(codes), [field]
    parts = zip(*(grid.fields[j].to_pylist() for j in short[:2]), strict=True)
    names, seen = [], Counter[str]()
    for name in (" ".join(map(str, part)) for part in parts):
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    if len(seen) >= 0.8 * len(grid) and len(set(names)) == len(grid):
        return Labels.of(names), short[:2]
    return Labels.numbered(len(grid)), []
