"""The ASGI application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from lacunar.estimator.rules.record import Rules
from lacunar.online.policies.collaborative import CollaborativeBandit
from lacunar.online.policies.policy import Policy
from lacunar.runtime.errors import LacunarError, ParameterError
from lacunar.runtime.files import PathLike
from lacunar.runtime.parameters import check_value
from lacunar.server.guard import Guard, check_token, route_path
from lacunar.server.loaded_model import Assortment
from lacunar.server.metrics import Meter
from lacunar.server.page import page_routes
from lacunar.server.replies import refuse
from lacunar.server.requests import ListRoute
from lacunar.server.routes import routes_of
from lacunar.server.service import Service


def usual_log(model: PathLike) -> Path:
    """Return where a model's events go by default.

    >>> usual_log("movies.lacunar").name
    'movies.events.db'
    """
    return Path(model).with_suffix(".events.db")


def create_app(
    model: PathLike,
    *,
    log: PathLike | None = None,
    policy: Policy | Literal["collaborative"] | None = "collaborative",
    token: str | None = None,
    titles: Any = None,
    items: Any = None,
    rules: Rules | None = None,
    value_range: Sequence[float] | None = None,
    reward_window: float = 600.0,
    access_log: PathLike | None = None,
) -> "Application":
    """Load a model, replay its log, and return the application.

    Parameters
    ----------
    model
        A model file. It is watched, and a new one is swapped in.
    log
        The event log, which is created if need be. By default, beside the model.
    policy
        The bandit. A `CollaborativeBandit` with no model follows the served one.
    token
        Requests must carry this. Without it, only those from this machine are answered.
    titles
        Names to show for the items, as `set_titles` takes them.
    items
        Their attributes, as `set_items` takes them, in place of the model's own.
    rules
        Standing rules, from `lacunar.Rules.of`. They hold for every list, beside a request's own.
    value_range
        The lowest and highest value of an event. By default the model's scale decides.
    reward_window
        The seconds after which a choice with no reward counts as 0. A later reward corrects that.
    access_log
        A file that gets a line for each request. It holds no ids.
    """
    check_token(token)
    check_value("policy", policy, Policy | Literal["collaborative"] | None)
    check_value("rules", rules, Rules | None)
    check_value("value_range", value_range, Sequence[float] | None)
    if value_range is not None and (len(value_range) != 2 or value_range[0] > value_range[1]):
        raise ParameterError(f"value_range must be a lowest and a highest, not {value_range}.")
    if not isinstance(reward_window, int | float) or not reward_window > 0:
        raise ParameterError(
            f"reward_window must be seconds above 0, or inf, not {reward_window!r}."
        )
    bandit = CollaborativeBandit() if isinstance(policy, str) else policy
    assortment, log = Assortment(titles, items, rules or Rules()), Path(log or usual_log(model))
    meter = Meter(access_log)
    service = Service(Path(model), log, bandit, assortment, value_range, reward_window)
    return Application(service, meter, token)


class Application:
    """The ASGI application: a request is measured, then guarded, and then routed."""

    def __init__(self, service: Service, meter: Meter, token: str | None) -> None:
        self.service, self.meter = service, meter
        # FastAPI's own pages would load scripts from another site.
        self._api = api = FastAPI(
            title="lacunar",
            version=version("lacunar"),
            lifespan=self._lifespan,
            docs_url=None,
            redoc_url=None,
        )
        api.router.redirect_slashes = False
        api.router.routes += [*routes_of(service, meter).routes, *page_routes()]
        for kind in LacunarError, RequestValidationError, HTTPException:
            api.add_exception_handler(kind, refuse)
        self._lists = next(route for route in api.routes if isinstance(route, ListRoute))
        self._entrance = meter.around(Guard(self._route, token), api.routes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._entrance(scope, receive, send)

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.service.watch()
        # Lists are most of the traffic, and FastAPI's middleware would add a third to each.
        is_list = scope.get("method") == "GET" and route_path(scope) == self._lists.path
        await (self._lists.handle if is_list else self._api)(scope, receive, send)

    @asynccontextmanager
    async def _lifespan(self, _: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self.service.close()
            self.meter.close()
