from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from geometry import assert_labels_hold
from hypothesis import given, settings
from hypothesis import strategies as st

import lacunar as lc
from lacunar.report import style
from lacunar.report.wording import shortened


def check(figure, points, least):
    """Hold a figure's labels to `points`, a frame of coordinates by name."""
    figure.draw_without_rendering()
    (ax,) = figure.axes
    pixels = ax.transData.transform
    dots = np.vstack([line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"])
    leaders = {tuple(ln.get_xydata()[1]): ln.get_xydata() for ln in ax.lines if ln.get_lw() == 0.6}
    lines = [leaders.get(tuple(text.get_position())) for text in ax.texts]
    assert len(ax.texts) >= least
    assert_labels_hold(
        pixels(points.loc[[text.get_text() for text in ax.texts]]),
        [text.get_window_extent().extents for text in ax.texts],
        [None if line is None else pixels(line) for line in lines],
        pixels(dots),
    )


@pytest.mark.parametrize("device", [nullcontext, style.for_phone], ids=["desk", "phone"])
def test_labels_hold_to_their_dots_on_a_crowded_sparse_map(device):
    fit = lc.SparseCA(sparse="columns", n_nonzero_columns=50).fit(lc.example("state-of-the-union"))

    with device():
        figure = fit.plot("map")

    check(figure, pd.concat(fit.coordinates()), 55 if device is nullcontext else 12)


def test_near_twins_are_both_named_and_not_swapped():
    counts = pd.DataFrame(
        [[156, 14, 2, 4], [150, 15, 3, 4], [10, 11, 53, 66], [0, 3, 160, 2], [0, 1, 6, 153]],
        ["Laundry", "Main_meal", "Insurance", "Repairs", "Holidays"],
        ["Wife", "Alternating", "Husband", "Jointly"],
    )
    fit = lc.CA().fit(counts)

    check(fit.plot("map"), pd.concat(fit.coordinates()), 9)


def test_long_labels_keep_what_tells_them_apart():
    question = "How satisfied were you, all in all, with the {} of your last order?={}"
    labels = [question.format(q, a) for q in ("price", "delivery") for a in ("Very", "Hardly")]

    cut = shortened(labels, 32)

    assert [("price" in text, text.endswith("=Very")) for text in cut] == [
        (q, a) for q in (True, False) for a in (True, False)
    ]
    assert max(map(len, cut)) <= 32


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(["a" * 15, "b", " c", "=d"]), min_size=1).map("".join)))
def test_cutting_never_makes_two_labels_alike(labels):
    labels = list({label.strip() for label in labels})

    assert len(set(shortened(labels, 20))) == len(labels)


def test_groups_never_share_a_colour():
    assert len({style.colour_of(k) for k in range(1, 101)}) == 100
