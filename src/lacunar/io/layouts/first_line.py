"""Finding the header of a file that holds words only, where no number gives it away."""

from dataclasses import replace

import pyarrow.compute as pc

from lacunar.data.notes import decided, topic_of
from lacunar.io.fields.numbers import is_number
from lacunar.io.grid import Grid


def named_by_first_line(grid: Grid, most_words: int = 100) -> Grid:
    """Take a first line as the header if none of its cells is long, a number, or seen below."""
    if grid.has_header or grid.is_typed or len(grid) < 2:
        return grid
    names = [str(field[0].as_py() or "").strip() for field in grid.fields]
    for name, field in zip(names, grid.fields, strict=True):
        is_data = is_number(name) or len(name.split()) > most_words
        if name and (is_data or pc.any(pc.equal(field[1:], name)).as_py()):
            return grid
    notes = (note for note in grid.notes if topic_of(note) != "header")
    return replace(
        grid,
        names=names,
        fields=[field[1:] for field in grid.fields],
        place=lambda line: grid.place(line + 1),
        has_header=True,
        index=None if names[0] else 0,
        notes=(*notes, decided("The fields have names", "header")),
    )
