"""What requests may hold, and what replies do. The OpenAPI schema is made from these."""

import re
from collections import OrderedDict
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
)

from lacunar.data.labels import LONGEST_LABEL
from lacunar.estimator.items import tidy_label
from lacunar.online.policies.linear import LARGEST_FEATURE, MOST_FEATURES

LONGEST_LIST, MOST_ENTRIES, MOST_ITEMS, LONGEST_HISTORY = 1000, 1000, 100_000, 5000
LARGEST_VALUE, MOST_RULES = 1e12, 100

_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


def _label(value: Any) -> str:
    if type(value) not in (str, int):
        raise ValueError("an id must be text or a whole number")
    if _HALF_A_CHARACTER.search(text := str(value)):
        raise ValueError("an id must be valid Unicode")
    label: str = tidy_label(text, "id")
    return label


def _time(value: Any) -> str | float:
    if not (isinstance(value, str) or (type(value) in (int, float) and abs(value) < 1e19)):
        raise ValueError("a time must be ISO 8601 text, or a number such as seconds since 1970")
    return value if isinstance(value, str) else float(value)


def _scalar(value: Any) -> Any:
    is_number = isinstance(value, int | float) and abs(value) < 2**63
    is_text = isinstance(value, str) and len(value) <= LONGEST_LABEL
    if not (value is None or is_number or (is_text and not _HALF_A_CHARACTER.search(value))):
        raise ValueError(
            f"a value must be true, false, null, a finite number, or up to {LONGEST_LABEL:,} "
            "characters of text"
        )
    return value


_SCALAR = {"type": ["boolean", "number", "string", "null"]}
_TEXT = {"type": "string", "minLength": 1, "maxLength": LONGEST_LABEL}

Label = Annotated[
    str, PlainValidator(_label), WithJsonSchema({"anyOf": [_TEXT, {"type": "integer"}]})
]
TextLabel = Annotated[str, PlainValidator(_label), WithJsonSchema(_TEXT)]
Items = Annotated[list[Label], Field(max_length=MOST_ITEMS, fail_fast=True)]
Length = Annotated[int, Field(ge=1, le=LONGEST_LIST)]
Value = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE, allow_inf_nan=False)]
Feature = Annotated[float, Field(ge=-LARGEST_FEATURE, le=LARGEST_FEATURE, allow_inf_nan=False)]
Features = Annotated[list[Feature], Field(min_length=1, max_length=MOST_FEATURES, fail_fast=True)]
Time = Annotated[str | float, PlainValidator(_time), WithJsonSchema({"type": ["string", "number"]})]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Word = Annotated[str, Field(max_length=LONGEST_LABEL)]
Words = Annotated[list[Word], Field(max_length=MOST_RULES)]
# FastAPI 0.132 would not see that `Words | None` is a list, and would read one value from a query.
QueryWords = Annotated[list[Word] | None, Field(max_length=MOST_RULES)]
Scalar = Annotated[
    bool | int | float | str | None, PlainValidator(_scalar), WithJsonSchema(_SCALAR)
]
Scalars = Annotated[list[Scalar], Field(max_length=MOST_ENTRIES)]
Comparisons = dict[Literal["=", "!=", "<", "<=", ">", ">="], Scalar | Scalars]
Where = Annotated[
    Annotated[dict[Name, Scalar | Scalars | Comparisons], Field(max_length=MOST_RULES)]
    | Words
    | None,
    Field(
        description='Such as {"in_stock": true, "category": ["tea", "jam"], "price": {"<": 20}}.'
    ),
]
MaxPer = Annotated[
    Annotated[dict[Name, Annotated[int, Field(ge=1)]], Field(max_length=MOST_RULES)] | Words | None,
    Field(description='The most items that may share a value, such as {"category": 2}.'),
]
Show = Annotated[Words | bool | None, Field(description="Attributes to return, or true for all.")]


