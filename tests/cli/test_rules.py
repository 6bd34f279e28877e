"""Rules, forgetting and embeddings from the command."""

from pathlib import Path

import pandas as pd
import pytest
from samples import purchases

import lacunar as lc
from lacunar.online.log.event_log import Event, EventLog

PRODUCTS = pd.DataFrame(
    {
        "sku": [f"i{k:03}" for k in range(40)],
        "shelf": ["tea", "jam", "rice", "post"] * 10,
        "price": range(40),
    }
)
WORDS = "--where", "shelf!=post", "--where", "price=3..35", "--max-per", "shelf=2"
RULES = {"where": {"shelf": ["tea", "jam", "rice"], "price": {">": 2, "<": 36}}}


@pytest.fixture
def model(command):
    purchases().to_csv("orders.csv", index=False)
    PRODUCTS.to_csv("products.csv", index=False)
    words = "orders.csv", "--model", "implicit-als", "--items", "products.csv"
    assert command("fit", *words, "-o", "m.lacunar").status == 0
    return lc.load("m.lacunar")


def log_events(*users):
    with EventLog("m.events.db", "counts") as log:
        log.append([[Event(f"e{k}", user, "i001", 1.0, 0.0) for k, user in enumerate(users)]])


def test_the_commands_rules_are_pythons(model, command):
    options = RULES | {"max_per": {"shelf": 2}, "show": "price"}
    (sent := model.recommend(n=2)).to_csv("sent.csv", index=False)
    denied = "--deny-pairs", "sent.csv", "--deny", "i004"

    lists = command("recommend", "m.lacunar", *WORDS, "--show", "price", *denied).frame
    alike = command("similar", "m.lacunar", "i001", *WORDS, "--show", "price").frame

    expected = model.recommend(deny=sent, rules=lc.Rules.of(deny="i004"), **options)
    pd.testing.assert_frame_equal(lists, expected, atol=1e-4)
    pd.testing.assert_frame_equal(alike, model.similar("i001", **options), atol=1e-4)
    assert lists.groupby("user").size().max() == 6


def test_an_audience_keeps_to_files_of_users(model, command):
    whole = model.audience("i001").user.tolist()
    Path("consent.txt").write_text("\n".join(whole[1:6]))
    Path("sent.csv").write_text(f"user,item\n{whole[3]},i001\n")
    words = "--allow-file", "consent.txt", "--deny", whole[2], "--deny-pairs", "sent.csv"

    users = command("audience", "m.lacunar", "i001", *words).frame.user

    assert users.tolist() == [whole[k] for k in (1, 4, 5)]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("recommend", "m.lacunar", "--where", "shelf=tee"), "Did you mean 'tea'"),
        (("recommend", "orders.csv", "--where", "price"), "in quotes"),
        (("recommend", "m.lacunar", "--items", "products.csv", "-o", "products.csv"), "overwrite"),
        (("forget", "m.lacunar"), "--user"),
        (("forget", "m.lacunar", "orders.csv", "--user", "u001"), "neither a model"),
        (("forget", "m.lacunar", "absent.db", "--user", "u001"), "absent.db"),
        (("embed", "orders.csv", "--model", "popular"), "no embeddings"),
    ],
)
def test_a_mistake_is_told_and_changes_nothing(model, command, words, message):
    before = Path("m.lacunar").read_bytes()

    run = command(*words)

    assert (run.status, run.out) == (2, "")
    assert message in run.err
    assert Path("m.lacunar").read_bytes() == before


def test_a_forgotten_user_is_in_no_file_and_a_refit_keeps_the_attributes(model, command):
    log_events("u001", "u002", "only-logged", "newcomer")

    run = command("forget", "m.lacunar", "--user", "u001", "--user", "only-logged")
    refit = command("fit", "m.lacunar", "--events", "m.events.db", "-o", "new.lacunar")

    assert (run.status, refit.status) == (0, 0)
    assert "2 events" in run.err
    for path in Path().glob("[mn]*"):
        assert b"u001" not in path.read_bytes()
        assert b"only-logged" not in path.read_bytes()
    assert {"u002", "newcomer"} <= set(command("recommend", "new.lacunar", *WORDS).frame.user)
    assert "Found nothing" in command("forget", "m.events.db", "--user", "u0O2").err


def test_a_logged_change_stands_over_the_product_file_of_a_refit(model, command):
    with EventLog("m.events.db", "counts") as log:
        log.change_items({"i001": {"price": 99}})

    words = "--events", "m.events.db", "--items", "products.csv", "-o", "m.lacunar"
    assert command("fit", "m.lacunar", *words).status == 0

    assert lc.load("m.lacunar").attributes_.of("i001") == {"shelf": "jam", "price": 99}


def test_embed_writes_either_side(model, command):
    for words, side in ((), "items"), (("users",), "users"):
        written = command("embed", "m.lacunar", *words).frame
        pd.testing.assert_frame_equal(
            written, model.embeddings(side).reset_index(), atol=1e-5, check_dtype=False
        )
