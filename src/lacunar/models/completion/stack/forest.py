"""Extremely randomised trees (Geurts et al., 2006), grown by scikit-learn and kept as arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lacunar.compute.kernel import Floats, Indices, Offsets
from lacunar.runtime.threads import spans

# Judgements. The first few trees show whether the others are worth growing.
_N_TREES, _N_FIRST, _LEAST_EVIDENCE = 30, 10, 1.0
_BAG, _FEATURES, _LEAF = 0.7, 0.4, 4
_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class Forest:
    """The nodes of all the trees, with each child after its parent.

    Attributes
    ----------
    children
        The node to go to at or below the threshold, and above it. A leaf has -1.
    values
        What each node predicts.
    """

    roots: Indices
    children: Indices
    features: Indices
    thresholds: Floats
    values: Floats

    @classmethod
    def grow(
        cls,
        inputs: Floats,
        targets: Floats,
        weights: Floats,
        blocks: Offsets,
        random: np.random.Generator,
    ) -> tuple[Self | None, Floats]:
        """Return a forest, or None if it does no better than 0, and its held-out guesses.

        A tree leaves out whole `blocks`, since neighbouring cells share their errors.
        """
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor

        inputs, n_blocks = np.ascontiguousarray(inputs, np.float32), int(blocks.max()) + 1
        sums, counts = np.zeros(targets.shape), np.zeros((len(targets), 1))
        # Each block is left out of the same share of every ten trees.
        turns = np.argsort(random.random((_N_TREES // _N_FIRST, _N_FIRST, n_blocks)), axis=1)
        seeds = np.random.RandomState(random.integers(2**31))
        leaf, trees = max(_LEAF, targets.size // 20_000), list[Any]()
        for is_in in (turns < _BAG * _N_FIRST).reshape(_N_TREES, -1)[:, blocks]:
            if not is_in.any():
                return None, 0 * targets
            tree = ExtraTreeRegressor(
                min_samples_leaf=leaf, max_features=_FEATURES, random_state=seeds
            )
            with config_context(skip_parameter_validation=True):
                tree.fit(inputs[is_in], targets[is_in], weights[is_in], check_input=False)
            trees.append(tree.tree_)
            sums[~is_in] += tree.tree_.value[tree.tree_.apply(inputs[~is_in]), :, 0]
            counts[~is_in] += 1
            if len(trees) == _N_FIRST:
                gains = weights * (sums / counts * targets).sum(axis=1)
                if gains.sum() <= _LEAST_EVIDENCE * np.linalg.norm(gains):
                    return None, 0 * targets
        return cls.of(trees), sums / counts

    @classmethod
    def of(cls, trees: list[Any]) -> Self:
        """Copy the `tree_` of each of scikit-learn's regressors."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        children = np.vstack([np.column_stack([t.children_left, t.children_right]) for t in trees])
        return cls(
            roots,
            np.where(children < 0, -1, children + roots.repeat(sizes)[:, None]).astype(np.int32),
            np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.vstack([tree.value[:, :, 0] for tree in trees]).astype(np.float32),
        )

    def predict(self, inputs: Floats) -> Floats:
        """Return the mean of the trees."""
        out = np.zeros((len(inputs), self.values.shape[1]))
        for rows in spans(len(inputs), _ROWS_AT_ONCE):
            for leaves in self._leaves(np.ascontiguousarray(inputs[rows], np.float32)):
                out[rows] += self.values[leaves]
        return out / len(self.roots)

    def is_coherent(self, n_inputs: int, n_targets: int) -> bool:
        """Say whether every path ends in a leaf, and reads only inputs that exist."""
        n = len(self.features)
        shapes = self.children.shape, self.features.shape, self.thresholds.shape, self.values.shape
        if shapes != ((n, 2), (n,), (n,), (n, n_targets)) or not self.roots.size:
            return False
        is_forward = (self.children > np.arange(n)[:, None]) & (self.children < n)
        return bool(
            ((self.children == -1).all(axis=1) | is_forward.all(axis=1)).all()
            and ((self.roots >= 0) & (self.roots < n)).all()
            and ((self.features >= 0) & (self.features < n_inputs)).all()
            and np.isfinite(self.values).all()
        )

    def _leaves(self, inputs: Floats) -> NDArray[np.int32]:
        leaves, children = self.roots.repeat(len(inputs)), self.children.ravel()
        starts = np.tile(np.arange(len(inputs)) * inputs.shape[1], len(self.roots))
        paths, nodes = np.arange(len(leaves)), leaves
        while len(paths):
            is_above = inputs.take(starts + self.features.take(nodes)) > self.thresholds.take(nodes)
            nodes = children.take(2 * nodes + is_above)
            going = np.flatnonzero(nodes >= 0)
            paths, nodes, starts = paths.take(going), nodes.take(going), starts.take(going)
            leaves[paths] = nodes
        return leaves.reshape(len(self.roots), -1)
