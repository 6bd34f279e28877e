"""Visitors who return: whether they kept their arms, and what each then earned."""

from typing import Literal, NamedTuple

import numpy as np

from lacunar.compute.kernel import Flags, Floats, Indices

PerVisitor = Literal["max", "sum", "mean"]

# Visitors kept their arms if they changed them under this share as often as new draws would have.
# A judgement: it lets an arm be withdrawn, and new draws seldom fall so short.
_FEW_CHANGES = 0.25


class Returns(NamedTuple):
    """The rounds in the order of their visitors, and along that order, which ones go on a visit.

    Attributes
    ----------
    is_return, is_same
        The round's visitor has had an earlier one; and the last of those had the same arm.
    """

    order: Indices
    is_return: Flags
    is_same: Flags


def returns_of(visitors: Indices, arms: Indices) -> Returns:
    """Line up each visitor's rounds, oldest first."""
    order = np.argsort(visitors, kind="stable").astype(np.int32)
    is_return = np.diff(visitors[order], prepend=-1) == 0
    return Returns(order, is_return, is_return & (np.diff(arms[order], prepend=-1) == 0))


def keep_arms(returns: Returns, probabilities: Floats) -> bool:
    """Tell whether visitors kept their arms, or drew again at each return.

    A draw repeats an arm with its probability p, so each repeat stands for (1 - p) / p changes.
    Some logs give a kept arm the probability 1, so that of the draw is taken.
    """
    is_draw = ~returns.is_same
    drawn = probabilities[returns.order][is_draw][np.cumsum(is_draw) - 1]
    logged = probabilities[returns.order]
    chances = np.where(logged == 1, drawn, logged)[returns.is_same]
    n_changes = np.sum(returns.is_return & is_draw)
    return bool(n_changes < _FEW_CHANGES * np.sum((1 - chances) / chances))


def merged(returns: Returns, rewards: Floats, how: PerVisitor) -> tuple[Flags, Floats]:
    """Flag the rounds in which an arm was drawn, and give each the reward of all that kept it."""
    starts = np.flatnonzero(~returns.is_same)
    totals = (np.maximum if how == "max" else np.add).reduceat(rewards[returns.order], starts)
    totals = totals / np.diff(starts, append=len(rewards)) if how == "mean" else totals
    firsts, is_draw = returns.order[starts], np.zeros(len(rewards), np.bool_)
    is_draw[firsts] = True
    return is_draw, totals[np.argsort(firsts)]
