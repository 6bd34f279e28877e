"""Anderson (1965) acceleration of a fixed-point iteration x ← f(x)."""

from collections.abc import Sequence

import numpy as np

from lacunar.compute.kernel import Floats


def mixed(images: Sequence[Floats], moves: Sequence[Floats]) -> Floats:
    """Return Σ a f(x), with Σ a = 1 and ‖Σ a (f(x) - x)‖ least. `moves` are the f(x) - x."""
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
