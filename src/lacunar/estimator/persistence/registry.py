"""The classes that `load` and the command can name: the package's own, and users'."""

import os
import re
from importlib import import_module
from typing import Any, TypeVar

import lacunar
from lacunar.runtime.errors import ParameterError, suggestion

E = TypeVar("E")

_BASES = "Recommender", "FactorModel", "Policy"  # Exported only to be derived from.
_added: dict[str, type] = {}


class UnknownModelError(ParameterError):
    """No class has the name."""


def command_name(class_name: str) -> str:
    """Return the spelling of a class on the command line.

    >>> command_name("ImplicitALS"), command_name("SVD")
    ('implicit-als', 'svd')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", class_name).lower()


def add_class(cls: type) -> None:
    """Let a user's class be named. It replaces an earlier one of its name, as in a notebook."""
    if _key(cls.__name__) in map(_key, vars(lacunar)["__all__"]):
        raise ParameterError(f"lacunar has a {cls.__name__} of its own. Rename the class.")
    _added[cls.__name__] = cls


def registered(base: type[E]) -> dict[str, type[E]]:
    """Return every subclass of `base` by its command name. This imports them all."""
    classes = {name: _class(name) for name in _names()}
    return {command_name(name): cls for name, cls in classes.items() if issubclass(cls, base)}


def find_class(name: str, base: type[E]) -> type[E]:
    """Return the subclass of `base` with this class name or command name."""
    for known in _names():
        if _key(known) == _key(name) and issubclass(cls := _class(known), base):
            return cls
    names = registered(base)
    raise UnknownModelError(
        f"There is no model {name!r}. Choose from {', '.join(names)}.{suggestion(name, names)} "
        "A class of your own needs lacunar.register, and for the command, its module's name in "
        "LACUNAR_PLUGINS."
    )


def _names() -> list[str]:
    for module in os.getenv("LACUNAR_PLUGINS", "").replace(",", " ").split():
        try:
            import_module(module)
        except ImportError as error:
            raise ParameterError(f"LACUNAR_PLUGINS: {error}. Check PYTHONPATH.") from error
    return [
        name for name in vars(lacunar)["__all__"] if name[0].isupper() and name not in _BASES
    ] + [*_added]


def _class(name: str) -> type[Any]:
    return _added.get(name) or getattr(lacunar, name)


def _key(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).lower()
