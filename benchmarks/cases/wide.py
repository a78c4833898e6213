"""Clustering of embeddings, and with a category of 500 levels."""

from benchmarks.cases import density, kmeans
from benchmarks.harness import Case, Data, Peer, consuming

KINDS = "blobs", "embeddings"
TITLES = "CREATE TABLE titled AS SELECT *, 'title ' || floor(501 ** (hash(rowid) / 2 ** 64))::INT AS title FROM t"


def without_titles(peer: Peer):
    peer.con.execute(consuming(f"kmeans('titled', 8, {peer.data.features})")).fetchall()


def sklearn_kmeans(peer: Peer):
    from sklearn.cluster import KMeans

    [x] = peer.scaled()
    with peer.fitting():
        model = KMeans(peer.data.k, n_init=1, random_state=0).fit(x)
    peer.hand_back(cluster=model.labels_)
    return model.inertia_


def sklearn_hdbscan(x):
    from sklearn.cluster import HDBSCAN

    return {"cluster": HDBSCAN(10, algorithm="brute", copy=False).fit(x).labels_}


def sklearn_neighbors(x):
    from sklearn.neighbors import NearestNeighbors

    return {"distance": NearestNeighbors(n_neighbors=5).fit(x).kneighbors()[0][:, -1]}


def scipy_ward(x):
    from scipy.cluster.hierarchy import fcluster, linkage

    return {"cluster": fcluster(linkage(x, "ward"), 20, "maxclust")}


def neighbors(kind: str, eps: float) -> list[Case]:
    def sklearn_dbscan(x):
        return density.sklearn_dbscan(x, eps, 5)

    data = Data(kind, 8_000, 384, 20)
    return [
        Case(
            job, data, f"{job}('t', {first}, features := {{features}})", peer, density.pipeline(fit), *quality, target=5
        )
        for job, first, peer, fit, *quality in [
            ("hdbscan", 10, "scikit-learn, brute force", sklearn_hdbscan, density.adjusted_rand),
            ("dbscan", eps, "scikit-learn", sklearn_dbscan, density.adjusted_rand),
            ("knn_distance", 5, "scikit-learn", sklearn_neighbors),
            ("hclust", 20, "SciPy", scipy_ward, density.adjusted_rand),
        ]
    ]


def centers(kind: str) -> list[Case]:
    data, call = Data(kind, 50_000, 384, 50), "kmeans('t', 50, {features}, starts := 1)"
    one_start = Case("kmeans, one start, k = 50", data, call, "scikit-learn", sklearn_kmeans, kmeans.inertia, 4)
    return [kmeans.default(data, 10), one_start]


def from_matrix(job: str, call: str, peer: str, fit) -> Case:
    """For a peer that is fastest when scikit-learn's matrix product gives it the distances."""

    def with_distances(x):
        from sklearn.metrics import pairwise_distances

        return {"cluster": fit(pairwise_distances(x))}

    return Case(job, Data("embeddings", 5_000, 384, 20), call, peer, density.pipeline(with_distances))


def fastcluster_average(distances):
    from fastcluster import linkage
    from scipy.cluster.hierarchy import fcluster
    from scipy.spatial.distance import squareform

    return fcluster(linkage(squareform(distances, checks=False), "average", preserve_input=False), 20, "maxclust")


def fasterpam(distances):
    import kmedoids

    return kmedoids.fasterpam(distances, 20, random_state=0).labels


NUMBERS = Data("blobs", 1_000_000, 8)
CASES = [
    Case(
        "kmeans, k = 8, with 500 levels",
        NUMBERS,
        f"kmeans('titled', 8, {[*NUMBERS.features, 'title']})",
        "itself, without them",
        without_titles,
        target=1 / 3,
        setup=TITLES,
    ),
    *(case for kind in KINDS for case in centers(kind)),
    *neighbors("blobs", 13),
    *neighbors("embeddings", 19),
    from_matrix(
        "hclust, average", "hclust('t', 20, {features}, linkage := 'average')", "fastcluster", fastcluster_average
    ),
    from_matrix("kmedoids, k = 20", "kmedoids('t', 20, {features})", "FasterPAM", fasterpam),
]
