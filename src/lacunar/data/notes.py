"""What the reader tells the user. Code looks at a note's fields, and never at its wording."""

from typing import Any, NamedTuple, Self

_FIELD_OPTIONS = (
    *("row", "column", "value", "time", "event", "title"),
    *("arm", "reward", "probability", "context", "target_arm", "target_probability"),
    "visitor",
)
_REPEATED_OPTIONS = {
    "event_weights": "event-weight",
    "passive_categories": "passive",
    **{f"{kind}_columns": f"{kind}-column" for kind in ("supplementary", "numeric", "categorical")},
}
_OMISSIONS = {"margin": "Left out", "unused": "Left out", "skipped": "Skipped"}


class Note(str):
    """A sentence, with a `topic` and a `value` for code. One that no code needs is a plain str."""

    topic: str
    value: Any

    def __new__(cls, text: str, topic: str = "", value: Any = None) -> Self:
        note = super().__new__(cls, text)
        note.topic, note.value = topic, value
        return note


class Decision(Note):
    """A note on how the input was understood. Its topic is the option that overrides it.

    >>> note = decided("The separator is tab", "separator", "tab")
    >>> note, note.finding, note.value
    ('The separator is tab [separator= / --separator]', 'The separator is tab', 'tab')
    """

    finding: str


class Place(NamedTuple):
    """A line, record or row of a source, counted from 1. With no number, it is not known which."""

    unit: str
    number: int | None = None
    sheet: str | None = None

    def __str__(self) -> str:
        if self.number is None:
            return f"on some {self.unit}"
        return f"sheet {self.sheet!r}, " * (self.sheet is not None) + f"{self.unit} {self.number:,}"


def decided(finding: str, name: str, value: Any = None) -> Decision:
    """Record a finding, the option `name` that overrides it, and the value that was chosen."""
    decision = Decision(f"{finding} [{option(name)}]", name, value)
    decision.finding = finding
    return decision


def omitted(topic: str, what: str) -> Note:
    """Record a part of the source that is not in the table: "margin", "unused" or "skipped"."""
    return Note(f"{_OMISSIONS[topic]} {what}", topic, what)


def topic_of(note: str) -> str | None:
    """Return a note's topic, or None for plain text."""
    return note.topic if isinstance(note, Note) else None


def changes(notes: tuple[str, ...]) -> list[str]:
    """Return the notes on what was merged or dropped: all but the decisions."""
    return [note for note in notes if not isinstance(note, Decision)]


def to_record(note: Note) -> dict[str, Any]:
    """Return a note's fields, for a model file."""
    return vars(note) if isinstance(note, Decision) else {"text": str(note), **vars(note)}


def from_record(record: dict[str, Any]) -> Note:
    """Undo `to_record`."""
    topic, value = str(record["topic"]), record["value"]
    if "finding" in record:
        return decided(str(record["finding"]), topic, value)
    return Note(record["text"], topic, value)


def flag(name: str) -> str:
    """Return the command's spelling of an option, without its dashes."""
    if name in _REPEATED_OPTIONS:
        return _REPEATED_OPTIONS[name]
    return name.replace("_", "-") + "-field" * (name in _FIELD_OPTIONS)


def flags_of(options: dict[str, Any]) -> list[str]:
    """Return the words that pass some options of the reader to a command.

    >>> flags_of({"row": "Order ID", "missing": (-1,), "event_weights": {"skip": 0}})
    ['--row-field', 'Order ID', '--missing', '-1', '--event-weight', 'skip=0']
    """
    words = []
    for name, value in options.items():
        if isinstance(value, dict):
            value = tuple(f"{key}={weight}" for key, weight in value.items())
        for each in value if isinstance(value, tuple) else (value,):
            words += [f"--{flag(name)}", str(each)]
    return words


def option(name: str, value: object = None) -> str:
    """Spell an option for both Python and the command.

    >>> print(option("row"), option("layout", "wide"), option("header", False), sep="; ")
    row= / --row-field; layout='wide' / --layout wide; header=False / --no-header
    """
    if value is None:
        return f"{name}= / --{flag(name)}"
    if isinstance(value, bool):
        return f"{name}={value} / --{'' if value else 'no-'}{flag(name)}"
    typed = repr(value) if " " in str(value) else value
    return f"{name}={value!r} / --{flag(name)} {typed}"
