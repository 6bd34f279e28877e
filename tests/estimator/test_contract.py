"""The recommender contract, over every registered model and each kind of table that it takes."""

import copy
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import purchases, star_ratings
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

import lacunar as lc
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender

MODELS = registered(Recommender)
CASES = [(name, kind) for name, cls in MODELS.items() for kind in cls.kinds]
FRAMES = {"ratings": star_ratings(), "counts": purchases()}
NON_NEGATIVE = {"nmf"}
FIELDS = {"ratings": "rating", "counts": "quantity"}


class Case:
    def __init__(self, name, kind):
        self.cls, self.kind, self.frame = MODELS[name], kind, FRAMES[kind]
        self.model = self.cls().fit(self.frame)
        self.is_non_negative = name in NON_NEGATIVE

    def cells(self, *triples):
        return pd.DataFrame(triples, columns=["user", "item", FIELDS[self.kind]])

    def fit(self, *triples, alone=False):
        extra = self.cells(*triples)
        return self.cls().fit(extra if alone else pd.concat([self.frame, extra]))

    def history(self, user):
        return dict(self.frame[self.frame.user == user].iloc[:, 1:].to_numpy())

    def unseen(self, user):
        return sorted(set(self.frame.item) - set(self.history(user)))


fitted_case = cache(Case)


@pytest.fixture(params=CASES, ids=map("-".join, CASES))
def case(request):
    return fitted_case(*request.param)


@pytest.fixture
def model(case):
    return copy.deepcopy(case.model)


def assert_same_lists(a, b, tolerance=1e-3):
    """Scores agree place by place, and so do the items wherever the scores are not nearly tied."""
    np.testing.assert_allclose(a.score, b.score, atol=tolerance)
    gaps = np.abs(np.diff(a.score, prepend=np.inf, append=a.score.iloc[-1]))
    clear = np.minimum(gaps[:-1], gaps[1:]) > 2 * tolerance
    assert list(a.item[clear]) == list(b.item[clear])


def test_lists_hold_real_distinct_unseen_items_best_first(case, model):
    lists = model.recommend(n=5)

    assert list(lists.columns[:4]) == ["user", "rank", "item", "score"]
    assert set(lists.source) <= {"model", "fallback"}
    assert list(lists.user.unique()) == list(model.table_.rows)
    assert np.isfinite(lists.score).all()
    for user, own in lists.groupby("user"):
        assert list(own["rank"]) == [1, 2, 3, 4, 5]
        assert len(set(own.item) & set(case.unseen(user))) == 5
        assert (np.diff(own.score) <= 0).all()


def test_a_list_is_the_same_alone_as_in_a_batch_and_is_the_start_of_a_longer_one(model):
    everyone = model.recommend(n=8)

    alone = model.recommend("u007", n=4)

    assert_same_lists(alone, everyone[everyone.user == "u007"].head(4), 1e-6)


def test_a_list_is_short_rather_than_padded(case, model):
    everything = [("glutton", item, 5) for item in model.table_.columns]

    assert sorted(model.recommend("u001", n=10**6).item) == case.unseen("u001")
    assert case.fit(*everything).recommend("glutton").empty
    assert model.recommend([]).empty


def test_allow_deny_and_keep_seen(case, model):
    seen, (denied, left) = next(iter(case.history("u001"))), case.unseen("u001")[:2]
    options = {"allow": {seen, denied, left}, "deny": [denied]}

    assert list(model.recommend("u001", **options).item) == [left]
    assert set(model.recommend("u001", keep_seen=True, **options).item) == {seen, left}
    assert model.recommend("u001", allow=[]).empty
    assert list(model.recommend("stranger", allow=[left]).item) == [left]


def test_an_unknown_user_gets_the_popular_items(case, model):
    liked = case.frame.query("rating >= 4") if case.kind == "ratings" else case.frame
    counts = liked.item.value_counts().sort_index().sort_values(ascending=False, kind="stable")

    lists = model.recommend(["u001", "stranger"], n=3)

    assert list(lists.source) == ["model"] * 3 + ["fallback"] * 3
    assert list(lists.user[3:]) == ["stranger"] * 3
    assert list(lists.item[3:]) == list(counts.index[:3])


def test_a_history_gives_the_list_of_the_user_who_has_it(case, model):
    by_history = model.recommend(history=case.history("u003"))

    assert_same_lists(by_history, model.recommend("u003"), 2e-3)


