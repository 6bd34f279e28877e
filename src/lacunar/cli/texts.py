"""The options with which `ca` and `factorize` read texts."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cyclopts import Group, Parameter

from lacunar.cli.modelling import Flag, Repeated


@Parameter(name="*", group=Group("Texts", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """How texts become counts.

    Parameters
    ----------
    text
        The field with the texts.
    group
        The field whose texts add up to one row. For a folder, "folder" groups by subfolder.
    min_count
        Keep the words that occur at least this often.
    min_documents
        Keep the words that occur in at least this many rows.
    max_share
        Keep the words that occur in at most this share of the rows.
    max_words
        Keep this many of the commonest words. By default 1000, unless a minimum is given.
    stop_words
        english, french, german, spanish, none, or a file of words. By default, the language
        that the texts are in.
    drop_word
        One more word to leave out. Repeat it for several.
    stem
        Count the forms of a word together.
    stem_language
        The stemmer's language, if it is not that of the stop words.
    """

    text: str | None = None
    group: str | None = None
    min_count: int | None = None
    min_documents: int | None = None
    max_share: float | None = None
    max_words: int | None = None
    stop_words: str | None = None
    drop_word: Repeated = ()
    stem: Flag = False
    stem_language: str | None = None

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as `lacunar.read_texts` names them."""
        from lacunar.io.formats.files import read_bytes, to_utf8
        from lacunar.io.text.words import languages

        given = {name: value for name, value in asdict(self).items() if value is not None}
        if dropped := given.pop("drop_word"):
            given["drop_words"] = dropped
        if stem := given.pop("stem_language", given.pop("stem")):
            given["stem"] = stem
        if (name := self.stop_words) == "none":
            given["stop_words"] = None
        elif name and name not in languages() and Path(name).is_file():
            given["stop_words"] = to_utf8(read_bytes(name), name, None)[0].decode().split()
        return given
