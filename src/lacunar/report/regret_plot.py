"""How the regret of bandit policies grows."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from lacunar.report import style
from lacunar.runtime.errors import counted


def regret_curves(curves: pd.DataFrame, ranking: list[str], n_runs: int) -> Figure:
    """Draw each policy's mean regret so far, in the band that holds 80% of its runs."""
    figure = style.new_figure(8.4, 4.8)
    ax = figure.add_subplot()
    colours = {name: style.colour_of(k) for k, name in enumerate(curves["policy"].unique(), 1)}
    lines, names = [], []
    for name in ranking[::-1]:  # The legend is in the order of the curves' ends.
        curve, colour = curves[curves["policy"] == name], colours[name]
        rounds, regret, low, high = ([0, *curve[f]] for f in ("round", "regret", "low", "high"))
        ax.fill_between(rounds, low, high, color=colour, alpha=0.12, linewidth=0)
        lines += ax.plot(rounds, regret, color=colour, linewidth=1.8)
        names.append(f"{style.shown(name)}: {regret[-1]:,.{0 if regret[-1] >= 100 else 1}f}")
    key = ax.legend(lines, names, loc="upper left", frameon=False, fontsize=9.5)
    for text in key.get_texts():
        text.set(color=style.INK, **style.literal())
    style.tidy(
        ax, "The reward lost by not knowing the best arm", "Round", "Regret so far", grid="y"
    )
    ax.set(xlim=(0, curves["round"].max()), ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    style.footnote(
        figure, f"The mean of {counted(n_runs, 'run')}, in the band that holds 80% of them."
    )
    return figure
