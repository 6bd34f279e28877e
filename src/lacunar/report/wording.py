"""What summaries and figures both need to put results in words."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

import numpy as np

from lacunar.compute.kernel import Floats, Offsets


def percent(share: float) -> str:
    """Write a share as a percentage, with two or three significant digits.

    >>> percent(0.3641), percent(0.00412)
    ('36.4%', '0.41%')
    """
    return f"{share:.1%}" if share >= 0.01 or share <= 0 else f"{100 * share:.2g}%"


def compared(value: float, other: float) -> str:
    """Say how one figure stands to another.

    >>> compared(0.15, 0.1), compared(0.09, 0.1), compared(0.3, 0.1)
    ('50% better than', '10% worse than', '3.0 times as good as')
    """
    if not other or abs(change := value / other - 1) < 0.005:
        return "better than" if value > other == 0 else "level with"
    if change >= 1:
        return f"{value / other:.1f} times as good as"
    return f"{abs(change):.0%} {'better' if change > 0 else 'worse'} than"


def largest(weights: Floats, n: int) -> Offsets:
    """Return the positions of up to `n` non-zero weights, the largest in size first."""
    return np.argsort(-np.abs(weights), kind="stable")[: min(n, np.count_nonzero(weights))]


def in_a_list(words: Sequence[str]) -> str:
    """Join words as a sentence does.

    >>> in_a_list(["a", "b", "c"]), in_a_list(["a"])
    ('a, b and c', 'a')
    """
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def quoted(names: Sequence[str]) -> str:
    """List names in a sentence, where they could be taken for its own words.

    >>> quoted(["and", "or"])
    '“and” and “or”'
    """
    return in_a_list([f"“{name}”" for name in shortened(names, 90)])


def sides_with(former: str, latter: str) -> str:
    """Say what goes with each side of a contrast.

    >>> sides_with("a", "b"), sides_with("", "b")
    ('the former side goes with a, and the latter with b', 'the latter side goes with b')
    """
    if former:
        return f"the former side goes with {former}" + f", and the latter with {latter}" * bool(
            latter
        )
    return f"the latter side goes with {latter}" * bool(latter)


def joined(names: Sequence[str], limit: int = 120) -> str:
    """List names with commas, or with semicolons if they hold commas themselves.

    >>> joined(["a", "b"]), joined(["Smith, J.", "b"])
    ('a, b', 'Smith, J.; b')
    """
    return ("; " if any("," in name for name in names) else ", ").join(shortened(names, limit))


def shown(label: object, limit: int = 36) -> str:
    r"""Return a label on one line, without control codes, and cut to `limit` characters.

    >>> shown("a\nb\x00"), shown("abcdef", 4)
    ('a b�', 'abc…')
    """
    text = " ".join(str(label).split())
    text = text if len(text) <= limit else f"{text[: limit - 1].rstrip()}…"
    if text.isprintable():
        return text
    return "".join("\ufffd" if _is_unprintable(c) else c for c in text)


def shortened(labels: Sequence[object], limit: int) -> list[str]:
    """Cut labels to about `limit` characters, and keep the parts that tell them apart.

    A category, "question=answer", keeps some of both.

    >>> shortened(["Ministry of the Interior, north", "Ministry of the Interior, south"], 18)
    ['Ministry of…north', 'Ministry of…south']
    >>> shortened(["How often do you drink tea?=never"], 20)
    ['How often do…=never']
    """
    whole = [shown(label, 2000) for label in labels]
    parts = [text.rpartition("=") for text in whole]
    answers = _distinct([answer for question, _, answer in parts if question], 3 * limit // 5)
    asked = list(dict.fromkeys(question for question, _, _ in parts if question))
    questions = {n: _distinct(asked, limit - 1 - n) for n in set(map(len, answers.values()))}
    cut = _distinct([t for t, part in zip(whole, parts, strict=True) if not part[0]], limit)
    for text, (question, _, answer) in zip(whole, parts, strict=True):
        if question:
            answer = answers[answer]
            cut[text] = (
                text if len(text) <= limit else f"{questions[len(answer)][question]}={answer}"
            )
    return [cut[text] for text in whole]


def _distinct(texts: list[str], limit: int) -> dict[str, str]:
    """Cut each text's end. Where that makes some alike, cut the start that they share instead."""
    alike = defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[text[: limit - 1].rstrip()].append(text)
    cuts, times = {}, Counter[str]()
    for group in alike.values():
        group.sort()
        for k, text in enumerate(group):
            cut = shown(text, limit)
            if len(group) > 1 and len(text) > limit:
                beside = group[max(k - 1, 0) : k] + group[k + 1 : k + 2]
                n_shared = max(len(commonprefix([text, other])) for other in beside)  # noqa: RUF071
                word = text.rfind(" ", 0, min(n_shared + 1, len(text) - 1)) + 1
                end = shown(text[max(word, n_shared - limit // 3) :], 2 * limit // 3)
                cut = f"{text[: limit - 1 - len(end)].rstrip()}…{end}"
            times[cut] += 1
            cuts[text] = cut if times[cut] == 1 else f"{cut} ({times[cut]})"
    return cuts


def _is_unprintable(character: str) -> bool:
    reorders = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return (
        reorders or character in "\ufffe\uffff" or unicodedata.category(character) in ("Cc", "Cs")
    )
