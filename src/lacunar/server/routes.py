"""The routes. Each is `async`, so that all run on the event loop, one at a time."""

from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Body, Query
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from lacunar.runtime.errors import LacunarError
from lacunar.server import messages as m
from lacunar.server.inspection import description_of, users_of
from lacunar.server.replies import Reply, refuse
from lacunar.server.service import Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": m.Refusal,
        "description": "Refused, and nothing changed. What is not valid HTTP gets plain text.",
        "content": {"text/plain": {}},
    },
    503: {"model": m.Refusal, "description": "The log cannot be written. Retry with the same id."},
}


class ListRoute(APIRoute):
    """`GET /recommend`, which reads its own query: FastAPI's way costs more than a stored list."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "GET":
            await super().handle(scope, receive, send)
            return
        try:
            reply = await self.endpoint(_list_query(scope["query_string"]))
        except (LacunarError, RequestValidationError) as error:
            reply = await refuse(None, error)
        await reply(scope, receive, send)


def _list_query(text: bytes) -> m.ListQuery:
    fields: dict[str, Any] = {}
    for name, value in parse_qsl(text.decode("latin-1"), keep_blank_values=True):
        if name in ("allow", "deny"):
            fields.setdefault(name, []).append(value)
        else:
            fields[name] = value
    try:
        return m.ListQuery.model_validate(fields)
    except ValidationError as error:
        faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None


def routes_of(service: Service) -> APIRouter:
    """Return the routes of the API. Their docstrings go into the OpenAPI schema."""
    router = APIRouter(responses=_REFUSALS, generate_unique_id_function=lambda route: route.name)

    async def recommend_for_user(query: Annotated[m.ListQuery, Query()]) -> Reply:
        """A user's best unseen items. An unknown user gets the popular ones."""
        lists: dict[str, Any] = {"allow": query.allow or None, "deny": query.deny or None}
        return Reply(service.loaded.recommend(**vars(query) | lists))

    router.add_api_route(
        "/recommend",
        recommend_for_user,
        response_model=m.ListReply,
        route_class_override=ListRoute,
    )

    @router.post("/recommend", response_model=m.ListReply)
    async def recommend(request: m.ListRequest) -> Reply:
        """The best items for a user, a history, or a user with a cart. Nothing is stored."""
        return Reply(service.loaded.recommend(**dict(request)))

    @router.get("/predict", response_model=m.Prediction)
    async def predict_one(query: Annotated[m.PairQuery, Query()]) -> Reply:
        """One user's predicted rating of one item, or a model of ranking's score."""
        return Reply(service.loaded.predict([query.user], [query.item])[0])

    @router.post("/predict", response_model=m.PredictReply)
    async def predict(request: m.PredictRequest) -> Reply:
        """The same for many pairs, in their order."""
        users, items = [p.user for p in request.pairs], [p.item for p in request.pairs]
        return Reply({"predictions": service.loaded.predict(users, items)})

    @router.get("/similar", response_model=m.SimilarReply)
    async def similar(query: Annotated[m.SimilarQuery, Query()]) -> Reply:
        """The items most like one."""
        return Reply(service.loaded.similar(query.item, query.n))

    @router.get("/explain", response_model=m.ExplainReply)
    async def explain_for_user(query: Annotated[m.PairQuery, Query()]) -> Reply:
        """The reasons that add up to a user's score for an item."""
        return Reply(service.loaded.explain(query.user, query.item))

    @router.post("/explain", response_model=m.ExplainReply)
    async def explain(request: m.ExplainRequest) -> Reply:
        """The same for a user, a history, or a user with a cart."""
        return Reply(service.loaded.explain(request.user, request.item, request.history))

    @router.get("/items", response_model=m.SearchReply)
    async def search(query: Annotated[m.SearchQuery, Query()]) -> Reply:
        """The items with this id or with these words in their titles, the closest first."""
        return Reply(service.loaded.search(query.q, query.n, query.offset))

    @router.get("/users", response_model=m.UsersReply)
    async def users(query: Annotated[m.PageQuery, Query()]) -> Reply:
        """The ids of the users."""
        return Reply(users_of(service.loaded.model, query.n, query.offset))

    @router.get("/users/{id:path}", response_model=m.HistoryReply)
    async def history(id: m.TextLabel, query: Annotated[m.PageQuery, Query()]) -> Reply:
        """A user's history as the model has it, the latest first."""
        return Reply(service.history(id, query.n, query.offset))

    @router.get("/model", response_model=m.ModelReply)
    async def model() -> Reply:
        """What was fitted, and how it did on held-out data."""
        return Reply(description_of(service.loaded.model))

    @router.post("/events", response_model=m.Receipt)
    async def add_events(requests: Annotated[m.EventRequests, Body()]) -> Reply:
        """Store one event or a list of them. The next list of each user reflects them."""
        return Reply(await service.add_events(requests))

    @router.post("/bandit/choose", response_model=m.ChoiceReply)
    async def choose(request: m.ChooseRequest = m.ChooseRequest()) -> Reply:
        """Choose an arm, and store the choice with its probability."""
        return Reply(await service.choose(request))

    @router.post("/bandit/reward", response_model=m.Receipt)
    async def reward(requests: Annotated[m.RewardRequests, Body()]) -> Reply:
        """Store the reward of one choice, or a list of them. A late one replaces the 0."""
        return Reply(await service.add_rewards(requests))

    @router.get("/health", response_model=m.Health)
    async def health() -> Reply:
        """What is being served, and any trouble with the model file or the log."""
        return Reply(service.health())

    return router
