"""The page at `/`, in Chromium."""

import asyncio
import json
import re
import socket
import threading
from collections import OrderedDict
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn
from samples import orders, star_ratings
from serving import eventually
from starlette.responses import HTMLResponse

import lacunar as lc
from lacunar.server import create_app

expect = pytest.importorskip("playwright.sync_api").expect

TOKEN = "a-token-for-the-tests"
HOSTILE = "<img src=x onerror=window.hit=1>"
PHONE = {"width": 320, "height": 568}


class Site:
    """A server on a free loopback port, behind a proxy that can stall or fail."""

    def __init__(self, path, **options):
        self.path, self._options, self._port, self._thread = path, options, 0, None
        self.is_stalled, self.failing = False, ()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port, self._app = listener.getsockname()[1], create_app(self.path, **self._options)
        self.url = f"http://127.0.0.1:{self._port}/"
        self._server = uvicorn.Server(uvicorn.Config(self, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self.is_stalled, self._server.should_exit = False, True
        self._thread.join()

    async def __call__(self, scope, receive, send):
        while self.is_stalled:
            await asyncio.sleep(0.01)
        is_failing = scope.get("path", "").startswith(self.failing)
        answer = HTMLResponse("<html><h1>502 Bad Gateway</h1>", 502) if is_failing else self._app
        await answer(scope, receive, send)


@pytest.fixture
def visit(browser, tmp_path):
    """Serve a model and open its page, which must fetch nothing from elsewhere and run no title."""
    expect.set_options(timeout=30_000)

    @contextmanager
    def visiting(model, viewport=None, **options):
        model.save(path := tmp_path / "model.lacunar")
        site, page, faults = Site(path, policy=None, **options), browser.new_page(), []
        site.start()
        try:
            page.set_viewport_size(viewport or {"width": 1280, "height": 800})
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda said: "Security Policy" in said.text and faults.append(said))
            own = site.url, "data:", "blob:"
            page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
            page.goto(site.url)
            yield page, site
            assert (faults, page.evaluate("window.hit")) == ([], None)
        finally:
            page.close()
            site.stop()

    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(visiting(*given, **options))


@pytest.fixture(scope="module")
def mix():
    return lc.Auto().fit(orders()).set_titles({f"i{k:03}": f"Thing {k}" for k in range(60)})


def expect_list(page, entries):
    names = [entry.get("title") or str(entry["item"]) for entry in entries]
    expect(page.locator("#list .name")).to_have_text(names)
    expect(page.locator("#list")).not_to_have_attribute("aria-busy", "true")


def choose(page, query, label):
    page.fill("#search", query)
    page.locator("#found").get_by_label(label).click()


def look_up(page, customer):
    page.fill("#customer", customer)
    page.keyboard.press("Enter")


def test_a_customer_has_a_history_a_list_and_reasons(visit, mix):
    page, _ = visit(mix)
    user = mix.table_.rows[0]
    lines = mix.table_.cells.take(mix.table_.rows.find([user])).lines()

    look_up(page, user)

    expect_list(page, mix.list_for(user))
    expect(page.locator("#past-note")).to_have_text(f"{len(lines.times)} lines, the latest first.")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", page.locator(".when").first.inner_text())
    while page.is_visible("#more-history"):
        n_shown = page.locator("#history .line").count()
        page.click("#more-history")
        expect(page.locator("#history .line")).not_to_have_count(n_shown)
    had = page.locator("#history .name").all_inner_texts()
    assert sorted(had) == sorted(mix.table_.names("columns", lines.columns))
    cited = set(re.findall(r"Thing \d+", " ".join(page.locator(".why summary").all_inner_texts())))
    assert set() < cited <= set(had)
    page.locator(".why summary").first.click()
    score = page.locator(".why .chosen td").first.inner_text()
    assert float(score) == pytest.approx(mix.list_for(user)[0]["score"], abs=0.01)

    page.select_option("#offer", "only_seen")
    expect_list(page, mix.list_for(user, only_seen=True))
    expect(page.locator(".why summary").first).to_contain_text("Bought")
    look_up(page, "nobody")
    expect(page.locator("#unknown")).to_contain_text("No customer has the id “nobody”")
    expect(page.locator("#past")).to_be_hidden()
    expect_list(page, mix.list_for(history=[]))
    page.go_back()
    expect(page.locator("#heading")).to_have_text(f"List for customer {user}")


def test_tried_items_go_in_order_and_the_backtest_and_health_are_shown(visit, mix):
    page, site = visit(mix)

    for number in 51, 10:
        choose(page, f"thing {number}", f"Add: Thing {number} ")

    expect(page.locator("#tried .name")).to_have_text(["Thing 51", "Thing 10"])
    expect_list(page, mix.list_for(history=["i051", "i010"]))
    backtest = mix.rankers_[0].backtest_
    expect(page.locator("#backtest p").first).to_have_text(" ".join(backtest.verdict()))
    values = page.locator("#backtest table").first.locator("td:last-child")
    expect(values).to_have_text([f"{value:.3f}" for value in backtest.new])
    expect(page.locator("#status")).to_have_text("Healthy")
    assert page.evaluate("fetch('health').then(r => r.json())")["events"] == 0

    site.path.write_bytes(b"damaged")
    eventually(lambda: page.evaluate("fetch('health').then(r => r.json())")["problems"])
    page.reload()
    expect(page.locator("#status")).to_have_text("Degraded")
    expect(page.locator("#problems")).to_contain_text("model.lacunar")


@pytest.mark.filterwarnings("ignore:There are no attributes for")
def test_odd_ids_kinds_twins_and_attributes_stay_text(visit):
    big, users = 2**53 + 1, ["eu/ann ?#<b>", ".."]
    lines = {
        "user": [users[0], users[0], users[1], "c", "c", "d"],
        "item": [big, 5, big, big, big + 2, 7],
        "event": ["purchase", "view", "purchase", "purchase", "purchase", "cart"],
    }
    products = {
        item: {"title": "Red bag", HOSTILE: HOSTILE, "new": True} for item in (big, big + 2)
    }
    page, _ = visit(lc.ItemKNN().fit(lc.read(lines)).set_items(products))

    look_up(page, users[0])
    expect(page.locator("#history .amount")).to_have_text(
        ["weight 1, as purchase", "weight 0.2, as view"]
    )
    look_up(page, users[1])
    expect(page.locator("#history .id")).to_have_text([f"#{big}"])

    twin = page.locator(f"#list [data-item='{big + 2}'].line")
    expect(twin.locator(".id")).to_have_text(f"#{big + 2}")
    expect(twin.locator("summary")).to_have_text(f"Because of Red bag #{big}.")
    page.fill("#search", "bag")
    for place in "#list", "#history", "#found":
        attributes = page.locator(f"{place} .attributes").first
        expect(attributes).to_have_text(f"{HOSTILE}: {HOSTILE} · new: yes")


@pytest.mark.parametrize(
    ("model", "wording"),
    [
        (lc.UserKNN(), r"Liked by \d+ similar customers?\."),
        (lc.ItemKNN(), r"Because of i\d+"),
        (lc.SoftImpute(penalty=3), r"Because of i\d+"),
    ],
    ids=["user-knn", "item-knn", "soft-impute"],
)
def test_the_mean_is_no_reason_and_nor_is_a_low_rating(visit, model, wording):
    ratings = star_ratings()
    page, _ = visit(model := model.clone().fit(ratings))

    look_up(page, "u001")

    expect_list(page, model.list_for("u001"))
    said = " ".join(page.locator(".why summary").all_inner_texts())
    assert re.search(wording, said)
    assert not re.search("(?i)mean|effect", said)
    own = ratings[ratings.user == "u001"]
    assert set(re.findall(r"i\d+", said)) <= set(own.item[own.rating >= model.liked_])


def test_reasons_go_by_their_kind_and_not_their_wording(visit, films):
    page, _ = visit(films)
    terms = [("trending", "baseline", None), ("x", "item", "i005"), ("y", "trend", None)]
    reasons = [
        {"reason": reason, "kind": kind, "item": item, "contribution": 9 - k}
        for k, (reason, kind, item) in enumerate([*terms, ("mean", "item", "i006")])
    ]
    page.route("**/explain", lambda route: route.fulfill(json={"score": 30, "reasons": reasons}))

    for number, stars in (5, 1), (6, 5):
        choose(page, f"number {number}", f"Rate {stars}: Film number {number} ")

    expect(page.locator(".why summary").first).to_contain_text("Because of i006. Trending.")


def test_a_stopped_server_takes_no_rating_and_the_message_stays_in_view(visit, films):
    page, site = visit(films, PHONE)
    expect_list(page, films.list_for(history=[]))
    page.fill("#search", "amelie")
    expect(page.locator("#found .name")).to_have_text(["Amélie (2001)"])

    site.stop()
    page.locator("#list").get_by_label("Rate 5").last.click()

    expect(page.locator("#problem")).to_have_text("The server does not answer.")
    expect(page.locator("#problem")).to_be_in_viewport(ratio=1)
    expect(page.locator("#list-note")).to_contain_text("your last change was not made")
    expect(page.locator("#list li, #tried li, [aria-pressed=true]")).to_have_count(0)
    expect(page.locator("#status")).to_have_text("No answer")

    site.start()
    page.click("#retry")
    expect_list(page, films.list_for(history=[]))
    expect(page.locator("#trouble")).to_be_hidden()
    expect(page.locator("#status")).to_have_text("Healthy")


def test_a_slow_answer_shows_waiting_and_a_proxys_error_outlasts_a_search(visit, films):
    page, site = visit(films)
    page.fill("#search", "amelie")
    button = page.locator("#found").get_by_label("Rate 5")
    expect(button).to_be_visible()

    site.is_stalled = True
    button.click()
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    expect(button).to_have_attribute("aria-pressed", "false")
    site.is_stalled, site.failing = False, ("/recommend",)

    expect(page.locator("#problem")).to_contain_text("a proxy, answered in its place (HTTP 502)")
    page.fill("#search", "onerror")
    expect(page.locator("#found .name")).to_have_text([HOSTILE])
    expect(page.locator("#problem")).to_be_visible()
    expect(page.locator("#list li")).to_have_count(0)
    expect(page.locator("#waiting")).to_be_hidden()


def test_signing_in(visit, films):
    page, _ = visit(films, token=TOKEN)
    expect(page.locator("#sign-in")).to_contain_text("Ask whoever runs the server")
    expect(page.locator("#token")).to_be_focused()

    for token, refusal in ("wrong", "That is not the token."), ("a—b", "this one has “—”"):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_contain_text(refusal)
    page.fill("#token", f" “{TOKEN}”")
    page.keyboard.press("Enter")

    expect(page.locator("#customer")).to_be_focused()
    page.reload()
    expect_list(page, films.list_for(history=[]))
    with page.expect_download() as download:
        page.click("#schema")
    assert "/users/{id}" in json.loads(download.value.path().read_text())["paths"]
    page.click("#sign-out")
    expect(page.locator("#token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_double_click_rates_one_film(visit, films):
    page, _ = visit(films)
    expect_list(page, first := films.list_for(history=[]))
    box = page.locator("#list").get_by_label("Rate 5").first.bounding_box()
    devtools = page.context.new_cdp_session(page)
    # The clicks carry their own times, so a slow machine cannot part them.
    now = page.evaluate("Date.now() / 1000")

    def click(time):
        for kind in "mousePressed", "mouseReleased":
            event = {"type": kind, "button": "left", "clickCount": 1, "timestamp": time}
            point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
            devtools.send("Input.dispatchMouseEvent", event | point)

    click(now)
    expect_list(page, after := films.list_for(history={first[0]["item"]: 5}))
    click(now + 0.25)
    expect_list(page, after)
    expect(page.locator("#tried li")).to_have_count(1)
    click(now + 2)
    expect(page.locator("#tried li")).to_have_count(2)


def test_search_forgives_punctuation_and_shows_that_there_is_more(visit):
    titles = ["Schindler's List", "Ocean's Eleven", "Spider-Man", "WALL·E", "Wall Street"]
    titles = {f"i{k:03}": title for k, title in enumerate(titles + ["Film"] * 35)}
    page, _ = visit(lc.Popular().fit(star_ratings()).set_titles(titles))

    queries = "schindler\u2019s list", "oceans eleven", "spiderman", "wall-e", "I004"
    for query, title in zip(queries, titles.values(), strict=False):
        page.fill("#search", query)
        expect(page.locator("#found .name").first).to_have_text(title)
    page.fill("#search", "film")
    for count in "8 of 35 items", "32 of 35 items":
        expect(page.locator("#count")).to_have_text(count)
        page.click("#more-found")
    expect(page.locator("#count")).to_have_text("35 items")
    assert len(set(page.locator("#found .id").all_inner_texts())) == 35
    expect(page.locator("#more-found")).to_be_hidden()


def test_by_keyboard_alone_the_focus_stays_and_ratings_outlast_a_reload(visit, films):
    page, _ = visit(films)
    expect_list(page, entries := films.list_for(history=[]))
    history = OrderedDict()

    def tab_to(selector):
        for _ in range(12):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("#list button")
    page.keyboard.press("ArrowLeft")
    for _ in range(2):
        page.keyboard.press("Enter")
        history[entries[0]["item"]] = 5
        expect_list(page, entries := films.list_for(history=history))
        expect(page.locator("#list").get_by_label("Rate 5").first).to_be_focused()

    page.reload()
    expect_list(page, entries)
    tab_to("#tried button")
    expect(page.locator(":focus")).to_have_text("Remove")
    for left in 1, 0:
        page.keyboard.press("Space")
        expect(page.locator("#tried li")).to_have_count(left)
    expect(page.locator("#search")).to_be_focused()
    expect_list(page, films.list_for(history=[]))


def test_on_a_phone_the_list_is_in_view_buttons_are_large_and_words_are_whole(visit):
    titles = {f"i{k:03}": f"Extraterrestrial Misunderstandings, The ({k})" for k in range(40)}
    page, _ = visit(model := lc.Popular().fit(star_ratings()).set_titles(titles), PHONE)

    look_up(page, "u001")

    expect_list(page, model.list_for("u001"))
    expect(page.locator("#list .name").first).to_be_in_viewport(ratio=1)
    page.click("#past-heading")
    choose(page, "i001", "Rate 5")
    page.click("#trial-heading")
    sizes = page.locator("button:visible, summary:visible, input:visible").evaluate_all(
        "all => all.map(one => Math.min(one.offsetWidth, one.offsetHeight))"
    )
    lines_of_words = page.locator(".name").evaluate_all(
        """names => names.flatMap(name => [...name.textContent.matchAll(/\\w+/g)].map(word => {
            const range = new Range();
            range.setStart(name.firstChild, word.index);
            range.setEnd(name.firstChild, word.index + word[0].length);
            return range.getClientRects().length;
        }))"""
    )
    assert (min(sizes), set(lines_of_words)) == (44, {1})
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
