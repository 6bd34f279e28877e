"""What `fit`, `predict` and `update` accept, as tables and labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from lacunar.data.strays import without_strays
from lacunar.data.table import Kind, Table
from lacunar.estimator.histories import without_returns
from lacunar.estimator.items import as_list
from lacunar.runtime.errors import ParameterError, TableError


def training_table(source: Any, values: Any, kinds: tuple[Kind, ...], model: str) -> Table:
    """Return what `fit` was given as a table of one of the `kinds` that the model accepts."""
    # The readers are imported late: answering from a saved model needs none of them.
    from lacunar.data.kinds import kind_of_values
    from lacunar.io.pairs import table_from_pairs
    from lacunar.io.read import as_table

    expected = kinds[0] if len(kinds) == 1 else None
    if values is not None:
        kind = expected or kind_of_values(np.ravel(values)) or kinds[0]
        table = table_from_pairs(source, values, kind)
    else:
        table = as_table(source, expected)
    if table.kind not in kinds:
        meaning = "unknown" if table.kind == "ratings" else "zero"
        raise TableError(
            f"{model} needs {kinds[0]}, and this table holds {table.kind}: an absent cell is "
            f"{meaning}. Choose a model of ranking, such as ImplicitALS, or if the values are "
            f"{kinds[0]}, read them with kind='{kinds[0]}' (--kind {kinds[0]})."
        )
    table = without_returns(replace(table, guess=None) if table.kind_assumed else table)
    table = without_strays(table)
    if not table.n_cells:
        raise TableError(f"The table has no {table.kind} to learn from.")
    return table


def new_cells_for(fitted: Table, source: Any, values: Any = None) -> Table:
    """Return more cells as a table of the fitted kind. Returns stay negative."""
    from lacunar.io.pairs import table_from_pairs
    from lacunar.io.read import as_table

    if values is not None:
        return table_from_pairs(source, values, fitted.kind)
    if not isinstance(source, Table):
        kind, weights = fitted.kind, fitted.event_weights
        return as_table(source, kind, net_returns=False, kind=kind, fitted_weights=weights)
    table = as_table(source, fitted.kind)
    if table.kind != fitted.kind:
        raise TableError(
            f"The model was fitted to {fitted.kind}, and the new cells are {table.kind}. "
            f"Read them with kind='{fitted.kind}'."
        )
    return table


def pairs_of(users: Any, items: Any) -> tuple[Any, Any]:
    """Return two lists of labels, of one length or with one of them single."""
    if items is None:
        from lacunar.io.pairs import read_pairs

        return read_pairs(users)
    users, items = as_list(users), as_list(items)
    if len(users) != len(items) and 1 not in (len(users), len(items)):
        raise ParameterError(
            f"There are {len(users):,} users and {len(items):,} items. "
            "Give one of each for every pair, or a single one of either."
        )
    return users, items
