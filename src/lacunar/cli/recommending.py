"""The commands that fit a recommender and ask it questions."""

from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from lacunar.cli.modelling import Flag, ModelOptions, Repeated
from lacunar.cli.output import check_destination
from lacunar.cli.reading import ReadOptions
from lacunar.cli.rules import RuleOptions
from lacunar.cli.table_output import TableOutputOptions
from lacunar.data.notes import topic_of
from lacunar.runtime.errors import LacunarError, ParameterError, counted, listed

if TYPE_CHECKING:
    from lacunar.data.attributes import Attributes
    from lacunar.estimator.recommender import Recommender


def _check_exists(_: object, path: Path | None) -> None:
    """A wrong name should cost no fit."""
    if path is not None and not path.exists():
        from lacunar.io.formats.databases import database_at

        if database_at(path) is None:
            raise ValueError(f'"{path}" does not exist.')


PairsPath = Annotated[Path | None, Parameter(validator=_check_exists)]
Source = Annotated[
    str,
    Parameter(
        name="DATA|MODEL",
        allow_leading_hyphen=True,
        help="A model file, or data to fit: a path, - for standard input, or example:NAME.",
    ),
]
Length = Annotated[int, Parameter(name="-n", help="The length of each list.")]


def fit(
    data: str,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    events: Path | None = None,
    holds: str | None = None,
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
) -> None:
    """Fit a model and save it.

    Parameters
    ----------
    data
        A path, - for standard input, example:NAME, or the log of `lacunar serve`. With --events,
        it may be a model file, which is fitted again to its own histories.
    output
        The model file to write, such as movies.lacunar.
    events
        Add the events in this log of `lacunar serve`.
    holds
        Which of those events the data holds already: none, all, or those logged up to a time, such
        as 2027-01-31T02:00Z. It is asked for where the log cannot tell, as with a fresh export.
    """
    from lacunar.estimator.persistence.model_file import is_model_file
    from lacunar.online.log.log_file import is_event_log

    if holds is not None and events is None:
        raise ParameterError("--holds speaks of a log's events. Name the log with --events.")
    is_refit = events is not None and is_model_file(data)
    check_destination(output, None if is_refit else data, events, reading.titles, modelling.items)
    with modelling.working():
        if events is not None:
            model = _fit_with_events(data, events, holds, modelling, reading, output)
        elif reading.query is None and is_event_log(data):
            model = _fit_with_events(None, Path(data), None, modelling, reading, output)
        else:
            model = modelling.fit(data, reading)
        model.save(output)
    modelling.tell(f"Saved {output}.")


def _fit_with_events(
    data: str | None,
    log: Path,
    holds: str | None,
    modelling: ModelOptions,
    reading: ReadOptions,
    output: Path,
) -> "Recommender":
    """Fit to a server's log, and to any `data`: a table, or the histories in a model file."""
    from lacunar.estimator.persistence.model_file import is_model_file
    from lacunar.estimator.persistence.registry import find_class
    from lacunar.estimator.recommender import Recommender
    from lacunar.online.log.event_log import EventLog
    from lacunar.online.log.log_replay import change_items, fit_with_events

    with EventLog(log) as opened:
        kind = opened.kind
    model = find_class(modelling.model or "auto", Recommender)()
    base: Any = None
    if data is not None and is_model_file(data):
        base = ModelOptions().obtain(data, reading)
        model = model if modelling.model else base.clone()
    modelling.configured(model)
    if data is not None and base is None:
        modelling.tell_of(base := reading.read(data, kind))
    fit_with_events(model, log, base, holds=holds)
    modelling.tell(*[line for line in model.table_.notes if topic_of(line) == "log"][-1:])
    modelling.tell(*model.summary().splitlines())
    modelling.described(model, reading)
    is_fresh = modelling.items is None and not isinstance(base, Recommender)
    if kept := is_fresh and _attributes_in(output):
        model.set_items(kept)
        modelling.tell(f"Kept the attributes of {counted(len(kept.items), 'item')} from {output}.")
    if kept or modelling.items is not None:  # What a server was told of stock stands over those.
        with EventLog(log) as opened:
            change_items(model, opened.item_changes()[0])
    return model


