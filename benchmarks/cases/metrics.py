"""Cosine k-means, and the haversine distance."""

import numpy as np

from benchmarks.harness import Case, Data, Peer

RADIUS = 6_371_008.8
# The blobs become towns on both sides of the date line, a few hundred kilometres wide.
PLACES = "UPDATE t SET x0 = x0 / 2 - 17, x1 = (x1 / 2 + 360) % 360 - 180"
OPTIONS = "{features}, metric := 'haversine'"


def sklearn_directions(starts: int):
    def run(peer: Peer):
        from sklearn.cluster import KMeans
        from sklearn.preprocessing import normalize

        [x] = peer.fetch()
        with peer.fitting():
            model = KMeans(peer.data.k, n_init=starts, random_state=0).fit(unit := normalize(x, copy=False))
        peer.hand_back(cluster=model.labels_)
        return unit, normalize(model.cluster_centers_)

    return run


def cosine_loss(ours, theirs) -> str:
    unit, centers = theirs
    return f"loss x{ours.sum('cluster_distance').fetchall()[0][0] / (1 - (unit @ centers.T).max(axis=1)).sum():.4f}"


def sklearn_dbscan(peer: Peer):
    from sklearn.cluster import DBSCAN

    [x] = peer.fetch()
    with peer.fitting():
        found = DBSCAN(4000 / RADIUS, min_samples=10, metric="haversine", n_jobs=-1).fit(np.radians(x))
    peer.hand_back(cluster=found.labels_)
    return found.core_sample_indices_


def same_core(ours, theirs) -> str:
    core = np.flatnonzero(ours.fetchnumpy()["cluster_role"] == "core")
    return f"{len(np.setxor1d(core, theirs))} of {len(core):,} core rows differ"


def sklearn_neighbors(peer: Peer):
    from sklearn.neighbors import NearestNeighbors

    [x] = peer.fetch()
    with peer.fitting():
        search = NearestNeighbors(n_neighbors=5, metric="haversine", n_jobs=-1).fit(np.radians(x))
        distances = RADIUS * search.kneighbors()[0][:, -1]
    peer.hand_back(distance=distances)
    return distances


def same_metres(ours, theirs) -> str:
    return f"differs by {np.abs(ours.fetchnumpy()['knn_distance'] - theirs).max():.0e} m"


def sklearn_pairs(peer: Peer):
    from sklearn.metrics.pairwise import haversine_distances

    [x] = peer.fetch()
    with peer.fitting():
        a, b = np.triu_indices(len(x), 1)
        distances = RADIUS * haversine_distances(np.radians(x))[a, b]
    peer.hand_back(per_row=False, a=a, b=b, distance=distances)


def fasterpam(peer: Peer):
    import kmedoids
    from sklearn.metrics.pairwise import haversine_distances

    [x] = peer.fetch()
    with peer.fitting():
        found = kmedoids.fasterpam(haversine_distances(np.radians(x)), peer.data.k, random_state=0)
    peer.hand_back(cluster=found.labels)
    return RADIUS * found.loss


def medoids_loss(ours, theirs) -> str:
    return f"loss x{ours.sum('cluster_distance').fetchall()[0][0] / theirs:.4f}"


def on_places(function: str, n: int, arguments: str, *peer) -> Case:
    call = f"{function}('t', {arguments}, {OPTIONS})"
    return Case(f"{function}, haversine", Data("blobs", n, 2), call, *peer, setup=PLACES)


def cosine(data: Data, starts: int) -> Case:
    call = f"kmeans('t', {data.k}, {{features}}, starts := {1 if starts == 1 else 'NULL'}, metric := 'cosine')"
    job, peer = ("one start", "scikit-learn") if starts == 1 else ("default", f"scikit-learn, {starts} starts")
    return Case(f"kmeans, cosine, {job}", data, call, peer, sklearn_directions(starts), cosine_loss)


CASES = [
    cosine(Data("blobs", 1_000_000, 16), 1),
    cosine(Data("blobs", 1_000_000, 16), 10),
    on_places("dbscan", 1_000_000, "4000, 10", "scikit-learn", sklearn_dbscan, same_core),
    on_places("knn_distance", 1_000_000, "5", "scikit-learn", sklearn_neighbors, same_metres),
    on_places("distances", 3_000, "NULL", "scikit-learn", sklearn_pairs),
    on_places("kmedoids", 10_000, "8", "scikit-learn, FasterPAM", fasterpam, medoids_loss),
]
