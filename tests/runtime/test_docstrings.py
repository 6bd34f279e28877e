"""What `help()` shows of a class and its bases."""

import inspect
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import InitVar
from typing import Literal

import pytest
from cyclopts import App
from sklearn.base import clone

from lacunar.estimator.base import Estimator, estimator
from lacunar.runtime.docstrings import documented, entries, readable_signature, sections
from lacunar.runtime.errors import ParameterError
from lacunar.runtime.parameters import Automatic, Count, Positive


@estimator
class Iterative(Estimator):
    """Iterates.

    Parameters
    ----------
    max_iter, tol
        When to stop.

        A second paragraph.

    Attributes
    ----------
    n_iter_
        How many it took.
    """

    max_iter: Count = 10
    tol: Positive = 0.1


@estimator
class Seeded(Estimator):
    """Draws.

    Parameters
    ----------
    random_state
        Seeds the draws.
    """


@estimator
class Mine(Iterative, Seeded):
    """A user's model.

    Parameters
    ----------
    penalty : float
        The ridge.
    tol
        My own tolerance.

    Notes
    -----
    Kept.
    """

    penalty: Positive | Automatic = "auto"


def described(cls, title="Parameters"):
    found = entries(sections(cls.__doc__)[title])
    return {", ".join(names): " ".join(text.split()) for names, text in found}


def test_the_nearest_description_wins():
    parameters = described(Mine)

    assert " ".join(parameters) == "penalty tol max_iter random_state n_threads progress"
    assert parameters["tol"] == "My own tolerance."
    assert parameters["max_iter"] == "When to stop. A second paragraph."
    assert parameters["random_state"] == "Seeds the draws."
    assert described(Mine, "Attributes") == {"n_iter_": "How many it took."}
    assert list(sections(Mine.__doc__)) == ["", "Parameters", "Attributes", "Notes"]


def test_documenting_twice_changes_nothing():
    before = Mine.__doc__, str(inspect.signature(Mine))

    assert (documented(Mine).__doc__, str(inspect.signature(Mine))) == before


def test_a_class_with_no_docstring_gets_its_bases_parameters():
    @estimator
    class Bare(Iterative):
        rank: Count = 2

    assert Bare.__doc__.startswith("Parameters\n----------\nmax_iter, tol\n")


def test_the_signature_is_readable_and_starts_with_the_models_own_parameters():
    assert str(inspect.signature(Mine)).startswith(
        "(*, penalty: float | 'auto' = 'auto', tol: float = 0.1, max_iter: int = 10, "
    )


def test_nested_types_are_spelled_out():
    def function(
        a: Sequence[Count] | None,
        b: Callable[[Positive], Literal["x", "y"]],
        c: InitVar[Mine | None],
        d: tuple[str, ...],
        e,
    ) -> "Mine": ...

    assert str(readable_signature(function)) == (
        "(a: Sequence[int] | None, b: Callable[[float], 'x' | 'y'], c: Mine | None, "
        "d: tuple[str, ...], e) -> Mine"
    )


def test_cloning_and_checks_see_the_real_parameters():
    assert clone(Mine(penalty=2.0)).get_params() == Mine(penalty=2.0).get_params()
    with pytest.raises(ParameterError, match="above 0"):
        Mine(penalty=-1).check_params()


def test_cyclopts_sees_the_real_types():
    app = App()

    @app.default
    def command(*, model: Iterative): ...

    assert app.parse_args("--model.max-iter 3")[1].arguments["model"].max_iter == 3


def test_it_survives_stripped_docstrings():
    code = "from lacunar.estimator.base import Estimator as E; print(E.__doc__, E().progress)"
    run = subprocess.run([sys.executable, "-OO", "-c", code], capture_output=True, text=True)

    assert run.stdout.split() == ["None", "False"], run.stderr
