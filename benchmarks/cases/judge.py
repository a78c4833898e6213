import numpy as np

from benchmarks.harness import Case, Data, Peer


def genieclust_silhouette(peer: Peer):
    from genieclust.cluster_validity import silhouette_index

    x, labels = peer.scaled("label")
    with peer.fitting():
        mean = silhouette_index(x, np.unique(labels, return_inverse=True)[1])
    peer.hand_back(per_row=False, silhouette=[mean])
    return mean


def peer_indices(peer: Peer):
    from genieclust.cluster_validity import silhouette_index
    from sklearn.metrics import calinski_harabasz_score, davies_bouldin_score

    x, labels = peer.scaled("label")
    labels = np.unique(labels, return_inverse=True)[1]
    with peer.fitting():
        found = [index(x, labels) for index in (silhouette_index, calinski_harabasz_score, davies_bouldin_score)]
    peer.hand_back(per_row=False, indices=found)
    return found[0]


def same_silhouette(ours, theirs) -> str:
    return f"differs by {abs(ours.avg('silhouette').fetchall()[0][0] - theirs):.0e}"


def silhouette(kind: str, n: int, d: int, target: float) -> Case:
    data, call = Data(kind, n, d, 5, ("label",)), "silhouette('t', {features}, 'label')"
    return Case("silhouette", data, call, "genieclust", genieclust_silhouette, same_silhouette, target)


def quality(n: int, target: float) -> Case:
    data, call = Data("blobs", n, 8, 5, ("label",)), "cluster_quality('t', {features}, 'label')"
    return Case("cluster_quality", data, call, "genieclust, scikit-learn", peer_indices, same_silhouette, target)


CASES = [
    *(silhouette(kind, 50_000, d, 10) for kind in ("blobs", "wages") for d in (2, 8)),
    silhouette("blobs", 20_000, 32, 2),
    silhouette("blobs", 1_000, 8, 1),
    quality(20_000, 2),
    quality(1_000, 1),
]
