"""A stack that was fitted to a frame, with the names and labels that it does not know."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from lacunar.compute.kernel import Floats, Offsets
from lacunar.data.labels import Labels, spelling
from lacunar.models.completion.stack.domain import Domain
from lacunar.models.completion.stack.draws import draw
from lacunar.models.completion.stack.forecast import Forecast
from lacunar.models.completion.stack.model import Forecasts, Rows, Stack
from lacunar.selection.imputer.schema import Schema, fields_of


class Fills(NamedTuple):
    """Some holes of one field, by their rows' positions. `classes` turn codes into categories."""

    field: str
    rows: Offsets
    forecast: Forecast
    classes: Labels | None = None

    def spelled(self, values: Floats) -> Any:
        """Return numbers as they are, and codes as their categories."""
        if self.classes is None:
            return values
        return np.array(self.classes.tolist(), object)[values.astype(np.intp)]


@dataclass(frozen=True)
class FrameFit:
    """What an `Imputer` learns of a frame.

    Attributes
    ----------
    positions
        Where each of the stack's sorted rows stood in the frame.
    labels, moments
        What a reader would call each row of the frame, and its time as the frame spells it.
    """

    schema: Schema
    stack: Stack
    positions: Offsets
    labels: pa.Array
    moments: pa.Array

    @classmethod
    def fit(
        cls, frame: Any, schema: Schema, rows: Rows, clip: bool | None, shrinkage: float, seed: int
    ) -> Self:
        """Learn the `rows` that `schema` makes of `frame`."""
        positions, fields = rows.sorted()[1], fields_of(frame)
        domains = [
            Domain.of(values[~np.isnan(values)], is_category, clip)
            for values, is_category in zip(
                rows.values[positions].T, schema.is_category, strict=True
            )
        ]
        stack = Stack.fit(rows, domains, is_dated=schema.is_dated, shrinkage=shrinkage, seed=seed)
        moments = _texts(
            [fields[name] for name in schema.time],
            len(frame),
            "-" if len(schema.time) > 1 and "date" not in schema.time_kinds else " ",
        )
        return cls(schema, stack, positions, _row_labels(fields, schema, moments), moments)

    @property
    def rows(self) -> Rows:
        """The fitted rows, in the frame's order."""
        return self.stack.rows.take(np.argsort(self.positions))

    def fills(self, rows: Rows) -> list[Fills]:
        """Forecast every hole."""
        return self._named(self._forecasts(rows))

    def draws(self, rows: Rows, n: int, seed: int) -> Iterator[list[tuple[Fills, Floats]]]:
        """Yield `n` times a value for every hole."""
        forecasts = self._forecasts(rows)
        fills = self._named(forecasts)
        for k in range(n):
            values = draw(self.stack, forecasts, np.random.default_rng([seed, 2, k]))
            yield list(zip(fills, values, strict=True))

    def is_coherent(self) -> bool:
        """Say whether loaded parts fit together."""
        schema, domains, n_rows = self.schema, self.stack.encoding.domains, len(self.stack.blocks)
        return (
            len(schema.fields) == len(schema.classes) == len(domains)
            and len(schema.time) == len(schema.time_kinds)
            and len(self.labels) == len(self.moments) == n_rows
            and np.array_equal(np.sort(self.positions), np.arange(n_rows))
            and all(
                classes is None or np.array_equal(domain.levels, np.arange(len(classes)))
                for classes, domain in zip(schema.classes, domains, strict=True)
            )
            and self.stack.is_coherent()
        )

    def _forecasts(self, rows: Rows) -> Forecasts:
        return self.stack.forecast(rows, are_apart=bool(self.schema.order_evidence))

    def _named(self, forecasts: Forecasts) -> list[Fills]:
        return [
            Fills(self.schema.fields[j], forecasts.places[rows], forecast, self.schema.classes[j])
            for j, rows, forecast in forecasts.holes
        ]


def _row_labels(fields: dict[str, Any], schema: Schema, moments: pa.Array) -> pa.Array:
    """Name rows by group and time, or by a field in which they all differ, or else by number."""
    n_rows = len(moments)
    if schema.time:
        return _texts([*(fields[name] for name in schema.group), moments.to_pandas()], n_rows, ", ")
    for name, field in fields.items():
        if name not in schema.fields and field.notna().all() and field.astype(str).is_unique:
            return _texts([field], n_rows, "")
    return pa.array([f"row {k + 1}" for k in range(n_rows)], pa.large_string())


def _texts(fields: list[Any], n_rows: int, mark: str) -> pa.Array:
    parts: list[Any] = []
    for field in fields:
        codes, distinct = pd.factorize(field)
        # As in 2024-03, a later part of a date has two digits.
        width = 2 * (mark == "-" and bool(parts))
        words = [str(spelling(value)).zfill(width) for value in distinct]
        parts.append(np.array([*words, "?"], object)[codes])
    texts = list(map(mark.join, zip(*parts, strict=True))) if parts else [""] * n_rows
    return pa.array(texts, pa.large_string())
