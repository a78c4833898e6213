import numpy as np

from benchmarks.harness import Case, Data, Peer

KINDS = "blobs", "wages"


def pipeline(fit):
    """A peer from a function of the scaled rows that returns the columns to hand back."""

    def run(peer: Peer):
        [x] = peer.scaled()
        with peer.fitting():
            columns = fit(x)
        peer.hand_back(**columns)
        return columns

    return run


def grid_dbscan(x, eps, min_points):
    from dbscan import DBSCAN

    labels, core = DBSCAN(x, eps=eps, min_samples=min_points)
    return {"cluster": labels, "core": core}


def sklearn_dbscan(x, eps, min_points):
    from sklearn.cluster import DBSCAN

    found, core = DBSCAN(eps, min_samples=min_points, n_jobs=-1 if len(x) > 5000 else 1).fit(x), np.zeros(len(x), bool)
    core[found.core_sample_indices_] = True
    return {"cluster": found.labels_, "core": core}


def fast_hdbscan(x, least, min_points):
    from fast_hdbscan import HDBSCAN

    found = HDBSCAN(min_cluster_size=least, min_samples=min_points - 1).fit(x)  # It does not count the row itself.
    return {"cluster": found.labels_, "probability": found.probabilities_}


def scipy_distance(x, k):
    from scipy.spatial import KDTree

    return {"distance": KDTree(x).query(x, [k + 1], workers=-1 if len(x) > 5000 else 1)[0][:, 0]}


def adjusted_rand(ours, theirs, among=slice(None)) -> str:
    from sklearn.metrics import adjusted_rand_score

    labels = ours.select("coalesce(cluster, 0) AS cluster").fetchnumpy()["cluster"]
    return f"adjusted Rand {adjusted_rand_score(labels[among], theirs['cluster'][among]):.4f}"


def same_cores(ours, theirs) -> str:
    core = ours.select("cluster_role = 'core' AS core").fetchnumpy()["core"]
    return f"{np.count_nonzero(core != theirs['core'])} core rows differ, {adjusted_rand(ours, theirs, core)} on them"


def same_distances(ours, theirs) -> str:
    found = ours.select("knn_distance").fetchnumpy()["knn_distance"]
    return f"differs by {np.abs(found - theirs['distance']).max():.0e}"


def dbscan(data: Data, eps: float, min_points: int, target: float, grid: bool = False) -> Case:
    """The `dbscan` package misses core rows above two dimensions, so it is a peer in two only."""
    name, fit = ("dbscan", grid_dbscan) if grid else ("scikit-learn", sklearn_dbscan)
    call = f"dbscan('t', {eps}, {min_points}, {{features}})"
    return Case("dbscan", data, call, name, pipeline(lambda x: fit(x, eps, min_points)), same_cores, target)


def hdbscan(data: Data, least: int, target: float) -> Case:
    call, peer = f"hdbscan('t', {least}, {{features}}, 10)", pipeline(lambda x: fast_hdbscan(x, least, 10))
    return Case("hdbscan", data, call, "fast_hdbscan", peer, adjusted_rand, target)


def knn_distance(data: Data, target: float) -> Case:
    call, peer = "knn_distance('t', 9, {features})", pipeline(lambda x: scipy_distance(x, 9))
    return Case("knn_distance", data, call, "SciPy", peer, same_distances, target)


CASES = [
    *(dbscan(Data(kind, 1_000_000, 2), 0.01, 10, 2, grid=True) for kind in KINDS),
    dbscan(Data("blobs", 200_000, 8), 0.6, 16, 10),
    dbscan(Data("wages", 200_000, 8), 0.5, 16, 10),
    dbscan(Data("blobs", 30_000, 4), 0.3, 8, 2),
    dbscan(Data("blobs", 1_000, 4), 0.6, 5, 1),
    *(hdbscan(Data(kind, 200_000, 4), 100, 3) for kind in KINDS),
    hdbscan(Data("blobs", 20_000, 8), 50, 2),
    hdbscan(Data("blobs", 1_000, 4), 15, 1),
    *(knn_distance(Data(kind, 200_000, 4), 2) for kind in KINDS),
    knn_distance(Data("blobs", 20_000, 8), 2),
    knn_distance(Data("blobs", 1_000, 4), 1),
]
