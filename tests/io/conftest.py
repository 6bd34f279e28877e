import pytest

import lacunar as lc


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read_text(saved):
    return lambda content, **options: lc.read(saved(content), **options)


@pytest.fixture(scope="session")
def cells():
    """Return a table's stored cells by their labels."""

    def by_label(table):
        rows, columns = table.rows.tolist(), table.columns.tolist()
        stored = zip(
            table.cells.row_indices(), table.cells.indices, table.cells.values, strict=True
        )
        return {(rows[i], columns[j]): float(value) for i, j, value in stored}

    return by_label
