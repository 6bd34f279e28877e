"""Speeding up a slow fixed-point iteration (Anderson, 1965)."""

from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Floats


def mixed(images: Sequence[Floats], moves: Sequence[Floats]) -> Floats:
    """Return the mix of the last few results under which their moves most nearly cancel."""
    if len(images) == 1:
        return images[0]
    flat = np.array([move.ravel() for move in moves])
    products = flat @ flat.T
    lengths = np.sqrt(products.diagonal())
    if not lengths.all():
        return images[-1]
    cosines, sizes = products / lengths / lengths[:, None], lengths[-1] / lengths
    cosines.flat[:: len(sizes) + 1] += 1e-12
    shares = sizes * np.linalg.solve(cosines, sizes)
    mix: Floats = shares / shares.sum() @ np.reshape(images, flat.shape)
    return mix.reshape(images[-1].shape)
