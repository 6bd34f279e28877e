import pytest
from samples import star_ratings

import lacunar as lc

TITLES = {"i001": "Matrix, The (1999)", "i002": "Heat (1995)", "i003": "Heat (1972)"}


@pytest.fixture(scope="module")
def model():
    return lc.SoftImpute().fit(lc.read(star_ratings(), titles=TITLES))


@pytest.mark.parametrize("name", ["i001", "Matrix, The (1999)", "the  matrix", "MATRIX, THE"])
def test_an_item_is_found_by_label_or_title(model, name):
    assert model.audience(name, n=1).iloc[0][["item", "title"]].tolist() == ["i001", TITLES["i001"]]


def test_a_shared_title_is_refused_with_the_ids(model):
    assert model.similar("heat (1972)").reference[0] == "i003"
    with pytest.raises(lc.UnknownLabelError, match=r"i002: Heat \(1995\).*i003: Heat \(1972\)"):
        model.recommend(history={"Heat": 5})


def test_titles_survive_saving_and_can_be_replaced(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = lc.load(tmp_path / "m")

    assert loaded.explain(item="i005", history=["i002"]).title.dropna().tolist() == ["Heat (1995)"]
    assert loaded.set_titles({"i002": "Up"}).recommend("x", allow=["Up"]).title[0] == "Up"