def _attributes_in(path: Path) -> "Attributes | None":
    """Return those of the model that a fit replaces, if there is one that still opens."""
    from lacunar.estimator.persistence.model_file import load

    with suppress(LacunarError, OSError):
        return getattr(load(path), "attributes_", None)
    return None


def recommend(
    source: Source,
    /,
    *,
    user: Repeated = (),
    history: Repeated = (),
    n: Length = 10,
    deny_pairs: PairsPath = None,
    keep_seen: Flag = False,
    only_seen: Flag = False,
    ruling: RuleOptions = RuleOptions(),
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """List the best items for some users, for all, or for a visitor's history.

    Parameters
    ----------
    user
        A user's id. Repeat it for more. By default, everyone.
    history
        ITEM=VALUE, or ITEM alone for one that was liked. Repeat it for more, oldest first. A title
        serves too. With one --user, it follows that user's own history, as a cart does.
    deny_pairs
        A file with a user and an item on each line. That user is never offered that item.
    keep_seen
        Also recommend items that the user already has.
    only_seen
        Recommend only those: what to buy again.
    """
    from lacunar.estimator.rules.record import Rules

    if history and len(user) > 1:
        raise ParameterError(f"--history goes with one --user, not {len(user)}.")
    writing.check(source, reading, modelling.items, deny_pairs, *ruling.files)
    is_spread = reading.spark is not None and not user and not history
    if is_spread and (writing.output is None or writing.output.suffix != ".parquet"):
        raise ParameterError("On Spark, everyone's lists go to a folder: give -o NAME.parquet.")
    with modelling.working():
        rules, model = ruling.read(), modelling.obtain(source, reading)
        options = rules.keywords(model)
        options.update(keep_seen=keep_seen, only_seen=only_seen)
        if deny_pairs:  # They take the place of `deny`, whose items move to the rules.
            denied = ~model.allowed_items(deny=options["deny"])
            options["rules"] &= Rules.of(deny=model.table_.columns.take(denied.nonzero()[0]))
            options["deny"] = deny_pairs
        if is_spread and reading.spark:
            from lacunar import spark

            spark.recommend(
                model, n=n, output=writing.output, session=spark.start(reading.spark), **options
            )
            return
        lists = model.recommend(user or None, n, history=_parse_history(history, model), **options)
    if unknown := [label for label in user if label not in model.table_.rows]:
        stand_in = "The history stands" if history else "Popular items stand"
        outcome = "Nothing is listed" if only_seen and not history else f"{stand_in} in"
        modelling.tell(f"{outcome} for users not in the data: {listed(unknown)}.")
    writing.write(lists.drop(columns="user") if history and not user else lists)


def predict(
    source: Source,
    pairs: str,
    /,
    *,
    no_clip: Flag = False,
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """Predict the rating of each pair of a user and an item.

    Parameters
    ----------
    pairs
        A file with a user and an item on each line, or - for standard input.
    no_clip
        Let a prediction leave the range of the observed ratings.
    """
    from lacunar.data.labels import UNKNOWN, to_frame
    from lacunar.io.pairs import read_pairs

    writing.check(source, reading, pairs, modelling.items)
    with modelling.working():
        users, items = read_pairs(pairs)
        model = modelling.obtain(source, reading, "ratings")
        predictions = model.predict(users, items, clip=not no_clip)
    table = model.table_
    columns = model.finder.find(items)
    if n_cold := int(((table.rows.find(users) == UNKNOWN) | (columns == UNKNOWN)).sum()):
        modelling.tell(f"The user or item is not in the data for {counted(n_cold, 'pair')}.")
    if table.kind == "ratings" and not model.predicts_ratings:
        modelling.tell(f"{type(model).__name__} ranks items: its scores are not ratings.")
    fields = {"user": users.dictionary_decode(), "item": items.dictionary_decode()}
    if table.titles is not None:
        import pyarrow as pa

        fields["title"] = table.titles.take(pa.array(columns, mask=columns == UNKNOWN))
    writing.write(to_frame(fields | {"prediction": predictions}))


def similar(
    source: Source,
    /,
    *items: str,
    item: Repeated = (),
    n: Length = 10,
    ruling: RuleOptions = RuleOptions(),
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """List the items most like an item.

    Parameters
    ----------
    items
        Ids or titles. By default, every item.
    item
        The same, as an option.
    """
    writing.check(source, reading, modelling.items, *ruling.files)
    with modelling.working():
        rules, model = ruling.read(), modelling.obtain(source, reading, "lists")
        lists = model.similar([*items, *item] or None, n, **rules.keywords(model))
    writing.write(lists)


def audience(
    source: Source,
    /,
    item: str,
    *,
    n: Length = 100,
    allow: Repeated = (),
    deny: Repeated = (),
    allow_file: Path | None = None,
    deny_file: Path | None = None,
    deny_pairs: PairsPath = None,
    keep_seen: Flag = False,
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """List the users most likely to want an item.

    A model with a horizon adds the probability that each user takes it within that time.

    Parameters
    ----------
    item
        An id or a title.
    allow
        List only this user. Repeat it for more.
    deny
        Never list this user. Repeat it for more.
    allow_file
        A file of the users to allow, such as those who consented, one a line.
    deny_file
        A file of the users to deny, one a line.
    deny_pairs
        A file with a user and an item on each line. That user is never listed for that item.
    keep_seen
        Also list users who already have it.
    """
    from lacunar.estimator.rules.exclusions import allowed_users
    from lacunar.io.pairs import read_labels

    writing.check(source, reading, modelling.items, allow_file, deny_file, deny_pairs)
    with modelling.working():
        allowed = [*allow, *read_labels(allow_file)] if allow_file else list(allow) or None
        denied = [*deny, *read_labels(deny_file)] if deny_file else list(deny)
        model = modelling.obtain(source, reading, "lists")
        rows = model.table_.rows
        left = rows.take(allowed_users(rows, allowed, denied).nonzero()[0]).array
        users = model.audience(item, n, allow=left, deny=deny_pairs, keep_seen=keep_seen)
    writing.write(users)


def explain(
    source: Source,
    /,
    user: str | None = None,
    item: str | None = None,
    *,
    history: Repeated = (),
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """Split a user's score for an item into its reasons.

    Parameters
    ----------
    user
        A user's id.
    item
        An id or a title.
    history
        ITEM=VALUE, or ITEM alone. Repeat it for more, oldest first. With a user, it is a cart.
    """
    if item is None or (user is None and not history):
        raise ParameterError("explain needs --item, and --user or --history, or both.")
    writing.check(source, reading, modelling.items)
    with modelling.working():
        model = modelling.obtain(source, reading, "lists")
        reasons = model.explain(user, item, history=_parse_history(history, model))
    modelling.tell(f"The contributions add up to {reasons['contribution'].sum():.4g}.")
    writing.write(reasons.astype({"reason": str}))


def _parse_history(entries: tuple[str, ...], model: "Recommender") -> Any:
    """Return the entries in order. Among values, a repeated item takes its last place."""
    pairs = [_parse_entry(entry, model) for entry in entries]
    if all(value is None for _, value in pairs):
        return list(entries) or None
    history = OrderedDict[str, float | None]()
    for item, value in pairs:
        if item in history and model.table_.kind == "counts":
            history[item] = sum(1 if part is None else part for part in (history[item], value))
        else:
            history[item] = value
        history.move_to_end(item)
    return history


def _parse_entry(entry: str, model: "Recommender") -> tuple[str, float | None]:
    item, equals, value = entry.rpartition("=")
    if not equals or entry in model.table_.columns:
        return entry, None
    try:
        return item, float(value.replace(",", "."))
    except ValueError:
        raise ParameterError(
            f"--history takes ITEM=VALUE, and {value!r} in {entry!r} is not a number."
        ) from None
