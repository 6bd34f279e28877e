"""What a field seems to hold, judged from its first lines."""

import datetime
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lacunar.data.labels import spelling
from lacunar.io.fields.dates import is_date
from lacunar.io.fields.numbers import is_missing, is_number
from lacunar.io.grid import is_text

# The lines that are sampled, and the cells among them that are parsed. These and the shares below
# are judgements: a larger sample is misled less by odd first lines, and slows a wide table.
_LINES, _JUDGED = 1000, 24
_WHOLE = re.compile(r"\d+(\.0)?")
_UNIX_TIME = re.compile(r"\d{9,19}(\.\d+)?|\d{1,3}([,.\s]\d{3}){2,}|\d\.\d+[eE]\+?(0?[89]|1\d)")


@dataclass(frozen=True)
class Content:
    """A sample of one field. A stray word does not stop a field from being one of numbers."""

    field: pa.ChunkedArray

    @cached_property
    def cells(self) -> list[str | None]:
        """The spelling of the first cells, with None for the empty ones."""
        return [(spelling(cell) or "").strip() or None for cell in self.field[:_LINES].to_pylist()]

    @cached_property
    def is_numeric(self) -> bool:
        """It holds numbers, or nothing."""
        numbers = sum(
            is_number(cell) if isinstance(cell, str) else isinstance(cell, int | float | Decimal)
            for cell in self._present
        )
        return 2 * numbers >= len(self._present)

    @cached_property
    def is_time(self) -> bool:
        """It holds dates, or numbers as large as Unix times."""
        cells = [cell for cell in self.cells[:_JUDGED] if cell and not is_missing(cell)]
        return self.is_date or (bool(cells) and all(map(_UNIX_TIME.fullmatch, cells)))

    @cached_property
    def is_date(self) -> bool:
        """It holds dates."""
        dates = sum(
            is_date(cell) if isinstance(cell, str) else isinstance(cell, datetime.date)
            for cell in self._present
        )
        return 2 * dates > len(self._present)

    @cached_property
    def is_whole(self) -> bool:
        """It holds whole numbers from 0 up, with few gaps, as a field of ids would."""
        first = self.field[:_LINES]
        if is_text(first) and pc.all(pc.ascii_is_decimal(first), skip_nulls=False).as_py():
            return True
        present = [cell for cell in self.cells if cell and not is_missing(cell)]
        if not self.is_numeric or 10 * len(present) < 7 * len(self.cells):
            return False
        return all(_WHOLE.fullmatch(cell) or not is_number(cell) for cell in present)

    @cached_property
    def is_distinct(self) -> bool:
        """No cell repeats."""
        return self.variety == 1

    @cached_property
    def variety(self) -> float:
        """The number of different cells over the number of cells."""
        present = [cell for cell in self.cells if cell]
        return len(set(present)) / len(present) if present else 1.0

    @property
    def is_label(self) -> bool:
        """It could hold ids."""
        return self.is_whole or not self.is_numeric

    @property
    def is_empty(self) -> bool:
        """Not one cell of the whole field holds anything."""
        return bool(self.field.null_count == len(self.field))

    @cached_property
    def _present(self) -> list[Any]:
        cells = self.field[:_LINES].drop_null()[:_JUDGED].to_pylist()
        stripped = (cell.strip() if isinstance(cell, str) else cell for cell in cells)
        return [cell for cell in stripped if not (isinstance(cell, str) and is_missing(cell))]
