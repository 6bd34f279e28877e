"""What the name of a field says about its role."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple

# Within a role, earlier lines win: an export with customers and invoices is read by customer.
_NOUNS = {
    "row": (
        "user customer visitor member client reviewer reader listener shopper buyer subscriber "
        "viewer rater uid cust usr",
        "person respondent player student account profile email kunde usuario utilisateur",
        "session basket cart order invoice transaction receipt playlist document doc chapter row",
    ),
    "column": (
        "item movie film product sku stockcode asin isbn iid column col word term token",
        "book song track article game anime video recipe business venue joke app course lemma stem "
        "artikel produkt producto produit",
        "artist album show restaurant hotel place page post",
    ),
    "ratings": ("rating star overall bewertung", "score grade vote"),
    "counts": (
        "quantity qty count play playcount listen frequency freq n menge cantidad quantite",
        "unit click view purchase visit occurrence abundance anzahl",
    ),
    "value": ("value val weight",),
    "time": ("timestamp datetime", "date time ts datum fecha"),
    "title": ("title titel titre titulo", "name", "description desc label"),
    "status": ("status",),
}
_MEANINGS = {
    noun: (role, tier)
    for role, tiers in _NOUNS.items()
    for tier, nouns in enumerate(tiers)
    for noun in nouns.split()
}
_ID_ENDINGS = ("uuid", "id", "ids", "idx", "index", "no", "nr", "number", "code", "key", "ref")
_NOT_VALUES = re.compile("price|cost|total|amount|revenue|discount|tax|year|zip|^age$|avg|average")
_TOTAL = re.compile(
    r"((grand|row|col|column) )?(totals?|sums?|all|overall|margin|gesamt|summe|insgesamt|totale"
    r"|totaal|totaux|ensemble|suma|somme)( general| result)?"
)


class Meaning(NamedTuple):
    """A role, and how surely a name has it: the lowest rank wins."""

    role: str
    rank: int
    kind: Literal["ratings", "counts"] | None = None


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words without accents, leaving out a unit in brackets.

    >>> words_of("CustomerID"), words_of(" Star_rating (1-5)")
    (['customer', 'id'], ['star', 'rating'])
    """
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:200]))
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)\s*[(\[:].*", " ", plain)
    return re.findall(r"[^\W_]+", plain.casefold())


def key_of(name: str) -> str:
    """Return what all spellings of a name share: `userId`, `User ID` and `USER_ID`."""
    return "".join(words_of(name))


@lru_cache(maxsize=1024)
def meaning_of(name: str) -> Meaning | None:
    """Return the role that a name suggests, if any.

    >>> [meaning_of(name).role for name in ("USERID", "Book-Rating", "rated_at", "product name")]
    ['row', 'value', 'time', 'title']
    """
    words = words_of(name)
    if not words:
        return None
    key = "".join(words)
    if len(words) == 2 and words[0] == "id":
        key = words[1] + "id"
    if meaning := _look_up(key, 0):
        return meaning
    if words[-1] == "at" or {"date", "timestamp"} & set(words):
        return Meaning("time", 100) if len(words) > 1 else None
    if words[-1] in ("name", "title") or _NOT_VALUES.search(key):
        return None
    last = "".join(words[-2:]) if words[-1] in _ID_ENDINGS else words[-1]
    return _look_up(last, 100) or (_look_up(words[0], 110) if words[0] == "quantity" else None)


def names_roles(names: list[str]) -> int:
    """Count the different roles among `names`, taking only plain names such as `user_id`."""
    meanings = map(meaning_of, names[:100])
    return len({meaning.role for meaning in meanings if meaning and meaning.rank < 100})


def is_id_name(name: str) -> bool:
    """Tell whether a name ends as those of identifiers do."""
    words = words_of(name)
    joined = bool(words) and words[-1].endswith("id") and words[-1][:-2] in _MEANINGS
    return joined or (bool(words) and words[-1] in _ID_ENDINGS and words != ["no"])


def may_be_value(name: str) -> bool:
    """Tell whether a numeric field with no telling name could hold ratings or counts."""
    return not is_id_name(name) and not _NOT_VALUES.search(key_of(name))


def is_total_name(label: object) -> bool:
    """Tell whether a label is one that margins go by."""
    return isinstance(label, str) and bool(_TOTAL.fullmatch(" ".join(words_of(label))))


def _look_up(key: str, rank: int) -> Meaning | None:
    for ending in ("", "s", *_ID_ENDINGS, "name", "title", "description"):
        if not key.endswith(ending) or (noun := key.removesuffix(ending)) not in _MEANINGS:
            continue
        role, tier = _MEANINGS[noun]
        place = rank + 10 * tier
        if role == "column" and ending in ("name", "title", "description"):
            return Meaning("title", place + (20 if ending == "description" else 0))
        if role in ("row", "column"):
            return Meaning(role, place + (0 if ending in _ID_ENDINGS else 1 + (ending == "name")))
        if ending in ("", "s"):
            if role == "ratings" or role == "counts":
                return Meaning("value", place, "ratings" if role == "ratings" else "counts")
            return Meaning(role, place + (20 if role == "value" else 1))
    return None
