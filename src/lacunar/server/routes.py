"""The routes. Each is `async`, so that all run on the event loop."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from starlette.responses import PlainTextResponse, Response

from lacunar.server import messages as m
from lacunar.server.inspection import description_of, users_of
from lacunar.server.metrics import MEDIA_TYPE, Meter
from lacunar.server.replies import Reply
from lacunar.server.requests import BodyRoute, ListRoute
from lacunar.server.service import Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": m.Refusal,
        "description": "Refused, and nothing changed. What is not valid HTTP gets plain text.",
        "content": {"text/plain": {}},
    },
    503: {"model": m.Refusal, "description": "The log cannot be written. Retry with the same id."},
}


def routes_of(service: Service, meter: Meter) -> APIRouter:
    """Return the routes of the API. Their docstrings go into the OpenAPI schema."""
    router = APIRouter(
        responses=_REFUSALS,
        route_class=BodyRoute,
        generate_unique_id_function=lambda route: route.name,
    )

    async def list_for(request: m.ListQuery | m.ListRequest) -> Reply:
        options = {k: v for k, v in vars(request).items() if v is not None and v is not False}
        user, n = options.pop("user", None), options.pop("n")
        if user is not None and not options:
            return Reply((await service.model_for([user])).stored_list(user, n))
        named = [*options.get("history", ()), *options.get("allow", ())]
        loaded = await service.model_for([user] if user else [], named)
        return Reply(await loaded.recommend(user, n, **options))

    async def recommend_for_user(query: Annotated[m.ListQuery, Query()]) -> Reply:
        """A user's best unseen items. An unknown user gets the popular ones."""
        return await list_for(query)

    router.add_api_route(
        "/recommend",
        recommend_for_user,
        response_model=m.ListReply,
        route_class_override=ListRoute,
    )

    @router.post("/recommend", response_model=m.ListReply)
    async def recommend(request: m.ListRequest) -> Reply:
        """The best items for a user, a history, or a user with a cart. Nothing is stored."""
        return await list_for(request)

    @router.get("/predict", response_model=m.Prediction)
    async def predict_one(query: Annotated[m.PairQuery, Query()]) -> Reply:
        """One user's predicted rating of one item, or a model of ranking's score."""
        pair = [query.user], [query.item]
        return Reply((await service.model_for(*pair)).predict(*pair)[0])

    @router.post("/predict", response_model=m.PredictReply)
    async def predict(request: m.PredictRequest) -> Reply:
        """The same for many pairs, in their order."""
        return Reply(await service.predict(request.pairs))

    @router.get("/similar", response_model=m.SimilarReply)
    async def similar(query: Annotated[m.SimilarQuery, Query()]) -> Reply:
        """The items most like one."""
        loaded = await service.model_for((), [query.item])
        return Reply(await loaded.similar(**vars(query)))

    @router.post("/similar", response_model=m.SimilarReply)
    async def similar_under_rules(request: m.SimilarRequest) -> Reply:
        """The same, for rules that are too long for a query."""
        loaded = await service.model_for((), [request.item])
        return Reply(await loaded.similar(**vars(request)))

    @router.get("/explain", response_model=m.ExplainReply)
    async def explain_for_user(query: Annotated[m.PairQuery, Query()]) -> Reply:
        """The reasons that add up to a user's score for an item."""
        loaded = await service.model_for([query.user], [query.item], anyone=True)
        return Reply(loaded.explain(query.user, query.item))

    @router.post("/explain", response_model=m.ExplainReply)
    async def explain(request: m.ExplainRequest) -> Reply:
        """The same for a user, a history, or a user with a cart."""
        named = [request.user] if request.user else [], [request.item, *(request.history or ())]
        loaded = await service.model_for(*named, anyone=True)
        return Reply(loaded.explain(request.user, request.item, request.history))

    @router.get("/items", response_model=m.SearchReply)
    async def search(query: Annotated[m.SearchQuery, Query()]) -> Reply:
        """The items with this id or with these words in their titles, the closest first."""
        return Reply((await service.model_for()).search(query.q, query.n, query.offset))

    @router.put("/items", response_model=m.ItemsReceipt)
    async def change_items(requests: Annotated[m.ItemChanges, Body()]) -> Reply:
        """Store new attributes of one item or a list of them, such as their stock."""
        return Reply(await service.change_items(requests))

    @router.get("/users", response_model=m.UsersReply)
    async def users(query: Annotated[m.PageQuery, Query()]) -> Reply:
        """The ids of the users."""
        loaded = await service.model_for(anyone=True)
        return Reply(users_of(loaded.model, query.n, query.offset))

    @router.get("/users/{id:path}", response_model=m.HistoryReply)
    async def history(id: m.TextLabel, query: Annotated[m.PageQuery, Query()]) -> Reply:
        """A user's history as the model has it, the latest first."""
        return Reply(await service.history(id, query.n, query.offset))

    @router.delete("/users/{id:path}", response_model=m.DeletionReceipt)
    async def forget(id: m.TextLabel) -> Reply:
        """Erase a user from the answers and the log, and leave them out of every later fit."""
        return Reply(await service.forget(id))

    @router.get("/model", response_model=m.ModelReply)
    async def model() -> Reply:
        """What was fitted, and how it did on held-out data."""
        return Reply(description_of((await service.model_for(anyone=True)).model))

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
        return Reply(await service.health())

    @router.get("/live", response_model=m.Status)
    async def live() -> Reply:
        """The process answers. If it does not, restart it."""
        return Reply({"status": "ok"})

    @router.get("/ready", response_model=m.Status)
    async def ready() -> Reply:
        """Answers reflect the log. On a 503, send requests elsewhere."""
        service.require_ready()
        return Reply({"status": "ok"})

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """All workers' requests, and the state of the model and the log, for Prometheus."""
        return Response(meter.exposition(await service.figures()), media_type=MEDIA_TYPE)

    return router
