"""The page at `/`, in Chromium."""

import re
from contextlib import contextmanager

import pytest
from samples import orders
from serving import serving

import lacunar as lc

expect = pytest.importorskip("playwright.sync_api").expect

TOKEN = "a-token-for-the-tests"


@contextmanager
def opened(browser, url):
    """Afterwards: the page fetched nothing from elsewhere, raised no error, and ran no title."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and faults.append(message))
    page.on("request", lambda r: r.url.startswith((url, "data:")) or faults.append(r.url))
    expect.set_options(timeout=20_000)
    page.goto(url)
    yield page
    assert (faults, page.evaluate("window.hit")) == ([], None)
    page.close()


def names(entries):
    return [entry.get("title") or entry["item"] for entry in entries]


def test_search_rate_and_watch_the_list_change(browser, path, films):
    with serving(path, "--policy", "none") as server, opened(browser, server.url) as page:
        shown = page.locator("#list .name")
        expect(shown).to_have_text(names(films.list_for(history={})))
        expect(page.locator("#heading")).to_contain_text("Popular")

        page.fill("#search", "amelie")
        expect(page.locator("#found .name")).to_have_text(["Amélie (2001)"])
        page.locator("#found").get_by_label("Rate 5").click()
        page.fill("#search", "onerror")
        expect(page.locator("#found .name")).to_have_text(["<img src=x onerror=window.hit=1>"])
        page.locator("#found").get_by_label("Rate 1").click()

        expect(shown).to_have_text(names(films.list_for(history={"i001": 5, "i000": 1})))
        expect(page.locator("#list")).to_contain_text(re.compile(r"(of|and) Amélie \(2001\)"))
        expect(page.locator("#history [aria-pressed=true]")).to_have_text(["5", "1"])
        page.click("#clear")
        expect(shown).to_have_text(names(films.list_for(history={})))
        page.fill("#search", "no such title")
        expect(page.locator("#none-found")).to_be_visible()
        assert page.evaluate("fetch('health').then(r => r.json())")["events"] == 0

        server.process.kill()
        page.fill("#search", "film")
        expect(page.get_by_role("alert")).to_have_text("The server does not answer.")


def test_a_shop_with_a_token_and_long_numeric_ids(browser, tmp_path):
    first, second = 2**53 + 1, 2**53 + 3
    table = lc.read({"user": [1, 1, 2, 2, 3], "item": [first, second, first, second, 5]})
    lc.ItemKNN().fit(table).save(path := tmp_path / "shop.lacunar")
    with (
        serving(path, "--policy", "none", LACUNAR_TOKEN=TOKEN) as server,
        opened(browser, server.url) as page,
    ):
        page.fill("#token", "wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        page.fill("#token", TOKEN)
        page.keyboard.press("Enter")
        page.locator("#found").get_by_label(f"Add: {first}").click()

        expect(page.locator("#list li").first).to_contain_text(f"{second}AddBecause of {first}.")


def test_a_dated_shop_gives_reasons_in_a_shoppers_words(browser, tmp_path):
    model = lc.Auto().fit(orders()).set_titles({f"i{k:03}": f"Thing {k}" for k in range(60)})
    model.save(path := tmp_path / "shop.lacunar")
    with serving(path, "--policy", "none") as server, opened(browser, server.url) as page:
        page.fill("#search", "thing 51")
        page.locator("#found").get_by_label("Add: Thing 51").click()

        expect(page.locator("#list .name")).to_have_text(names(model.list_for(history=["i051"])))
        expect(page.locator("#list")).to_contain_text("Goes with Thing 51.")
        said = set(page.locator("#list .why").all_inner_texts())
        assert all(
            re.fullmatch(r"(Goes with Thing 51\.)? ?(Trending\.|Popular\.)?", s) for s in said
        )


def test_the_page_cites_neither_activity_nor_an_item_rated_low(browser, path):
    terms = ["how active the user is", "i005", "goes with Film number 5", "trending", "i006"]
    reasons = [{"reason": term, "contribution": 9 - k} for k, term in enumerate(terms)]
    with serving(path, "--policy", "none") as server, opened(browser, server.url) as page:
        page.route("**/explain", lambda route: route.fulfill(json={"reasons": reasons}))
        for number, stars in (5, 1), (6, 5):
            page.fill("#search", f"number {number}")
            page.locator("#found").get_by_label(f"Rate {stars}: Film number {number}").click()

        expect(page.locator("#list .why").first).to_have_text(
            re.compile(r"^(Predicted \S+ )?Because of Film number 6\. Trending\.$")
        )
