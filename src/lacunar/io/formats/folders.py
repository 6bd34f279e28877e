"""Folders of Parquet parts: which files hold the table, and what their paths add to it."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from lacunar.runtime.errors import TableError, listed

Folder = TypeVar("Folder")

_LOGS = {
    "_delta_log": "Delta Lake",
    "metadata/*.metadata.json*": "Iceberg",
    ".hoodie": "Hudi",
    "snapshot/snapshot-[0-9]*": "Paimon",
    "delete_delta_[0-9]*": "Hive ACID",
    "ducklake-*.parquet": "DuckLake",
}


def refuse_logged(
    name: str, folders: Iterable[Folder], holds: Callable[[Folder, str], bool]
) -> None:
    """Refuse a table whose log says which lines count. `holds` looks for a glob in a folder."""
    for folder in folders:
        for pattern, product in _LOGS.items():
            if holds(folder, pattern):
                raise TableError(
                    f"{name} has files of the {product} table at {folder}, which keep deleted and "
                    f"replaced lines. Load it with a reader for {product} and pass the frame, or "
                    "export it to plain Parquet."
                )


def find_parts(folder: Path, name: str) -> dict[Path, dict[str, str | None]]:
    """Return the parts in order, each with the text of the `key=value` folders that it lies in."""
    folder = folder.resolve()
    parts = [
        path
        for path in sorted(folder.rglob("*"), key=Path.as_posix)
        if not any(_is_hidden(step) for step in path.relative_to(folder).parts)
        and path.is_file()
        and _is_parquet(path)
    ]
    above = {folder, *(parent for part in parts for parent in part.parents)}
    refuse_logged(name, sorted(above), lambda place, pattern: any(place.glob(pattern)))
    if not parts:
        inside = sorted(path.name for path in folder.iterdir())
        raise TableError(
            f"{name} is a folder with no Parquet parts. Name a file in it: "
            f"{listed(inside) or 'there is none'}."
        )
    return {part: _keys(part.parent.relative_to(folder)) for part in parts}


def _is_hidden(step: str) -> bool:
    return step[0] == "." or (step[0] == "_" and "=" not in step)


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as stream:  # Hive and Trino give their parts no suffix.
        return path.suffix.lower() in (".parquet", ".pq") or stream.read(4) == b"PAR1"


def _keys(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, step.split("=", 1)) for step in path.parts if "=" in step)
    return {key: None if text == "__HIVE_DEFAULT_PARTITION__" else text for key, text in pairs}