def test_an_unknown_item_in_a_history_is_reported_and_skipped(case, model):
    history = case.history("u003")

    with pytest.warns(lc.DataWarning, match="'no such item'"):
        lists = model.recommend(history=history | {"no such item": 5})

    assert_frame_equal(lists, model.recommend(history=history))


def test_an_empty_history_falls_back(model):
    assert set(model.recommend(history={}).source) == {"fallback"}


def test_predictions_are_finite_for_anyone_and_clipped_on_ratings(model):
    users, items = [*model.table_.rows, "stranger"], [*model.table_.columns, "novelty"]
    pairs = pd.MultiIndex.from_product([users, items], names=["user", "item"]).to_frame(index=False)

    clipped, raw = model.predict(pairs), model.predict(pairs.user, pairs.item, clip=False)

    assert np.isfinite(raw).all()
    np.testing.assert_array_equal(clipped, np.clip(raw, 1, 5) if model.predicts_ratings else raw)


def test_unknown_users_and_items_get_the_mean_plus_the_known_effects(case, model):
    if not model.predicts_ratings:
        pytest.skip("its scores are not ratings")
    by_item, by_user = (case.frame.groupby(side).rating.mean() for side in ("item", "user"))

    assert model.predict("stranger", "novelty") == pytest.approx(case.frame.rating.mean(), abs=0.1)
    assert np.corrcoef(model.predict("stranger", by_item.index), by_item)[0, 1] > 0.9
    assert np.corrcoef(model.predict(by_user.index, "novelty"), by_user)[0, 1] > 0.5


def test_predict_recommend_and_complete_agree(case, model):
    lists = model.recommend("u005", n=6)

    predicted, filled = model.predict("u005", lists.item, clip=False), model.complete()

    shown = np.clip(predicted, 1, 5) if "prediction" in lists else predicted
    np.testing.assert_allclose(shown, lists.get("prediction", lists.score), atol=1e-4)
    np.testing.assert_allclose(filled.loc["u005", lists.item], predicted, atol=1e-4)
    assert dict(filled.loc["u005", list(case.history("u005"))]) == case.history("u005")


def test_new_rows_are_completed_by_label(case, model):
    wide = case.frame.pivot(index="user", columns="item").droplevel(0, axis=1).iloc[:3, ::-1]

    filled = model.complete(wide if case.kind == "ratings" else wide.fillna(0))

    assert list(filled.columns) == list(wide.columns)
    expected = model.complete().loc[wide.index, wide.columns]
    np.testing.assert_allclose(filled, expected, atol=2e-3)


@pytest.mark.parametrize("user", ["u002", "u011", "stranger"])
def test_contributions_add_up_to_the_score(model, user):
    for line in model.recommend(user, n=3).itertuples():
        reasons = model.explain(user, line.item)

        assert list(reasons.columns)[:4] == ["reason", "contribution", "kind", "item"]
        assert set(reasons.reason[reasons.kind == "other"]) <= {
            "items liked",
            "users like this one",
        }
        assert (reasons.item.notna() == (reasons.kind == "item")).all()
        assert set(reasons.item.dropna()) <= set(model.recommend(user, 99, only_seen=True).item)
        assert reasons.contribution.sum() == pytest.approx(line.score, abs=1e-4)


def test_a_history_is_explained_too(case, model):
    history = case.history("u004")
    best = model.recommend(history=history).iloc[0]

    reasons = model.explain(item=best["item"], history=history)

    assert reasons.contribution.sum() == pytest.approx(best.score, abs=1e-4)


def test_the_audience_is_the_best_scored_users_who_lack_the_item(case, model):
    lacking = sorted(set(case.frame.user) - set(case.frame.user[case.frame.item == "i003"]))
    scores = model.recommend(lacking, allow=["i003"]).set_index("user").score

    audience = model.audience("i003", n=1000)

    assert sorted(audience.user) == lacking
    assert (np.diff(audience.score) <= 0).all()
    np.testing.assert_allclose(audience.score, scores[audience.user], atol=1e-4)
    assert len(model.audience("i003", n=1000, keep_seen=True)) == model.table_.shape[0]


