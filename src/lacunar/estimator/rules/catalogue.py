"""What a recommender knows of its items beside who took them: titles and attributes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags
from lacunar.data.attributes import Attributes
from lacunar.data.labels import UNKNOWN, Labels, spelling
from lacunar.data.table import Table
from lacunar.estimator.base import estimator
from lacunar.estimator.items import ItemFinder, tidy_label
from lacunar.estimator.rules.exclusions import Exclusions, are_pairs
from lacunar.estimator.rules.record import Rules
from lacunar.estimator.rules.rulebook import Rulebook, Terms
from lacunar.estimator.scorer import Scorer
from lacunar.estimator.state import learned
from lacunar.runtime.errors import ParameterError, listed
from lacunar.runtime.locks import exclusive, shared


@estimator
class Catalogue(Scorer):
    """Finds items by id or title, and turns rules on them into masks.

    Attributes
    ----------
    attributes_
        What `set_items` gave, or None. Later fits keep it.
    """

    attributes_: Attributes | None = learned(optional=True)

    @exclusive
    def set_titles(self, titles: Any) -> Self:
        """Show these titles beside items: a file, a frame or a mapping from label to title."""
        from lacunar.io.titles import with_titles

        with self._atomic_fit(self._copy()) as draft:
            draft.table_ = with_titles(self.table_, titles)
        return self

    @exclusive
    def set_items(self, items: Any) -> Self:
        """Give the items attributes, for `where`, `max_per` and `show`. Nothing is learned anew.

        A field with a name such as "title" or "description" gives the titles that the model lacks.

        Parameters
        ----------
        items
            A file or frame with a field of ids and any others, or `{item: {name: value}}`. It
            replaces all earlier attributes, and None removes them.
        """
        from lacunar.io.attributes import read_attributes

        table, is_read = self.table_, items is None or isinstance(items, Attributes)
        attributes = items if is_read else read_attributes(items, table)
        with self._atomic_fit(self._copy()) as draft:
            draft.table_, draft.attributes_ = (
                titled(table, attributes, self.attributes_),
                attributes,
            )
        return self

    @exclusive
    def update_items(self, changes: Mapping[Any, Any], *, add: bool = False) -> Self:
        """Change some attributes of some items, such as their stock, and keep all the rest.

        Titles that came from an attribute follow it.

        Parameters
        ----------
        changes
            `{item: {name: value}}`. None clears a value, and a list is several tags.
        add
            Let an attribute be new. Otherwise an unknown name is taken for a mistake.
        """
        from lacunar.io.attributes import titles_in

        attributes, old = self.changed_items(changes, add=add), self.attributes_
        self._rulebook, self.attributes_ = self._rulebook.changed(attributes), attributes
        if titles_in(attributes) is not (old and titles_in(old)):
            table = titled(self.table_, attributes, old)
            if table.titles != self.table_.titles:
                self.table_ = table
                self._forget_caches()
        self.epoch = object()
        return self

    @shared
    def changed_items(self, changes: Mapping[Any, Any], *, add: bool = False) -> Attributes:
        """Return the attributes that `update_items` would set, or raise what it would."""
        from lacunar.io.attributes import with_changes

        if not isinstance(changes, Mapping):
            raise ParameterError("Give the changes as {item: {name: value}}.")
        names, by_id = [tidy_label(item, "item") for item in changes], dict[str | None, Any]()
        for name, column, own in zip(names, self.finder.find(names), changes.values(), strict=True):
            label = spelling(name if column == UNKNOWN else self.table_.columns[column])
            if by_id.setdefault(label, own) is not own:
                raise ParameterError(f"The changes name the item {listed([label])} twice.")
        return with_changes(self.attributes_, by_id, add=add)

    @shared
    def check_rules(self, rules: Rules) -> None:
        """Refuse rules that name an unknown attribute, value or item, or that no item meets."""
        for items in (*rules.allowed, rules.denied):
            self.finder.require(sorted(items))
        if not self._rulebook.terms(rules).allowed.any():
            raise ParameterError("The rules leave no item to recommend.")

    def terms(
        self,
        allow: Any = None,
        deny: Any = None,
        where: Any = None,
        max_per: Any = None,
        rules: Rules | None = None,
        show: Any = None,
        users: Labels | pa.Array | list[Any] | None = None,
    ) -> Terms:
        """Work out the arguments of `recommend`. With `users`, `deny` may be pairs."""
        if rules is not None and not isinstance(rules, Rules):
            raise ParameterError("rules must come from lacunar.Rules.of.")
        if where is not None or max_per is not None:
            rules = Rules.of(where, max_per) & (rules or _NO_RULES)
        allowed, quotas, exclusions, _ = self._rulebook.terms(rules or _NO_RULES)
        if deny is not None and users is not None and are_pairs(deny, self.finder):
            known = self.table_.rows, Labels.of(users)
            deny, exclusions = None, Exclusions.read(deny, self.finder, len(allowed), *known)
        if allow is not None or deny is not None:
            allowed = allowed & self.allowed_items(allow, deny)
        shown = () if show is None else self._rulebook.shown(show)
        return Terms(allowed, quotas, exclusions, shown)

    def allowed_items(self, allow: Any = None, deny: Any = None) -> Flags:
        """Flag the items that are in `allow`, if that is given, and not in `deny`."""
        allowed = np.full(self.table_.shape[1], allow is None)
        for items, name in (allow, "allow"), (deny, "deny"):
            if items is not None:
                columns = self.finder.find_known(self.finder.checked_list(items, name), name)
                allowed[columns[columns != UNKNOWN]] = name == "allow"
        return allowed

    @cached_property
    def finder(self) -> ItemFinder:
        """Looks items up by id or title."""
        table: Table = self.table_
        return ItemFinder(table.columns, table.titles)

    @cached_property
    def _rulebook(self) -> Rulebook:
        return Rulebook(self.attributes_, self.table_.columns, self.finder)


_NO_RULES = Rules()


def titled(table: Table, attributes: Attributes | None, old: Attributes | None = None) -> Table:
    """Return `table` with a title from `attributes` where it has none, or has that of `old`."""
    if attributes is None:
        return table
    items = table.columns.array
    own = (table.titles or pa.nulls(len(items))).cast(pa.large_string())
    is_open = own.is_null()
    if old is not None and (earlier := _titles(old, items)) is not None:
        is_open = pc.or_(is_open, pc.equal(own, earlier).fill_null(False))
    if (found := _titles(attributes, items.filter(is_open))) is None:
        return table
    titles = pc.coalesce(pc.replace_with_mask(own, is_open, found), own)
    return replace(table, titles=titles).with_scale(table.scale)


def _titles(attributes: Attributes, items: pa.Array) -> pa.Array | None:
    from lacunar.io.attributes import titles_in

    if (titles := titles_in(attributes)) is None:
        return None
    lines = attributes.items.find(items.to_pylist())
    return titles.take(pa.array(lines, mask=lines == UNKNOWN))
