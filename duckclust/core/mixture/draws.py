"""Random numbers for starts, as a pure function of the seed."""

import numpy as np
from scipy import special

from duckclust.core.arrays import Floats
from duckclust.core.kernels.rng import uniforms


def normals(seed: int, *shape: int) -> Floats:
    """Standard normal draws."""
    return special.ndtri(draws(seed, *shape))


def draws(seed: int, *shape: int) -> Floats:
    """Uniform draws between 0 and 1."""
    return uniforms(seed % 2**63, 1, np.arange(np.prod(shape))).reshape(shape)
