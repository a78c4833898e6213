"""What sets the bottom-up linkages apart, in the form that kernels take."""

from typing import NamedTuple

from duckclust.core.kernels.distance import Metric
from duckclust.core.kernels.jit import inline

LINKAGES = ("ward", "single", "complete", "average", "weighted", "centroid", "median", "divisive")
EUCLIDEAN_ONLY = ("ward", "centroid", "median", "divisive")  # They are defined by means.
OVER_PAIRS = ("complete", "average", "weighted")


class Rule(NamedTuple):
    """A merge costs the rdist between the centres, unless a flag says otherwise."""

    ward: bool  # That rdist times the harmonic mean of the masses (Ward, 1963).
    over_pairs: bool  # The mean over all pairs of rows.
    farthest: bool  # The greatest over those pairs, not the mean.
    halves: bool  # Both sides count equally in their union, whatever their masses.
    root: bool  # Each pair counts with the root of its rdist, so that costs are distances.
    spreads: bool  # Both clusters' variances can be added to the centres' rdist, and it stays a lower bound.
    l1: bool

    @classmethod
    def of(cls, linkage: str, metric: Metric) -> "Rule":
        over_pairs, farthest = linkage in OVER_PAIRS, linkage == "complete"
        root = over_pairs and metric.root and not farthest
        spreads = over_pairs and not root and not metric.l1
        halves = linkage in ("weighted", "median")
        return cls(linkage == "ward", over_pairs, farthest, halves, root, spreads, metric.l1)


@inline
def shares(rule: Rule, a: float, b: float) -> tuple[float, float]:
    """How much two clusters of these masses count in their union."""
    return (0.5, 0.5) if rule.halves else (a / (a + b), b / (a + b))
