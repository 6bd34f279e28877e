"""The base of every model and analysis."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self, TypeVar, dataclass_transform

from lacunar.estimator.persistence import model_file, registry
from lacunar.runtime.docstrings import documented
from lacunar.runtime.errors import NotFittedError, ParameterError, suggestion
from lacunar.runtime.files import PathLike
from lacunar.runtime.locks import shared
from lacunar.runtime.parameters import Count, Natural, check_fields, parameters_of
from lacunar.runtime.progress import showing_progress
from lacunar.runtime.threads import using_threads

T = TypeVar("T")


class _Unlearned:
    """Stands on a class for a learned attribute, until a fit gives the model its own."""

    def __get__(self, model: object, cls: type) -> Self:
        if model is None:
            return self
        raise NotFittedError(f"This {cls.__name__} is not fitted. Call fit first.")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def estimator(cls: type[T]) -> type[T]:
    """Make a class's annotated attributes its keyword-only parameters, or `learned` state."""
    made: Any = dataclass(kw_only=True, eq=False, repr=False)(cls)
    for entry in fields(made):
        if not entry.init and not hasattr(cls, entry.name):
            setattr(cls, entry.name, _Unlearned())
    return documented(cls)


@estimator
class Estimator:
    """Parameters, threads and saving, in the manner of scikit-learn.

    Parameters
    ----------
    random_state
        The seed. The same seed gives the same result at any thread count.
    n_threads
        None uses every core that the process, and any CPU quota, allows.
    progress
        Draw progress bars on standard error.
    """

    random_state: Natural = 0
    n_threads: Count | None = None
    progress: bool = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name."""
        return {name: getattr(self, name) for name in parameters_of(type(self))}

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters. They are checked by the next `fit`."""
        known = self.get_params()
        for name in parameters.keys() - known.keys():
            raise ParameterError(
                f"{type(self).__name__} has no parameter {name!r}. "
                f"It has {', '.join(sorted(known))}.{suggestion(name, known)}"
            )
        vars(self).update(parameters)
        return self

    def clone(self, **changes: Any) -> Self:
        """Return an unfitted copy, with `changes` to its parameters."""
        copy = type(self)(**self.get_params())
        return copy.set_params(**changes) if changes else copy

    def check_params(self) -> None:
        """Raise `ParameterError` for an impossible parameter, or combination of them."""
        check_fields(self)

    @shared
    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which `lacunar.load` opens."""
        model_file.save(self, path)

    def restore(self, state: dict[str, Any]) -> None:
        """Take the learned attributes that a model file holds, or raise `ValueError`."""
        vars(self).update(state)
        if not self._is_coherent():
            raise ValueError(f"the parts of its {type(self).__name__} disagree")

    def __repr__(self) -> str:
        changed = ", ".join(f"{name}={value!r}" for name, value in self.changed_params().items())
        call, fitted = f"{type(self).__name__}({changed})", self._fitted_to()
        return f"<{call} fitted to {fitted}>" if fitted else call

    def _fitted_to(self) -> str | None:
        """Describe the data that was learned from, if there has been a fit."""
        table = vars(self).get("table_") or vars(vars(self).get("model_", self)).get("table_")
        return table and "{:,} x {:,} {}".format(*table.shape, table.kind)

    def _is_coherent(self) -> bool:
        """Say whether loaded state meets the conditions that its declarations cannot express."""
        return True

    def changed_params(self) -> dict[str, Any]:
        """Return the parameters that differ from their defaults."""
        defaults = type(self)().get_params()

        def spelled(value: Any) -> str:  # A model file gives tuples back as lists.
            return repr(list(value) if isinstance(value, tuple) else value)

        return {k: v for k, v in self.get_params().items() if spelled(v) != spelled(defaults[k])}

    @contextmanager
    def working(self) -> Iterator[None]:
        """Run a block on this model's threads, with its progress bars."""
        with using_threads(self.n_threads), showing_progress(self.progress):
            yield

    @contextmanager
    def _atomic_fit(self, draft: Self) -> Iterator[Self]:
        """Yield `draft` to be filled in, and take over its state only if the block succeeds.

        An error or Ctrl-C therefore leaves the model as it was, and no cached value outlives
        the state that it came from.
        """
        self.check_params()
        with self.working():
            yield draft
        self._forget_caches()
        vars(self).update(vars(draft))

    def _copy(self) -> Self:
        """Return a fitted copy that shares this model's arrays."""
        copy = self.clone()
        copy.__dict__ = self._state()
        return copy

    def _forget_caches(self) -> None:
        for name in vars(self).keys() - self.__dataclass_fields__.keys():
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(self)[name]

    def _state(self) -> dict[str, Any]:
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}


def register(cls: type[T]) -> type[T]:
    """Let a class of your own be named, saved and loaded. It serves as a decorator.

    The class's annotated attributes become its parameters, or its `learned` state.

    Parameters
    ----------
    cls
        A subclass of `Recommender`, `FactorModel` or `Policy`.
    """
    if not isinstance(cls, type) or Estimator not in cls.__mro__:
        raise ParameterError(f"{cls!r} must derive from Recommender, FactorModel or Policy.")
    registry.add_class(cls if "__dataclass_fields__" in vars(cls) else estimator(cls))
    return cls
