"""Cutting text into words, and the lists and stems that thin them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from importlib.resources import files

from lacunar.runtime.errors import ParameterError, listed, suggestion, warn
from lacunar.runtime.extras import import_extra

_STOP_WORDS = files("lacunar.io.text") / "stop_words"
_IDEOGRAPHS = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# A run too long for one word, in Thai, Lao, Burmese, Khmer or Japanese kana.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{30,}|[\u3040-\u30ff]{20,}")
_NUMBER_ENDINGS = re.compile(r"\d(?:st|nd|rd|th|'?s)\b")
# Typographic apostrophes and hyphens become plain ones. Soft hyphens and joiners vanish.
_PLAIN = str.maketrans("\u2019\u02bc\u2010\u2011", "''--", "\u00ad\u2060\ufeff")


def normalised(text: str) -> str:
    """Return `text` in lower case, with one spelling for ligatures, accents and apostrophes."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN).lower()


def split_words(texts: Iterable[str]) -> list[list[str]]:
    """Return the words of each text: runs of letters, with their inner apostrophes and hyphens.

    Digits are not letters. An ideograph is a word, since no space sets those apart.

    >>> split_words(["Don't re-elect «Émile» in 2024--ever.", "The 18th of the 1920s"])
    [["don't", 're-elect', 'émile', 'in', 'ever'], ['the', 'of', 'the']]
    """
    plain = [_NUMBER_ENDINGS.sub("", normalised(text)) for text in texts]
    joined = "\n".join(plain)
    if not joined.isascii() and (found := _UNSPACED.search(joined)):
        warn(
            f"{listed([found[0]])} counts as one word, since its script has no spaces. "
            "Cut the texts into words first, with a space between them."
        )
    # Python's \w leaves out combining marks, and those are the vowels of many scripts.
    marks = "".join(c for c in set(joined) if unicodedata.category(c).startswith("M"))
    letter = rf"[^\W\d_{_IDEOGRAPHS}]"
    run = rf"{letter}+(?:[{marks}\u200c\u200d]+{letter}*)*"
    word = re.compile(rf"[{_IDEOGRAPHS}]|{run}(?:['-]{run})*")
    return [word.findall(text) for text in plain]


def languages() -> list[str]:
    """Return the languages that have a list of stop words."""
    return sorted(entry.name.removesuffix(".txt") for entry in _STOP_WORDS.iterdir())


def stop_list(language: str) -> frozenset[str]:
    """Return a language's function words. An entry such as "l'" or "'s" is cut off other words."""
    if language not in languages():
        raise ParameterError(
            f"There are no stop words for {language!r}. Choose from {listed(languages())}, or give "
            f"a list of words.{suggestion(language, languages())}"
        )
    return frozenset((_STOP_WORDS / f"{language}.txt").read_text("utf-8").split())


def without_clitics(word: str, stop_words: frozenset[str]) -> str:
    """Cut off the stop words that an apostrophe joins to `word`.

    >>> without_clitics("l'état", stop_list("french"))
    'état'
    """
    if "'" not in word or word in stop_words:
        return word
    head, _, rest = word.partition("'")
    word = rest if f"{head}'" in stop_words else word
    rest, _, tail = word.rpartition("'")
    return rest if rest and f"'{tail}" in stop_words else word


def stemmer(language: str) -> Callable[[list[str]], list[str]]:
    """Return Snowball's stemmer for a language."""
    snowball = import_extra("Stemmer", extra="text", purpose="Stemming")
    if language not in (known := snowball.algorithms()):
        raise ParameterError(
            f"There is no stemmer for {language!r}. Choose from {', '.join(known)}."
            f"{suggestion(language, known)}"
        )
    stem_words: Callable[[list[str]], list[str]] = snowball.Stemmer(language).stemWords
    return stem_words
