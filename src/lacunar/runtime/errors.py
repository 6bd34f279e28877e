"""The errors and warnings that lacunar raises on purpose."""

import difflib
import warnings
from collections.abc import Iterable, Sequence
from inspect import currentframe


class LacunarError(Exception):
    """A fault in the input. The message says where it is and what to do."""


class TableError(LacunarError, ValueError):
    """The data cannot be read, or does not suit the job."""


class ParameterError(LacunarError, ValueError):
    """A parameter or argument has an impossible value."""


class UnknownLabelError(LacunarError, KeyError, ValueError):
    """A row or column that the job cannot do without is not in the table."""

    __str__ = Exception.__str__  # KeyError would print the message in quotes.


class NotFittedError(LacunarError, ValueError, AttributeError):
    """A model was used before `fit`."""


class ModelFileError(LacunarError, ValueError):
    """A model file is damaged, foreign, or from a newer version."""


class MemoryLimitError(LacunarError, MemoryError):
    """A job needs more memory than the process may have."""


class MissingExtraError(LacunarError, ImportError):
    """An optional dependency is not installed."""


class LacunarWarning(UserWarning):
    """The job was done, with a caveat."""


class DataWarning(LacunarWarning):
    """Part of the input was skipped, or supports the result poorly."""


class ConvergenceWarning(LacunarWarning):
    """A solver stopped short of its optimum."""


def warn(message: str, category: type[LacunarWarning] = DataWarning) -> None:
    """Warn, pointing at the user's line and not at one of ours."""
    frame, level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("lacunar."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(values: Sequence[object], limit: int = 5) -> str:
    """Quote the first few values for a message.

    >>> listed(["a", 7, "c"], limit=2)
    "'a', 7 and 1 more"
    """
    quoted = (repr(value) for value in values[:limit])
    shown = ", ".join(text if len(text) <= 60 else f"{text[:57]}..." for text in quoted)
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def counted(n: int, noun: str) -> str:
    """Write a count with its noun.

    >>> counted(1, "line"), counted(1200, "line")
    ('1 line', '1,200 lines')
    """
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" if one of `choices` is close to `word`, else nothing."""
    by_key = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_key, n=1)
    return f" Did you mean {by_key[close[0]]!r}?" if close else ""