def _one_or_many(entry: Any) -> Any:
    many = Annotated[list[entry], Field(min_length=1, max_length=MOST_ENTRIES, fail_fast=True)]
    return Annotated[
        many,
        BeforeValidator(
            lambda body: [body] if isinstance(body, dict) else body,
            json_schema_input_type=entry | many,
        ),
    ]


class Query(BaseModel):
    """A misspelled name is refused, since ignoring it would give a plausible wrong answer."""

    model_config = ConfigDict(extra="forbid")


class Body(Query):
    """In JSON, `true` and `"5"` are not numbers."""

    model_config = ConfigDict(strict=True)


class RuleQuery(Query):
    """Each list is a name that repeats."""

    n: Length = 10
    allow: list[TextLabel] | None = None
    deny: list[TextLabel] | None = None
    where: QueryWords = Field(default=None, description="Such as in_stock=true, or price<20.")
    max_per: QueryWords = Field(default=None, description="Such as category=2.")
    show: QueryWords = Field(default=None, description="An attribute to return.")


class ListQuery(RuleQuery):
    user: TextLabel
    keep_seen: bool = False
    only_seen: bool = False


class PairQuery(Query):
    user: TextLabel
    item: TextLabel


class SimilarQuery(RuleQuery):
    item: TextLabel


class PageQuery(Query):
    n: Length = 10
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0


class SearchQuery(PageQuery):
    q: Annotated[str, Field(max_length=200)] = ""


class Step(Body):
    item: Label
    value: Value | None = None


def _in_order(history: Any) -> Any:
    if not any(isinstance(step, Step) for step in history):
        return history
    values = OrderedDict((step.item, step.value) for step in history)
    if len(values) < len(history):
        raise ValueError("a list of items with values must name each item once")
    return values


History = Annotated[
    Annotated[dict[TextLabel, Value | None], Field(max_length=LONGEST_HISTORY)]
    | Annotated[list[Label], Field(max_length=LONGEST_HISTORY, fail_fast=True)]
    | Annotated[list[Step], Field(max_length=LONGEST_HISTORY, fail_fast=True)],
    AfterValidator(_in_order),
]


class Someone(Body):
    user: Label | None = None
    history: History | None = Field(
        default=None,
        description="A list, oldest first, of items or of items with values. An object is one "
        "basket. With a user, it follows that user's own, as a cart does. It is not stored.",
    )


class Ruled(Body):
    n: Length = 10
    allow: Items | None = None
    deny: Items | None = None
    where: Where = None
    max_per: MaxPer = None
    show: Show = None


class ListRequest(Ruled, Someone):
    keep_seen: bool = False
    only_seen: bool = False


class SimilarRequest(Ruled):
    item: Label


class ExplainRequest(Someone):
    item: Label


class Pair(Body):
    user: Label
    item: Label


class PredictRequest(Body):
    pairs: Annotated[list[Pair], Field(min_length=1, max_length=MOST_ITEMS, fail_fast=True)]


class EventRequest(Pair):
    value: Value | None = Field(
        default=None, description="By default one purchase, or the top rating."
    )
    time: Time | None = Field(
        default=None, description="ISO 8601, or a number on the data's clock. By default, now."
    )
    event: TextLabel | None = Field(
        default=None, description='Its kind, such as "view", whose weight multiplies the value.'
    )
    id: Label | None = Field(default=None, description="Give one, so that a retry counts once.")


class ChooseRequest(Body):
    context: Label | Features | None = Field(
        default=None, description="A visitor's id, or features."
    )
    visitor: Label | None = Field(
        default=None, description="Whoever this names keeps their arm, while it is on offer."
    )
    allow: Items | None = None
    id: Label | None = Field(
        default=None, description="Give one, so that a retry gets the same choice."
    )


class RewardRequest(Body):
    id: Label = Field(description="The id of the choice.")
    reward: Value


class ItemChange(Body):
    item: Label
    attributes: Annotated[
        dict[Name, Scalar | Scalars], Field(min_length=1, max_length=MOST_RULES)
    ] = Field(description="The others stay. null clears a value, and a list is several tags.")
    add: bool = Field(default=False, description="Let an attribute be one that no item has yet.")


