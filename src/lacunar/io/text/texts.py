"""From texts to a table of word counts."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lacunar.compute.kernel import Flags, Floats, Indices, Offsets
from lacunar.compute.sparse.assemble import assemble
from lacunar.compute.sparse.cells import Cells
from lacunar.data.labels import Labels
from lacunar.data.notes import Note, decided, option
from lacunar.data.table import Table
from lacunar.io.formats.files import data_name
from lacunar.io.formats.sources import within_memory
from lacunar.io.options import FieldName
from lacunar.io.text import words
from lacunar.io.text.documents import Documents, read_documents
from lacunar.io.text.markup import unescaped, without_markup
from lacunar.runtime.errors import ParameterError, TableError, counted
from lacunar.runtime.parameters import Count, Range, check_value, hints
from lacunar.runtime.progress import track

_BATCH_BYTES = 16 << 20
_LONGEST_WORD = 100  # A judgement: longer runs of letters are taken for encoded data, and dropped.
# Of all words, the share that a language's stop words must make up. A judgement: a lower one would
# recognise terser texts, and also neighbouring languages.
_TELLING_SHARE = 0.25


def read_texts(
    source: Any,
    *,
    text: FieldName | None = None,
    group: FieldName | None = None,
    min_count: int = 1,
    min_documents: int = 1,
    max_share: float = 1.0,
    max_words: int | None = None,
    stop_words: str | Iterable[str] | None = None,
    drop_words: Iterable[str] = (),
    stem: bool | str = False,
    **options: Any,
) -> Table:
    """Count the words of texts, with a row for each text or group, and a column for each word.

    A word is a run of letters of any script, in lower case, with its inner apostrophes and
    hyphens. Web and mail addresses, HTML tags and entities are not words. Stop words go first,
    then words are stemmed, and then the limits apply. Rows keep the order of the source, and
    columns are sorted.

    Parameters
    ----------
    source
        A folder of .txt or .md files, a list of texts, a mapping from label to text, or a frame
        or file with a field of texts. Or a `Table` whose columns are words, counted already.
    text
        The field with the texts. By default, the one with by far the most words.
    group
        The field whose texts add up to one row, such as the author. For a folder, "folder" makes
        a row of each subfolder.
    min_count, min_documents
        Keep the words that occur at least this often in all, and in at least this many rows.
    max_share
        Keep the words that occur in at most this share of the rows.
    max_words
        Then keep only this many of the commonest.
    stop_words
        "english", "french", "german" or "spanish"; "auto" for the one of these whose function
        words make up a quarter of the texts, if any; or a list of words.
    drop_words
        More words to leave out.
    stem
        Count the forms of a word together, under the commonest of them. True takes the language
        of the stop words, or English. It needs the extra `text`.
    options
        Those options of `lacunar.read` that concern a file's format, such as `encoding`.

    Examples
    --------
    >>> table = read_texts({"a": "The cats saw a cat.", "b": "Cats!"}, stop_words="english")
    >>> table.columns, table.to_scipy().toarray().tolist()
    (Labels(['cat', 'cats', 'saw']), [[1.0, 1.0, 1.0], [0.0, 1.0, 0.0]])
    """
    limits = _Limits(min_count, min_documents, max_share, max_words)
    limits.check()
    with within_memory(source):
        if not isinstance(source, Table):
            documents = read_documents(source, text, group, **options)
            counts, rows, earlier = _count_words(documents), documents.labels, documents.notes
        elif text is None and group is None and source.kind == "counts":
            counts, rows, earlier = _Counts.of(source), source.rows, source.notes
        else:
            raise ParameterError("A Table must hold counts of words, and has no text or group.")
        notes = [*earlier, Note(f"Counted {counts.describe()}.", "words")]
        language = stop_words if isinstance(stop_words, str) else None
        if language == "auto":
            language = stop_words = _language_of(counts)
            notes.append(decided(f"Stop words: {language or 'none'}", "stop_words"))
        dropped = words.stop_list(language) if language else _word_set(stop_words or ())
        if dropped := dropped | _word_set(drop_words):
            bare = (words.without_clitics(word, dropped) for word in counts.words)
            counts = counts.renamed([None if word in dropped else word for word in bare])
            notes.append(f"Without stop words: {counts.describe()}.")
        if stem:
            counts = _stemmed(counts, stem if isinstance(stem, str) else language or "english")
            notes.append(f"Stemming left {len(counts.words):,}, each under its commonest form.")
        if not (kept := limits.keep(counts)).all():
            counts = counts.renamed(
                [w if k else None for w, k in zip(counts.words, kept, strict=True)]
            )
            notes.append(f"Within the limits on frequency: {counts.describe()}.")
    if not counts.words:
        raise TableError(
            f"No word is left. {' '.join(notes[len(earlier) :])} "
            f"Check the texts, or lower {option('min_count')}."
        )
    name = source.name if isinstance(source, Table) else data_name(source)
    return Table(counts.cells, rows, Labels.of(counts.words), "counts", tuple(notes), name=name)


def is_of_words(table: Table) -> bool:
    """Say whether a table holds counts, and nearly all of its columns are named by one word."""
    if table.kind != "counts":
        return False
    names = _plain_names(table, np.arange(0, table.shape[1], table.shape[1] // 500 + 1))
    n_words = sum(
        found == [name] for name, found in zip(names, words.split_words(names), strict=True)
    )
    return n_words >= 0.8 * len(names)


def function_words(table: Table) -> Flags:
    """Flag the stop words among the columns, if the table counts all the words of some texts.

    None is flagged if most would be: that table was made so on purpose, as in a study of style.
    """
    flagged = np.zeros(table.shape[1], np.bool_)
    if table.cells.is_local and is_of_words(table):
        names = _plain_names(table, np.arange(table.shape[1]))
        if language := _language_of(_Counts(table.cells, names)):
            stop_words = words.stop_list(language)
            flagged[:] = [name in stop_words for name in names]
    return flagged if flagged.mean() < 0.5 else np.zeros_like(flagged)


def _plain_names(table: Table, columns: Offsets) -> list[str]:
    return [words.normalised(name) for name in table.names("columns", columns)]


class _Counts(NamedTuple):
    cells: Cells
    words: list[str]

    @classmethod
    def of(cls, table: Table) -> "_Counts":
        plain = _plain_names(table, np.arange(table.shape[1]))
        return cls(table.cells, plain).renamed(list(plain))

    def totals(self) -> Floats:
        return np.bincount(self.cells.indices, self.cells.values, len(self.words)).astype(float)

    def renamed(self, names: list[str | None]) -> "_Counts":
        """Add up the columns that get one name, drop those that get none, and sort."""
        vocabulary = sorted({name for name in names if name is not None})
        positions: dict[str | None, int] = {name: j for j, name in enumerate(vocabulary)}
        targets = np.array([positions.get(name, -1) for name in names], np.int32)
        columns = targets[self.cells.indices]
        kept, shape = columns >= 0, (self.cells.shape[0], len(vocabulary))
        triples = self.cells.row_indices()[kept], columns[kept], self.cells.values[kept]
        return _Counts(assemble(*triples, shape, add=True), vocabulary)

    def describe(self) -> str:
        return f"{counted(int(self.totals().sum()), 'word')}, {len(self.words):,} different"


class _Limits(NamedTuple):
    min_count: Count
    min_documents: Count
    max_share: Annotated[float, Range(0, 1, open=True)]
    max_words: Count | None

    def check(self) -> None:
        for name, value in self._asdict().items():
            check_value(option(name), value, hints(type(self))[name])

    def keep(self, counts: _Counts) -> Flags:
        totals = counts.totals()
        n_rows = np.bincount(counts.cells.indices, minlength=len(totals))
        kept = (totals >= self.min_count) & (n_rows >= self.min_documents)
        kept &= n_rows <= self.max_share * counts.cells.shape[0] + 1e-9
        if self.max_words is not None:
            kept[np.argsort(-totals * kept, kind="stable")[self.max_words :]] = False
        return kept


def _count_words(documents: Documents) -> _Counts:
    """Arrow cuts the texts at spaces, so that Python looks at each distinct piece only once."""
    positions: dict[str, int] = {}
    n_rows, parts = len(documents.labels), []
    for texts, rows in track(list(_batches(documents)), "Counting words"):
        pieces = pc.utf8_split_whitespace(without_markup(texts))
        encoded = pieces.flatten().dictionary_encode()
        inside = [
            [positions.setdefault(w, len(positions)) for w in found if len(w) <= _LONGEST_WORD]
            for found in words.split_words(map(unescaped, encoded.dictionary.to_pylist()))
        ]
        found = pa.array(inside, pa.large_list(pa.int32())).take(encoded.indices)
        lines = pc.list_parent_indices(pieces).take(pc.list_parent_indices(found)).to_numpy()
        triples = rows[lines], found.flatten().to_numpy().copy(), np.ones(len(lines), np.float32)
        cells = assemble(*triples, (n_rows, len(positions)), add=True)
        parts.append((cells.row_indices(), cells.indices, cells.values))
    if not parts:
        raise TableError("There are no texts to count.")
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    cells = assemble(rows, columns, values, (n_rows, len(positions)), add=True)
    return _Counts(cells, list(positions)).renamed(list(positions))


def _batches(documents: Documents) -> Iterator[tuple[pa.Array, Indices]]:
    texts = documents.texts.cast(pa.large_string()).fill_null("")
    ends = np.cumsum(pc.binary_length(texts).to_numpy())
    starts = np.unique(ends // _BATCH_BYTES, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], len(ends)], strict=False):
        yield texts[start:stop].combine_chunks(), documents.rows[start:stop]


def _word_set(given: Iterable[str]) -> frozenset[str]:
    entries = [given] if isinstance(given, str) else list(map(str, given))
    return frozenset(chain(map(words.normalised, entries), *words.split_words(entries)))


def _language_of(counts: _Counts) -> str | None:
    totals = counts.totals()
    covered = {
        language: totals[list(map(words.stop_list(language).__contains__, counts.words))].sum()
        for language in words.languages()
    }
    best = max(covered, key=covered.__getitem__)
    return best if covered[best] > _TELLING_SHARE * totals.sum() else None


def _stemmed(counts: _Counts, language: str) -> _Counts:
    stems = words.stemmer(language)(counts.words)
    commonest: dict[str, str] = {}
    for j in np.argsort(-counts.totals(), kind="stable"):
        commonest.setdefault(stems[j], counts.words[j])
    return counts.renamed([commonest[stem] for stem in stems])