def test_a_twin_is_the_most_similar_item(case):
    original = case.frame.item.value_counts().index[0]
    twin = [
        (user, "twin", value) for user, item, value in case.frame.to_numpy() if item == original
    ]
    model = case.fit(*twin)

    similar = model.similar(original, n=5)

    assert similar.item[0] == "twin"
    assert original not in set(similar.item)
    assert (np.diff(similar.score) <= 0).all()
    assert set(model.similar(n=2).reference) == set(model.table_.columns)


@pytest.mark.parametrize("method", ["similar", "audience"])
def test_an_unknown_item_is_named(model, method):
    with pytest.raises(lc.UnknownLabelError, match=r"no item 'i0003'\. Did you mean 'i003'"):
        getattr(model, method)("i0003")


def test_update_folds_users_in_and_leaves_the_others(case, model):
    before, best = model.recommend("u009"), model.recommend("u001").item[0]
    history = case.history("u002")

    model.update(case.cells(("u001", best, 5), *(("new", *cell) for cell in history.items())))

    assert best not in set(model.recommend("u001", n=100).item)
    assert_same_lists(model.recommend("new"), model.recommend(history=history))
    if case.cls is not lc.UserKNN:  # There, the new cells may vote.
        assert_frame_equal(model.recommend("u009"), before)


def test_update_replaces_a_rating_and_adds_a_count(case, model):
    item, value = next(iter(case.history("u001").items()))

    model.update(case.cells(("u001", item, 2)))

    assert model.complete().loc["u001", item] == (2 if case.kind == "ratings" else value + 2)


def test_update_takes_a_new_item_and_can_be_saved(case, model, tmp_path):
    model.update(case.cells(("u001", "novelty", 5), ("u002", "novelty", 5), ("new", "i001", 5)))
    model.save(tmp_path / "model")

    assert "novelty" in set(model.recommend("u003", n=100).item)
    assert "novelty" not in set(model.recommend("u001", n=100).item)
    assert np.isfinite(model.complete().to_numpy()).all()
    assert_frame_equal(lc.load(tmp_path / "model").recommend(), model.recommend())


def test_a_saved_model_answers_alike(model, tmp_path):
    model.save(tmp_path / "model")

    for twin in lc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert repr(twin) == repr(model)
        assert_frame_equal(twin.recommend(), model.recommend())
        assert_frame_equal(twin.recommend(history=["i001"]), model.recommend(history=["i001"]))
        assert_frame_equal(twin.similar("i001"), model.similar("i001"))


def test_order_of_lines_changes_nothing_and_input_is_left_alone(case, model):
    shuffled = case.frame.sample(frac=1, random_state=0)
    untouched, state = shuffled.copy(), np.random.get_state()[1].copy()  # noqa: NPY002

    assert_frame_equal(case.cls().fit(shuffled).recommend(), model.recommend(), check_exact=True)
    assert_frame_equal(shuffled, untouched)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_sparse_formats_give_the_same_lists(case, model):
    matrix, expected = model.table_.to_scipy(), model.recommend().score

    for form in matrix, matrix.tocsc(), matrix.tocoo():
        lists = case.cls().fit(lc.read(form, kind=case.kind)).recommend()

        np.testing.assert_array_equal(lists.score, expected)


def test_thread_count_changes_nothing(case):
    make = star_ratings if case.kind == "ratings" else purchases
    table = lc.read(make(n_users=1500, n_items=120, density=0.45))

    serial, threaded = (case.cls(n_threads=n).fit(table).recommend() for n in (1, 3))

    assert_frame_equal(serial, threaded, check_exact=True)


def test_labels_stay_as_typed(case):
    labels = ["007", "7", "NA", "b2", "1e5", str(2**53), str(2**53 + 1)]
    model = case.fit(*((label, item, 5) for label in labels for item in ("i001", label)))

    lists = model.recommend(labels, n=100)

    assert list(lists.user.unique()) == labels
    assert set(lists.item[lists.user == "007"]) >= set(labels[1:])
    assert set(model.recommend(7).user) == {"7"}


def test_flat_users_and_lone_items_do_no_harm(case):
    model = case.fit(*(("flat", f"i00{k}", 3) for k in range(9)), ("u001", "lone", 5))

    best = model.recommend(n=1)

    assert np.isfinite(model.complete().to_numpy()).all()
    assert (best.item == "lone").mean() < 0.25


