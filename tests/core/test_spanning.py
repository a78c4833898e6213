"""The k-d tree and the spanning tree, against brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from duckclust.core.cluster import wide, wide_spanning
from duckclust.core.cluster.forest import Reach
from duckclust.core.cluster.neighbors import Cloud
from duckclust.core.cluster.spanning import spanning_tree
from duckclust.core.kernels import kdtree, threads
from duckclust.core.kernels.distance import METRICS

SHAPES = {
    "normal": lambda rng, n, d: rng.normal(size=(n, d)),
    "lattice": lambda rng, n, d: rng.integers(2 + int(n ** (1 / d)), size=(n, d)).astype(float),
    "heavy tails": lambda rng, n, d: np.exp(rng.normal(0, 20, (n, d))),
    "islands": lambda rng, n, d: np.round(rng.normal(size=(n, d)), 1) + 50 * rng.integers(3, size=(n, 1)),
}


def kruskal(rdists):
    a, b = np.triu_indices(len(rdists), 1)
    component, edges = np.arange(len(rdists)), []
    for e in np.argsort(rdists[a, b], kind="stable"):
        if component[a[e]] != component[b[e]]:
            component[component == component[a[e]]] = component[b[e]]
            edges.append((a[e], b[e], rdists[a[e], b[e]]))
    return edges


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 32, 33, 3000])
def test_boxes_are_tight_and_leaves_cover_the_rows(shape, n):
    x = SHAPES[shape](np.random.default_rng(n), n, 3)
    x[: n // 3] = x[0]
    tree = kdtree.build(x)
    assert np.array_equal(tree.columns[:, :n].T, x[tree.order]) and sorted(tree.order) == list(range(n))
    assert [0, *tree.stop[tree.leaves]] == [*tree.start[tree.leaves], n]
    least = kdtree.least_by_node(tree, tree.columns[0])
    for node in np.flatnonzero(tree.stop > tree.start):
        inside = x[tree.order[tree.start[node] : tree.stop[node]]]
        assert np.array_equal(tree.boxes[node // 8, :, :, node % 8], [inside.min(axis=0), inside.max(axis=0)])
        assert least[node] == inside[:, 0].min()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "d"), [(1, 2), (2, 1), (30, 2), (400, 1), (500, 2), (400, 5)])
@pytest.mark.parametrize(("metric", "k"), [("euclidean", 0), ("manhattan", 0), ("euclidean", 6)])
def test_the_tree_is_kruskals_ties_included(shape, n, d, metric, k):
    x = np.unique(SHAPES[shape](np.random.default_rng(n + d), n, d), axis=0)
    rdists = cdist(x, x, "sqeuclidean" if metric == "euclidean" else "cityblock")
    core = np.sort(rdists)[:, min(k, len(x) - 1)].copy()
    a, b, rdist = spanning_tree(x, METRICS[metric], Reach.plain(core) if k else None)
    assert list(zip(a, b, rdist, strict=True)) == kruskal(np.maximum(rdists, np.maximum.outer(core, core)))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("listed", "k"), [(2, 0), (3, 6), (32, 6)])
def test_so_is_that_of_wide_rows(shape, listed, k, monkeypatch):
    """Whole numbers, whose rdists are exact in any order, and too many digits for the screen."""
    monkeypatch.setattr(wide_spanning, "LISTED", listed)
    monkeypatch.setattr(wide, "_TILE", 64)
    x = np.unique(np.round(np.minimum(SHAPES[shape](np.random.default_rng(k), 300, 27), 1e6) * 3), axis=0)
    rdists = cdist(x, x, "sqeuclidean")
    core = np.sort(rdists)[:, k].copy()
    reach = Cloud.of(x, METRICS["euclidean"]).reach(k + 1)
    a, b, rdist = spanning_tree(x, METRICS["euclidean"], reach if k else None)
    assert list(zip(a, b, rdist, strict=True)) == kruskal(np.maximum(rdists, np.maximum.outer(core, core)))


def test_threads_do_not_change_the_tree():
    x = np.unique(SHAPES["lattice"](np.random.default_rng(0), 60_000, 3), axis=0)
    alone = spanning_tree(x, METRICS["euclidean"])
    with threads.working(threads.Work(8)):
        assert np.array_equal(spanning_tree(x, METRICS["euclidean"]), alone)
