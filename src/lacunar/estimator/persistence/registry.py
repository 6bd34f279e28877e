"""The estimators that `load` and the command can name: those that the package exports."""

import re
from importlib import import_module
from typing import TypeVar

from lacunar.estimator.base import Estimator
from lacunar.runtime.errors import ParameterError, suggestion

E = TypeVar("E", bound=Estimator)


def command_name(class_name: str) -> str:
    """Return the spelling of a class on the command line.

    >>> command_name("ImplicitALS"), command_name("SVD")
    ('implicit-als', 'svd')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", class_name).lower()


def registered(base: type[E]) -> dict[str, type[E]]:
    """Return every exported subclass of `base` by its command name. This imports them all."""
    package = import_module("lacunar")
    exported = {name: getattr(package, name) for name in package.__all__ if name[0].isupper()}
    return {command_name(name): cls for name, cls in exported.items() if issubclass(cls, base)}


def find_class(name: str, base: type[E]) -> type[E]:
    """Return the subclass of `base` with this class name or command name."""
    package = import_module("lacunar")
    key = re.sub(r"[-_ ]", "", name).lower()
    for exported in package.__all__:
        if exported[0].isupper() and exported.lower() == key:
            cls: type = getattr(package, exported)
            if issubclass(cls, base):
                return cls
    names = registered(base)
    raise ParameterError(
        f"There is no model {name!r}. Choose from {', '.join(names)}.{suggestion(name, names)}"
    )
