"""Speeding up a slow fixed-point iteration (Anderson, 1965)."""

from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Floats


def mixed(images: Sequence[Floats], moves: Sequence[Floats]) -> Floats:
    """Return the mix of the last few results under which their moves most nearly cancel."""
    flat = np.array([move.ravel() for move in moves])
    lengths = np.linalg.norm(flat, axis=1)
    if not lengths.all():
        return images[-1]
    flat, sizes = flat / lengths[:, None], lengths[-1] / lengths
    shares = sizes * np.linalg.solve(flat @ flat.T + 1e-12 * np.eye(len(sizes)), sizes)
    return np.tensordot(shares / shares.sum(), images, 1)
