"""Hashing, and random numbers that are a pure function of a seed and a counter."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline, kernel


@inline
def mix(state: int, word: int) -> int:
    """Stir a word into a hash, with the finaliser of SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = (np.uint64(state) + np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(word)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))  # type: ignore[return-value]


@inline
def uniform(seed: int, counter: int) -> float:
    """A number strictly between 0 and 1."""
    return ((mix(mix(0, seed), counter) & (2**52 - 1)) + 0.5) / 2.0**52


@kernel
def uniforms(seed: int, streams: int, counters: Ints) -> Floats:
    """The draws with these numbers from several independent streams, one stream a row."""
    out = np.empty((streams, len(counters)))
    for stream in range(streams):
        for i in range(len(counters)):
            out[stream, i] = uniform(mix(mix(1, seed), stream), counters[i])
    return out
