import functools

import numpy as np

from benchmarks.harness import Case, Data, Peer

K = 8
KINDS = "blobs", "wages"


def cut(tree: np.ndarray) -> np.ndarray:
    """Exactly K clusters. SciPy's `cut_tree` is quadratic, so `fcluster` cuts by step instead."""
    from scipy.cluster.hierarchy import fcluster

    return fcluster(np.column_stack([tree[:, :2], np.arange(len(tree)), tree[:, 3]]), len(tree) - K + 0.5, "distance")


def fastcluster_tree(x: np.ndarray, linkage: str) -> np.ndarray:
    import fastcluster

    return (fastcluster.linkage_vector if linkage in ("ward", "centroid", "median") else fastcluster.linkage)(
        x, linkage
    )


def fastcluster_labels(peer: Peer, linkage: str):
    [x] = peer.scaled()
    with peer.fitting():
        labels = cut(fastcluster_tree(x, linkage))
    peer.hand_back(cluster=labels)
    return labels


def fastcluster_merges(peer: Peer):
    [x] = peer.scaled()
    with peer.fitting():
        tree = fastcluster_tree(x, "ward")
    peer.hand_back(per_row=False, **dict(zip(("a", "b", "height", "size"), tree.T.copy(), strict=True)))
    return tree[:, 2]


def quitefastmst_labels(peer: Peer):
    from quitefastmst import mst_euclid
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    [x] = peer.scaled()
    with peer.fitting():
        edges = mst_euclid(x)[1][: 1 - K]
    labels = connected_components(coo_array((np.ones(len(edges)), edges.T), (len(x), len(x))), directed=False)[1]
    peer.hand_back(cluster=labels)
    return labels


def bisecting_labels(peer: Peer):
    from sklearn.cluster import BisectingKMeans

    [x] = peer.scaled()
    with peer.fitting():
        found = BisectingKMeans(K, random_state=0).fit(x)
    peer.hand_back(cluster=found.labels_)
    return x, found.inertia_


def scipy_distances(peer: Peer):
    from scipy.spatial.distance import pdist

    [x] = peer.scaled()
    with peer.fitting():
        (a, b), distance = np.triu_indices(len(x), 1), pdist(x)
    peer.hand_back(per_row=False, id_a=a, id_b=b, distance=distance)
    return distance


def scipy_cut(peer: Peer):
    side = "coalesce({0}_id - 1, {0}_step + count(*) OVER ())::DOUBLE".format
    got = peer.con.sql(f"SELECT {side('left')}, {side('right')}, height, size FROM tree ORDER BY step").fetchnumpy()
    with peer.fitting():
        labels = cut(np.column_stack(list(got.values())))
    peer.hand_back(per_row=False, id=np.arange(len(labels)) + 1, cluster=labels)
    return labels


def same_clusters(ours, theirs) -> str:
    """Below 1 only where ties allow another tree."""
    from sklearn.metrics import adjusted_rand_score

    return f"adjusted Rand {adjusted_rand_score(ours.select('cluster').fetchnumpy()['cluster'], theirs):.3f}"


def same_numbers(ours, theirs, name: str) -> str:
    return f"differs by {np.abs(ours.select(name).fetchnumpy()[name] - theirs).max():.0e}"


def inertia(ours, theirs) -> str:
    (x, peers), labels = theirs, ours.select("cluster").fetchnumpy()["cluster"]
    return (
        f"inertia x{sum(x[labels == c].var(axis=0).sum() * (labels == c).sum() for c in range(1, K + 1)) / peers:.3f}"
    )


def hclust(linkage: str, kind: str, n: int, d: int, target: float) -> Case:
    peer = {
        "single": ("quitefastmst", quitefastmst_labels, same_clusters),
        "divisive": ("scikit-learn, bisecting", bisecting_labels, inertia),
    }.get(linkage, ("fastcluster", functools.partial(fastcluster_labels, linkage=linkage), same_clusters))
    call = f"hclust('t', {K}, {{features}}, linkage := '{linkage}')"
    return Case(f"hclust, {linkage}", Data(kind, n, d), call, *peer, target)


def merges(n: int, target: float) -> Case:
    call, quality = "hclust('t', output := 'merges')", functools.partial(same_numbers, name="height")
    return Case("hclust, ward merges", Data("blobs", n, 8), call, "fastcluster", fastcluster_merges, quality, target)


def cut_tree(n: int, target: float) -> Case:
    call, setup = f"cut_tree('tree', {K})", "CREATE TABLE tree AS FROM hclust('t', output := 'merges')"
    return Case("cut_tree", Data("blobs", n, 2), call, "SciPy", scipy_cut, same_clusters, target, setup)


def distances(n: int, target: float) -> Case:
    quality = functools.partial(same_numbers, name="distance")
    return Case("distances", Data("blobs", n, 8), "distances('t')", "SciPy", scipy_distances, quality, target)


CASES = [
    *(hclust("ward", kind, n, d, target) for kind in KINDS for n, d, target in ((100_000, 2, 50), (20_000, 8, 5))),
    *(hclust(name, kind, 20_000, d, 5) for name in ("complete", "average") for kind in KINDS for d in (2, 8)),
    *(hclust("single", kind, 100_000, d, 2) for kind in KINDS for d in (2, 8)),
    *(hclust(name, kind, 20_000, 8, 2) for name in ("weighted", "centroid", "median") for kind in KINDS),
    *(hclust("divisive", kind, 200_000, 8, 2) for kind in KINDS),
    *(hclust(name, "blobs", 10_000, 32, 2) for name in ("ward", "average", "centroid")),
    *(hclust(name, "blobs", 1_000, 8, 1) for name in ("ward", "single", "average", "divisive")),
    merges(20_000, 5),
    merges(1_000, 1),
    cut_tree(200_000, 2),
    cut_tree(1_000, 1),
    distances(1_000, 1),
    distances(3_000, 2),
]
