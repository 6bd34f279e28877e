"""What the name of a field says about its role."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Literal, NamedTuple

# Within a role, earlier lines win: an export with customers and invoices is read by customer.
_NOUNS = {
    "row": (
        "user customer visitor member client reviewer reader listener shopper buyer subscriber "
        "viewer rater uid cust usr",
        "person respondent player student account profile email household loyalty loyaltycard "
        "patron borrower kunde kunden usuario cliente utilisateur",
        "session basket cart order invoice transaction receipt playlist document doc chapter row",
    ),
    "column": (
        "item lineitem movie film product sku stockcode asin isbn iid column col word term token",
        "book song track article game anime video recipe business venue joke app course lemma stem "
        "artikel produkt producto produit",
        "artist album show restaurant hotel place page post",
    ),
    "ratings": ("rating star overall bewertung", "score grade like liked recommended"),
    "counts": (
        "quantity qty count play playcount listen frequency freq n menge cantidad quantite",
        "unit click view purchase visit occurrence abundance vote anzahl",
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
_FILLERS = {"unique", "pseudo", "hashed", "external"}  # As in customer_unique_id.
_DETAIL = re.compile(  # What describes a line, and is none of its user, item or value.
    "price|cost|total|amount|revenue|discount|tax|year|zip|postal|^age$|avg|average|store|^shop"
    "|branch|seller|vendor|category|department|brand|country|region|^city|city$|state$|currency"
    "|freight|fee$|staff|employee|cashier|register|terminal|coupon|promo|campaign|warehouse"
)
_EVENT = re.compile("(event|action|behaviou?r|interaction|activity|feedback)(type|name|kind)?|type")
_VISIT = re.compile("basket|(basket|order|visit|session)(number|num|no|nr|seq|sequence)")
_STEP = re.compile("(position|pos|step|sequence|seq)(number|num|no|nr|index)?")
LATER = re.compile("ship|deliver|updat|modif|cancel|expir|due|end|paid|fulfil")  # Not the act.
CANCELLED = r"(?i)^\s*(wc-)?(cancell?ed|void(ed)?|failed)\s*$"
_TOTAL = re.compile(
    r"((grand|row|col|column) )?(totals?|sums?|all|overall|margin|gesamt|summe|insgesamt|totale"
    r"|totaal|totaux|ensemble|suma|somme)( general| result)?"
)


class Meaning(NamedTuple):
    """The role that a name suggests. A plain name is the noun alone, as `user_id` is."""

    role: str = ""
    tier: int = 0
    vagueness: int = 0  # 0 for an id, 1 for the bare noun, and 2 for a name.
    is_plain: bool = False
    kind: Literal["ratings", "counts"] | None = None

    @property
    def points(self) -> int:
        """How surely the field has the role."""
        return bool(self.role) * (12 - 3 * self.tier - self.vagueness + 2 * self.is_plain)


def words_of(name: str) -> list[str]:
    """Split a name into lower-case words without accents, leaving out a unit in brackets.

    >>> words_of("CustomerID"), words_of(" Star_rating (1-5)")
    (['customer', 'id'], ['star', 'rating'])
    """
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:200]))
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=\w)\s*[(\[:].*", " ", plain)
    return re.findall(r"[^\W_]+", plain.casefold())


@lru_cache(maxsize=1024)
def key_of(name: str) -> str:
    """Return what all spellings of a name share: `userId`, `User ID` and `USER_ID`."""
    return "".join(words_of(name))


def find_name(name: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that is `name`, however it is cased and spaced."""
    if name in names:
        return name
    alike = [other for other in names if key_of(name) and key_of(other) == key_of(name)]
    return alike[0] if len(alike) == 1 else None


@lru_cache(maxsize=1024)
def meaning_of(name: str) -> Meaning:
    """Return the role that a name suggests. It may be "detail", or none at all.

    >>> [meaning_of(name).role for name in ("USERID", "Book-Rating", "rated_at", "product name")]
    ['row', 'value', 'time', 'title']
    """
    words = [word for word in words_of(name) if word not in _FILLERS] or [""]
    key = words[1] + "id" if len(words) == 2 and words[0] == "id" else "".join(words)
    if (meaning := _look_up(key, True)).role:
        return meaning
    if len(words) > 1 and (words[-1] == "at" or {"date", "timestamp"} & set(words)):
        return Meaning("time", 1, 1)
    last = "".join(words[-2:]) if words[-1] in (*_ID_ENDINGS, "name", "title") else words[-1]
    meaning = _look_up("quantity" if words[0] in ("quantity", "qty") else last, False)
    if _DETAIL.search(key) and not (meaning.role and (is_id_name(name) or last == "sku")):
        return Meaning("detail")
    return Meaning("event") if _EVENT.fullmatch(key) else meaning


def names_roles(names: list[str]) -> int:
    """Count the different roles among `names`, taking only plain names such as `user_id`."""
    return len({meaning.role for meaning in map(meaning_of, names[:100]) if meaning.is_plain})


@lru_cache(maxsize=1024)
def is_id_name(name: str) -> bool:
    """Tell whether a name ends as those of identifiers do."""
    words = words_of(name) or [""]
    joined = words[-1].endswith("id") and words[-1][:-2] in _MEANINGS
    return joined or (words[-1] in _ID_ENDINGS and words != ["no"])


def step_points(key: str) -> int:
    """Rate a name as that of an order in time. A basket's number beats a position within it."""
    return 2 if _VISIT.fullmatch(key) else bool(_STEP.fullmatch(key))


def is_total_name(label: object) -> bool:
    """Tell whether a label is one that margins go by."""
    return isinstance(label, str) and bool(_TOTAL.fullmatch(" ".join(words_of(label))))


def _look_up(key: str, is_plain: bool) -> Meaning:
    for ending in ("", "s", *_ID_ENDINGS, "name", "title", "description"):
        if not key.endswith(ending) or (noun := key.removesuffix(ending)) not in _MEANINGS:
            continue
        role, tier = _MEANINGS[noun]
        if role == "column" and ending in ("name", "title", "description"):
            return Meaning("title", 2 * (ending == "description"), tier, is_plain)
        if role in ("row", "column"):
            return Meaning(role, tier, (ending not in _ID_ENDINGS) + (ending == "name"), is_plain)
        if ending in ("", "s") and role in ("ratings", "counts"):
            return Meaning("value", tier, 0, is_plain, "ratings" if role == "ratings" else "counts")
        if ending in ("", "s"):
            return Meaning(role, tier + 2 * (role == "value"), 3 * (role == "title"), is_plain)
    return Meaning()
