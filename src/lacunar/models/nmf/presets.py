"""The methods of R's NMF package (Gaujoux and Seoighe, 2010), as parameters of `NMF`."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from lacunar.runtime.errors import ParameterError, suggestion

Parameters = dict[str, Any]


def _multiplicative(loss: str, **more: Any) -> Parameters:
    return {"loss": loss, "solver": "mu", **more}


def _sparse_side(sparse: str, other: str) -> Callable[..., Parameters]:
    # A squared L1 norm is the squared L2 norm plus the overlap.
    return lambda eta=1.0, beta=0.01: {
        "solver": "als",
        f"{other}_l2": eta**2,
        f"{sparse}_l2": beta,
        f"{sparse}_overlap": beta,
    }


def _pattern_expression(alpha: float = 0.1, beta: float = 0.1) -> Parameters:
    return _multiplicative("frobenius", row_overlap=alpha, column_l1=beta)


def _nonsmooth(theta: float = 0.5) -> Parameters:
    return _multiplicative("kl", smoothing=theta)


def _simultaneous(beta: float = 1.0) -> Parameters:
    return _multiplicative("frobenius", group_weight=beta)


PRESETS: dict[str, Callable[..., Parameters]] = {
    "brunet": lambda: _multiplicative("kl", stop="clusters"),
    "KL": lambda: _multiplicative("kl"),
    "lee": lambda: _multiplicative("frobenius", stop="clusters"),
    "Frobenius": lambda: _multiplicative("frobenius"),
    "ls-nmf": lambda: _multiplicative("frobenius"),
    "offset": lambda: _multiplicative("frobenius", offset="rows"),
    "pe-nmf": _pattern_expression,
    "snmf/r": _sparse_side("column", "row"),
    "snmf/l": _sparse_side("row", "column"),
    "nsNMF": _nonsmooth,
    "siNMF": _simultaneous,
}


def parameters_of(name: str, given: Parameters) -> Parameters:
    """Return a preset's parameters. `given` may hold R's names for its own, and any of `NMF`'s."""
    spellings = {key.casefold(): key for key in PRESETS}
    if (key := spellings.get(str(name).casefold())) is None:
        raise ParameterError(
            f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}."
            + suggestion(str(name), PRESETS)
        )
    own = signature(PRESETS[key]).parameters
    settings = PRESETS[key](**{name: value for name, value in given.items() if name in own})
    others = {name: value for name, value in given.items() if name not in own}
    return {"init": "random", "penalty": 0.0, "max_iter": 5000} | settings | others
