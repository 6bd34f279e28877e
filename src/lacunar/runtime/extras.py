"""Optional dependencies, which are imported only when they are used."""

from importlib import import_module
from types import ModuleType

from lacunar.runtime.errors import MissingExtraError


def import_extra(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line how to install the extra that holds it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs the extra {extra!r}. In lacunar's folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
