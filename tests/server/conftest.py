from contextlib import contextmanager

import pytest
from samples import purchases, star_ratings
from starlette.testclient import TestClient

import lacunar as lc
from lacunar.server import create_app, state


@pytest.fixture(scope="session")
def films():
    """A model of ratings whose titles are awkward."""
    titles = {f"i{k:03}": f"Film number {k}" for k in range(3, 40)}
    titles |= {"i000": "<img src=x onerror=window.hit=1>", "i001": "Amélie (2001)"}
    return lc.SoftImpute(penalty=3).fit(star_ratings()).set_titles(titles)


@pytest.fixture
def path(films, tmp_path):
    films.save(tmp_path / "films.lacunar")
    return tmp_path / "films.lacunar"


@pytest.fixture
def shop(tmp_path):
    """The file of a model of counts, in which an event that counts twice shows."""
    model = lc.ImplicitALS(n_components=4, penalty=5, confidence=1)
    model.fit(purchases()).save(tmp_path / "shop.lacunar")
    return tmp_path / "shop.lacunar"


@pytest.fixture
def start(monkeypatch):
    """Run the application within the process."""
    monkeypatch.setattr(state, "POLL_SECONDS", 0.02)

    @contextmanager
    def started(path, **options):
        with TestClient(create_app(path, **options), "http://127.0.0.1:8000") as client:
            yield client

    return started


@pytest.fixture
def client(start, path):
    with start(path) as client:
        yield client
