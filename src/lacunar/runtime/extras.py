"""What is imported only when it is used: optional dependencies, and the report layer."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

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


def from_report(module: str, name: str) -> Callable[..., Any]:
    """Reach up to the report layer, which is imported only when something is drawn."""
    function: Callable[..., Any] = getattr(import_module(f"lacunar.report.{module}"), name)
    return function
