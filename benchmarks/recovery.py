"""Draw how well Soft-Impute recovers a low-rank matrix: `python -m benchmarks.recovery`."""

import warnings

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.ticker import PercentFormatter

import lacunar as lc
from benchmarks.environments import ROOT
from lacunar.report import style
from lacunar.report.saving import save_figure

SIZE, N_DRAWS = 100, 3
RANKS, SHARES = np.arange(2, 31, 4), np.linspace(0.1, 0.9, 9)
PENALTY = 2e-3  # In top singular values. Near 0, Soft-Impute minimises the nuclear norm alone.


def relative_error(rank, share, seed):
    """Return the error on the hidden cells of a noiseless matrix, over their size."""
    random = np.random.default_rng([rank, seed])
    full = random.normal(size=(SIZE, rank)) @ random.normal(size=(rank, SIZE))
    hidden = random.random(full.shape) > share
    penalty = PENALTY * np.linalg.norm(np.where(hidden, 0, full), 2)
    model = lc.SoftImpute(penalty=penalty, center=False, tol=1e-5, n_threads=1)
    filled = model.fit(np.where(hidden, np.nan, full)).complete()
    return np.linalg.norm((filled - full)[hidden]) / np.linalg.norm(full[hidden])


def draw(errors):
    figure = style.new_figure(7.5, 4.6)
    ax = figure.add_subplot()
    mesh = ax.pcolormesh(RANKS, SHARES, errors, cmap="Blues_r", norm=LogNorm(3e-3, 1))
    ranks = np.linspace(0, RANKS[-1] + 2)
    for times, line in (1, ":"), (2, "--"), (3, "-"):
        shares = times * ranks * (2 * SIZE - ranks) / SIZE**2
        ax.plot(ranks, shares, line, color=style.ORANGE, label=f"{times} for each free parameter")
    ax.set(xticks=RANKS, ylim=(0.05, 0.95))
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    style.tidy(ax, f"Soft-Impute on {SIZE} x {SIZE} matrices", "Rank", "Cells observed")
    ax.legend(title="Observed cells", loc="lower right", fontsize=9, title_fontsize=9)
    bar = figure.colorbar(mesh, ticks=[0.01, 0.1, 1], format=PercentFormatter(1, 0))
    bar.set_label("Relative error on the hidden cells", size=9.5, color=style.INK)
    return figure


def main():
    warnings.simplefilter("ignore", lc.ConvergenceWarning)
    errors = np.array(
        [
            [np.median([relative_error(k, share, seed) for seed in range(N_DRAWS)]) for k in RANKS]
            for share in SHARES
        ]
    )
    print(np.array2string(errors, precision=3, suppress_small=True))
    save_figure(draw(errors), ROOT / "docs" / "images" / "recovery.png")


if __name__ == "__main__":
    main()
