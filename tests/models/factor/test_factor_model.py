import numpy as np
import pytest
from samples import purchases

from lacunar.estimator.factor_model import FactorModel


class Projected(FactorModel):
    def _fit(self, table):
        self.column_factors_ = np.linalg.svd(table.to_scipy().toarray())[2][:3].T
        self.row_factors_ = self._fold_in(table.cells)

    def _fold_in(self, histories):
        return histories.to_scipy() @ self.column_factors_


def test_a_fit_and_a_fold_in_make_a_whole_recommender():
    model = Projected().fit(purchases()).record("new", "i001").record("u001", "novelty")

    lists = model.recommend("new", 3)

    assert list(lists.item) == list(model.recommend(history=["i001"], n=3).item)
    assert model.predict("new", lists.item) == pytest.approx(lists.score, abs=1e-5)
    assert model.explain("new", lists.item[0]).contribution.sum() == pytest.approx(
        lists.score[0], abs=1e-5
    )
    assert model.predict("u001", "novelty") == 0
    assert len(model.similar("i001", 2)) == 2
