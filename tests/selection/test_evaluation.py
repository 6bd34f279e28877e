import numpy as np
import pytest
from samples import purchases, star_ratings

import lacunar as lc
from lacunar.estimator.persistence.registry import registered
from lacunar.estimator.recommender import Recommender

RATINGS = lc.read(star_ratings(n_users=200))


@pytest.mark.parametrize("split", ["random", "k-fold", "leave-n-out", "users"])
def test_a_personal_model_clearly_beats_the_baseline(split):
    given = lc.SoftImpute()

    evaluation = lc.Evaluation.run([lc.Baseline, given], RATINGS, split=split)

    gap, low, high = evaluation.difference("Baseline", "SoftImpute", "rmse")
    assert 0 < low < gap < high
    assert evaluation.leaderboard().rmse_gap_low.tolist() == [low, 0]
    assert evaluation.verdict()[1] == "Best ratings, by RMSE: SoftImpute, clearly ahead."
    assert not hasattr(given, "table_")


def test_models_of_one_class_are_told_apart_and_equals_are_not_ranked():
    evaluation = lc.Evaluation.run(
        [lc.ItemKNN(n_neighbors=50), lc.ItemKNN(), lc.ItemKNN()], RATINGS
    )

    assert list(evaluation.records) == ["ItemKNN(n_neighbors=50)", "ItemKNN()", "ItemKNN() #3"]
    assert "not clearly ahead" in evaluation.verdict()[0]


@pytest.mark.parametrize("cls", registered(Recommender).values())
def test_each_model_can_be_tuned_over_its_own_space(cls):
    for kind in cls.kinds:
        table = lc.read(star_ratings() if kind == "ratings" else purchases())

        best = lc.tune(cls(), table, max_trials=4)

        first = best.trials_.iloc[0]
        metric = first.index[-1]
        assert best.table_.n_cells == table.n_cells
        # Sharing work between trials must give what a fit from scratch does.
        assert lc.evaluate(best, table)[metric].item() == pytest.approx(first[metric], rel=0.02)


def test_tune_finds_the_best_of_a_given_space_and_keeps_other_parameters():
    space = {"penalty": [100, 3, 0.01]}

    best = lc.tune(lc.SoftImpute(center=False), RATINGS, space, split="k-fold")

    assert (best.penalty, best.center) == (3, False)
    assert best.trials_.rmse.is_monotonic_increasing
    assert "shrinkage" not in lc.tune(lc.ItemKNN(shrinkage=5), RATINGS, max_trials=2).trials_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"n_neighbours": [1]}}, "Did you mean 'n_neighbors'"),
        ({"space": {"n_neighbors": 5}}, "must be a list"),
        ({"space": {"n_neighbors": [5, 0]}}, "not 0"),
        ({"metric": "rmse"}, "predicts no ratings"),
    ],
)
def test_a_bad_search_is_refused(options, message):
    with pytest.raises(lc.ParameterError, match=message):
        lc.tune(lc.ItemKNN(), purchases(), **options)


def test_the_command_always_includes_the_baselines(command):
    star_ratings().to_csv("ratings.csv", index=False)

    run = command(
        "evaluate", "ratings.csv", "--model", "user-knn", "--set", "user-knn.n_neighbors=3"
    )

    board = run.frame.set_index("model")
    assert set(board.index) == {"popular", "baseline", "user-knn"}
    assert board.ndcg.is_monotonic_decreasing
    assert (board[["fit_seconds", "score_seconds"]] > 0).all(axis=None)
    expected = lc.evaluate(lc.UserKNN(n_neighbors=3), star_ratings()).rmse.item()
    assert np.isclose(board.rmse["user-knn"], expected)
    assert "Best lists" in run.err
    assert "applies to none" in command("evaluate", "ratings.csv", "--set", "x=1").err


@pytest.mark.parametrize("frame", [star_ratings(), purchases()], ids=["ratings", "counts"])
def test_the_report_has_the_figures_and_keeps_names_as_text(frame, tmp_path):
    evaluation = lc.Evaluation.run(
        {"<script>x</script> $a$": "item-knn", "plain": "popular"}, frame
    )

    evaluation.report(tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text()
    assert f"{evaluation.leaderboard().ndcg['plain']:.4f}" in page
    assert page.count("<img") == (2 if "rating" in frame else 1)
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page