ItemChanges = _one_or_many(ItemChange)
EventRequests = _one_or_many(EventRequest)
RewardRequests = _one_or_many(RewardRequest)


class Named(BaseModel):
    item: str | int | float
    title: str | None = None
    attributes: dict[str, bool | int | float | str | None] | None = None


class Ranked(Named):
    rank: int
    score: float


class Recommended(Ranked):
    source: Literal["model", "fallback"]
    prediction: float | None = None


class ListReply(BaseModel):
    items: list[Recommended]
    unknown: list[str] = Field(description="Items of the request that were skipped.")


class SimilarReply(BaseModel):
    items: list[Ranked]
    unknown: list[str]


class SearchReply(BaseModel):
    items: list[Named]
    total: int


class UsersReply(BaseModel):
    users: list[str | int | float]
    total: int


class HistoryLine(Named):
    value: float
    time: float | None = Field(description="Seconds since 1970, or a step of the data's order.")
    event: str | None = Field(description="Its kind, if it was posted with one.")
    weighs_as: list[str] = Field(description="The data's kinds of event whose weight is `value`.")


class HistoryReply(BaseModel):
    user: str | int | float
    items: int = Field(description="The distinct items of the whole history.")
    total: int = Field(description="Its lines.")
    history: list[HistoryLine]


class HeldOutResult(BaseModel):
    model: str
    metric: str
    value: float | None = Field(description="Null if the candidate lacked memory.")
    share: float = Field(description="The candidate's share of the answers.")


class BacktestReply(BaseModel):
    horizon: float = Field(description="In seconds, or 0 for the next item or basket.")
    period: str | None = Field(description="The horizon in words.")
    verdict: str
    users: int
    repeats: float = Field(description="The share of what was taken that the user had had before.")
    loses_on_new: bool
    loses_on_repeats: bool


class ModelReply(BaseModel):
    model: str
    summary: str
    notes: list[str] = Field(description="What was decided in reading the data.")
    leaderboard: list[HeldOutResult]
    backtest: BacktestReply | None


class Prediction(BaseModel):
    prediction: float
    known: bool = Field(description="Whether the model has both the user and the item.")


class PredictReply(BaseModel):
    predictions: list[Prediction]


class Reason(BaseModel):
    reason: str | int | float
    title: str | None = None
    contribution: float
    kind: str = Field(description="Such as item, user, repeat, popularity, trend or baseline.")
    item: str | int | float | None = Field(description="Of the history, if the kind is item.")
    user: str | int | float | None = Field(default=None, description="If the kind is user.")


class ExplainReply(BaseModel):
    score: float
    reasons: list[Reason]
    unknown: list[str]


class Receipt(BaseModel):
    ids: list[str]
    stored: int
    duplicates: int = Field(description="Entries that were in the log already.")


class ItemsReceipt(BaseModel):
    stored: int
    unknown: list[str] = Field(description="Items that the model lacks. Their attributes wait.")


class DeletionReceipt(BaseModel):
    known: bool = Field(description="Whether the model had the user.")
    events: int = Field(description="How many were erased from the log.")
    choices: int


class Status(BaseModel):
    status: Literal["ok"]


class ChoiceReply(BaseModel):
    id: str
    arm: str
    title: str | None = None
    probability: float


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    problems: list[str]
    model: str
    loaded_at: float
    kind: Literal["ratings", "counts"]
    lowest: float
    highest: float
    liked: float | None = Field(description="The lowest rating that counts as a liking.")
    users: int
    items: int
    attributes: list[str] = Field(description="The names of the items' attributes.")
    events: int
    worker: int = Field(description="The id of the process that answered.")
    workers: int
    policy: str | None
    reward_window: float | None = Field(
        description="The seconds after which a choice with no reward counts as 0."
    )


class Refusal(BaseModel):
    error: str
