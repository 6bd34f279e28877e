"""Multiple correspondence analysis of a large survey."""

import os

import numpy as np

from benchmarks import tables
from benchmarks.harness import Side, job, race

N_AXES = 5


def synthetic_survey(n_lines, n_questions=40):
    """Make answers on five-point scales that follow three opinions, with 2% of no answer."""
    import pandas as pd

    random = np.random.default_rng(0)
    opinions = random.normal(size=(n_lines, 3))
    words = np.array(["never", "rarely", "sometimes", "often", "always", "no answer"])
    answers = {}
    for k in range(n_questions):
        leaning = opinions[:, k % 3] * random.uniform(0.5, 1.2) + random.normal(size=n_lines)
        codes = np.digitize(leaning + random.normal(0, 0.5), [-2, -0.6, 0.6, 2])
        answers[f"q{k + 1}"] = words[np.where(random.random(n_lines) < 0.02, 5, codes)]
    return pd.DataFrame({**answers, "weight": random.lognormal(-0.1, 0.45, n_lines)})


def read_survey(path):
    """Return the answers as categories, which is what R's factors are."""
    import pandas as pd

    frame = pd.read_csv(path)
    return frame.astype(dict.fromkeys(frame.columns[:-1], "category"))


def our_mca(path, n_axes):
    import lacunar as lc

    frame = read_survey(path)

    def call():
        mca = lc.MCA(n_components=int(n_axes), weights="weight", passive_categories="auto").fit(
            frame
        )
        # What FactoMineR's call returns too.
        results = mca.row_coordinates_, mca.row_contributions_, mca.row_cos2_, mca.test_values_
        results += mca.column_coordinates_, mca.column_cos2_, mca.correlation_ratios_
        return {"eigenvalues": mca.eigenvalues_, "first": [frame.iloc[0] for frame in results]}

    return call


def exact_eigenvalues(frame, n_axes):
    """Decompose the weighted covariance of the common categories, in plain NumPy."""
    import pandas as pd

    weights = frame["weight"].to_numpy() / frame["weight"].sum()
    chosen = pd.get_dummies(frame.drop(columns="weight")).to_numpy(float)
    shares = weights @ chosen
    chosen, shares = chosen[:, shares >= 0.05], shares[shares >= 0.05]
    burt = chosen.T @ (chosen * weights[:, None]) - np.outer(shares, shares)
    scaled = burt / np.sqrt(np.outer(shares, shares)) / (frame.shape[1] - 1)
    return np.linalg.eigvalsh(scaled)[::-1][:n_axes]


@job("mca")
def mca():
    """MCA of 100,000 x 40 with weights and passive categories, 5 axes. SHRINK=10 tries a tenth."""
    n_lines = 100_000 // int(os.getenv("SHRINK", "1"))
    path = tables.cached(
        f"survey-{n_lines}.csv", lambda path: synthetic_survey(n_lines).to_csv(path, index=False)
    )
    exact = exact_eigenvalues(read_survey(path), N_AXES)

    def error(answer):
        return max(np.abs(answer["eigenvalues"] / exact - 1).max(), 1e-10)  # Below that, a tie.

    peers = [Side("FactoMineR", "mca.R", "r-factominer")]
    race(Side("lacunar", our_mca), peers, (path, N_AXES), judge=error, measure="eigenvalue error")