def test_ratings_of_zero_or_less_are_observed(case):
    if case.kind != "ratings":
        pytest.skip("a count of zero is an absent cell")
    shifted = case.frame.assign(rating=case.frame.rating - (1 if case.is_non_negative else 3))

    lists = case.cls().fit(shifted).recommend(n=100)

    assert np.isfinite(lists.score).all()
    assert lists.merge(shifted).empty


def test_two_groups_get_different_lists(case):
    if case.cls in (lc.Popular, lc.Baseline, lc.BuyAgain):
        pytest.skip("it ranks new items alike for everyone")
    cells = [
        (f"{group}{user}", f"{shelf}{item}", 5 if group == shelf else 1)
        for group in "ab"
        for shelf in ("ab" if case.kind == "ratings" else group)
        for user in range(12)
        for item in range(6)
        if item != user % 6
    ]

    best = case.fit(*cells, alone=True).recommend(n=1)

    assert list(best.item.str[0]) == list(best.user.str[0])


@pytest.mark.parametrize("n_cells", [1, 2, 12])
def test_tiny_tables(case, n_cells):
    cells = [(f"u{k % 4}", f"i{k % 5}", 5 - k % 3) for k in range(n_cells)]

    model = case.fit(*cells, alone=True)

    assert np.isfinite(model.recommend(keep_seen=True).score).all()
    assert np.isfinite(model.predict("u0", "i0")).all()


def test_an_empty_row_falls_back(case, model):
    matrix = model.table_.to_scipy()
    matrix.resize(matrix.shape[0] + 1, matrix.shape[1] + 1)
    model = case.cls().fit(lc.read(matrix, kind=case.kind))

    assert set(model.recommend(matrix.shape[0] - 1).source) == {"fallback"}
    with pytest.warns(lc.DataWarning, match="No cell is observed in 1 row"):
        assert np.isfinite(model.complete()).all()


def test_use_before_fit_is_refused(case, tmp_path):
    for use in lambda m: m.recommend(), lambda m: m.predict(1, 1), lambda m: m.save(tmp_path / "m"):
        with pytest.raises(lc.NotFittedError, match="Call fit first"):
            use(case.cls())


def test_a_failed_fit_leaves_the_model_as_it_was(case, model, monkeypatch):
    before = model.recommend()

    def interrupt(self, table):
        raise KeyboardInterrupt

    monkeypatch.setattr(case.cls, "_fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(case.frame.head(50))

    assert_frame_equal(model.recommend(), before)


def test_impossible_arguments_are_named(case, model):
    with pytest.raises(lc.ParameterError, match=r"n_threads must be a whole number .* not 0"):
        case.cls(n_threads=0).fit(case.frame)
    with pytest.raises(lc.ParameterError, match="Did you mean 'random_state'"):
        model.set_params(random_stat=1)
    with pytest.raises(lc.ParameterError, match="n must be"):
        model.recommend(n=0)
    with pytest.raises(lc.ParameterError, match="'i001' in the history must be a finite number"):
        model.recommend(history={"i001": np.nan})
    with pytest.raises(lc.ParameterError, match="2 users and 3 items"):
        model.predict([1, 2], [1, 2, 3])


@pytest.mark.parametrize("name", [name for name, cls in MODELS.items() if len(cls.kinds) == 1])
def test_the_wrong_kind_is_refused(name):
    (other,) = set(FRAMES) - set(MODELS[name].kinds)

    with pytest.raises(lc.TableError, match=f"this table holds {other}"):
        MODELS[name]().fit(FRAMES[other])


def test_works_with_scikit_learn(case):
    pairs, values = case.frame[["user", "item"]].to_numpy(), case.frame.iloc[:, 2]
    search = GridSearchCV(
        Pipeline([("model", clone(case.model))]),
        {"model__random_state": [1]},
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(pairs, values)

    assert -1.2 < search.best_score_ < 1
    assert search.predict(pairs[:3]).shape == (3,)


def test_a_new_process_needs_the_model_file_alone(tmp_path):
    model = fitted_case("implicit-als", "ratings").model
    model.save(tmp_path / "m.lacunar")
    script = (
        "import sys, lacunar; print(*lacunar.load('m.lacunar').recommend('u001').item);"
        "assert 'sklearn' not in sys.modules"
    )

    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert printed.split() == list(model.recommend("u001").item)
