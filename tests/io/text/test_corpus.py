"""Texts from the web, and tables of words that are counted already."""

from collections import Counter

import pandas as pd
import pytest

import lacunar as lc
from lacunar.io.text.corpus import as_corpus, read_corpus

TEXTS = {
    "a": "The ship sailed to the harbour, and the captain of the ship was glad of a storm",
    "b": "The baker sold a loaf to the miller, and it was flour that he kneaded in ovens daily",
}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("see https://t.co/ekhGeX278r now", "now see"),
        ("see:HTTP://a.example/b?c=d&amp;e=f, now", "now see"),
        ("cut https:/… and http…", "and cut"),
        ("at bit.ly/abc or pic.twitter.com/Xy or www.shop.example", "at or"),
        ("“http://a.example/é”—said", "said"),
        ("見http://a.example/b好", "好 見"),
        ("write to ann.lee+x@mail.example.org today", "to today write"),
        ("Amazon.com sells. Net profit", "amazon net profit sells"),
        ("open &amp; packed &amp;amp; full &amp", "full open packed"),
        ("caf&eacute; don&#39;t&nbsp;&quot;go&#x21;", "café don't go"),
        ('one<br /><br />two <a href="x y">three</a> &lt;p&gt;', "one three two"),
        ("cut&copy R&D; and/or U.S./China", "and china copy cut d or r s u"),
        ("if a <b and c> d, thank @ann #art", "a and ann art b c d if thank"),
        ("an amp, a co and https", "a amp an and co https"),
    ],
)
def test_addresses_tags_and_entities_are_not_words(text, words):
    assert list(lc.read_texts([text]).columns) == words.split()


def long_counts(texts):
    counts = {row: Counter(text.replace(",", "").split()) for row, text in texts.items()}
    lines = [(row, word, n) for row, own in counts.items() for word, n in own.items()]
    return pd.DataFrame(lines, columns=["document", "word", "count"])


@pytest.mark.parametrize("options", [{}, {"stop_words": None}, {"max_words": 3}])
def test_counted_words_are_thinned_as_their_texts_would_be(options):
    counts = long_counts(TEXTS)

    table = read_corpus(counts, **options) or as_corpus(lc.read(counts))

    expected = lc.read_texts(TEXTS, **{"stop_words": "auto"} | options)
    assert list(table.columns) == list(expected.columns)
    assert (table.to_scipy() != expected.to_scipy()).nnz == 0


@pytest.mark.parametrize(
    "texts", [{"a": "the of of and upon", "b": "the the by to"}, {"a": "tea jam", "b": "tea oil"}]
)
def test_a_study_of_style_and_a_shop_keep_their_columns(texts):
    table = lc.read(long_counts(texts), kind="counts")

    assert as_corpus(table) is table
