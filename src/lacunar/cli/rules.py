"""The options that set rules on lists."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from lacunar.cli.modelling import Repeated
from lacunar.runtime.errors import ParameterError, listed

if TYPE_CHECKING:
    from lacunar.estimator.recommender import Recommender
    from lacunar.estimator.rules.record import Rules


@Parameter(name="*", group="Rules")
@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    """Which items a list may hold.

    Parameters
    ----------
    where
        What an attribute from --items must be, such as in_stock=true, category=tea,coffee,
        price=5..20, or in quotes 'price<20' and 'type!=postage'. Repeat it: all must hold.
    max_per
        ATTRIBUTE=N: at most N items in a list share a value of it. Repeat it for more.
    show
        Add this attribute to the lists. Repeat it for more.
    allow
        List only this item. Repeat it for more.
    deny
        Never list this item. Repeat it for more.
    allow_file
        A file of the items to allow, one a line.
    deny_file
        A file of the items to deny, one a line.
    """

    where: Repeated = ()
    max_per: Repeated = ()
    show: Repeated = ()
    allow: Repeated = ()
    deny: Repeated = ()
    allow_file: Path | None = None
    deny_file: Path | None = None

    @property
    def files(self) -> tuple[Path | None, ...]:
        """The files that the rules read."""
        return self.allow_file, self.deny_file

    def read(self) -> "GivenRules":
        """Read the words and the files, so that a mistake in them costs no fit."""
        from lacunar.estimator.rules.record import Rules

        allowed, denied = (_labels_in(path) if path else None for path in self.files)
        return GivenRules(self, Rules.of(self.where, self.max_per), allowed, denied)


def _labels_in(path: Path) -> list[str]:
    from lacunar.io.pairs import read_labels  # It brings in every reader.

    return read_labels(path)


@dataclass(frozen=True)
class GivenRules:
    """Rules that have been read, and await a model."""

    options: RuleOptions
    rules: "Rules"
    allowed: list[str] | None
    denied: list[str] | None

    def keywords(self, model: "Recommender") -> dict[str, Any]:
        """Return them as the arguments of `recommend` and `similar`."""
        options = self.options
        return {
            "allow": _items(options.allow, self.allowed, options.allow_file, model, "allow"),
            "deny": _items(options.deny, self.denied, options.deny_file, model, "deny"),
            "rules": self.rules,
            "show": options.show,
        }


def _items(
    named: tuple[str, ...],
    lines: list[str] | None,
    path: Path | None,
    model: "Recommender",
    use: str,
) -> list[Any] | None:
    """Join the items named in options and in a file. A file that names none has been misread."""
    from lacunar.data.labels import UNKNOWN

    if lines is None:
        return list(named) or None
    if (lines or use == "allow") and (model.finder.find(lines) == UNKNOWN).all():
        raise ParameterError(
            f"No line of {path} is an item to {use}. It has {listed(lines, 3) or 'none'}, and the "
            f"items are {listed(model.table_.columns, 3)}. Give one id or title a line, and no "
            "other field." + " For a user and an item on each, use --deny-pairs." * (use == "deny")
        )
    return [*named, *lines]
