import numpy as np
import pyarrow as pa

from benchmarks.cases.linear import same_axis
from benchmarks.harness import Case, Data, Peer

KINDS = ("blobs", "wages")
RESAMPLES = 20


def intelex_each_k(peer: Peer):
    """The inertia alone: the silhouettes and indices that ours adds are not charged to the peer."""
    from sklearnex.cluster import KMeans

    [x] = peer.scaled()
    with peer.fitting():
        inertia = [KMeans(k, n_init=10, random_state=0).fit(x).inertia_ for k in range(1, 11)]
    peer.hand_back(per_row=False, inertia=inertia)
    return inertia


def sklearn_bootstrap(peer: Peer):
    from sklearn.cluster import KMeans
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.preprocessing import scale

    (x, *y), k, rng = peer.fetch(*peer.data.extras), peer.data.k, np.random.default_rng(0)

    def cluster(rows):
        if y:
            bands = np.searchsorted(np.quantile(y[0][rows], [1 / 3, 2 / 3]), y[0][rows])
            z = LinearDiscriminantAnalysis(solver="eigen").fit_transform(x[rows], bands)
        else:
            z = scale(x[rows])
        return KMeans(k, n_init=10, random_state=0).fit(z).labels_

    with peer.fitting():
        old, scores = cluster(slice(None)), []
        for _ in range(RESAMPLES):
            rows, new = rng.integers(len(x), size=len(x)), np.full(len(x), -1)
            new[rows] = cluster(rows)
            shared = np.bincount((old * k + new)[new >= 0], minlength=k * k).reshape(k, k)
            scores.append((shared / (shared.sum(axis=1)[:, None] + shared.sum(axis=0) - shared)).max(axis=1))
    peer.hand_back(per_row=False, jaccard=np.mean(scores, axis=0))
    return np.mean(scores)


def sklearn_agreement(peer: Peer):
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    a, b = peer.con.sql("SELECT label, g FROM t").fetchnumpy().values()
    with peer.fitting():
        found = [adjusted_rand_score(a, b), normalized_mutual_info_score(a, b)]
    peer.hand_back(per_row=False, measure=found)
    return found[0]


def sklearn_pca(peer: Peer):
    from sklearn.decomposition import PCA

    [x] = peer.scaled()
    with peer.fitting():
        axes = PCA(2, copy=False).fit_transform(x)
    peer.hand_back(pc1=axes[:, 0], pc2=axes[:, 1])
    return axes[:, 0]


def skfuzzy_cmeans(iterations: int, error: float):
    def run(peer: Peer):
        from skfuzzy import cmeans

        [x] = peer.scaled()
        with peer.fitting():
            _, shares, _, _, objective, _, _ = cmeans(x.T, peer.data.k, 2, error, iterations, seed=0)
        lists = pa.FixedSizeListArray.from_arrays(shares.T.ravel(), peer.data.k)
        peer.hand_back(cluster=shares.argmax(axis=0), membership=lists)
        return x, objective[-1]

    return run


def fasterpam(peer: Peer):
    from kmedoids import fasterpam
    from scipy.spatial.distance import cdist

    [x] = peer.scaled()
    with peer.fitting():
        found = fasterpam(cdist(x, x), peer.data.k, random_state=0)
    peer.hand_back(cluster=found.labels)
    return found.loss


def fuzzy_objective(ours, theirs) -> str:
    """Of our memberships and the centres that they imply."""
    x, objective = theirs
    pull = np.stack(ours.select("cluster_membership").fetchnumpy()["cluster_membership"]).T ** 2
    own = sum(w @ ((x - w @ x / w.sum()) ** 2).sum(axis=1) for w in pull)
    return f"objective x{own / objective:.4f}"


def fuzzy(data: Data, target: float, iterations: int | None = None) -> Case:
    """With `iterations`, both sides make that many on all rows, and ours makes its search besides."""
    job, options = (f", {iterations} iterations", f", max_iter := {iterations}, tol := 0") if iterations else ("", "")
    call = f"fuzzy_cmeans('t', {data.k}, {{features}}{options})"
    peer = skfuzzy_cmeans(iterations, 0) if iterations else skfuzzy_cmeans(1000, 0.005)
    return Case(f"fuzzy_cmeans, k = {data.k}{job}", data, call, "scikit-fuzzy", peer, fuzzy_objective, target)


def kmedoids(data: Data, target: float) -> Case:
    def loss(ours, theirs) -> str:
        return f"loss x{ours.sum('cluster_distance').fetchall()[0][0] / theirs:.4f}"

    call = f"kmedoids('t', {data.k}, {{features}})"
    return Case(f"kmedoids, k = {data.k}", data, call, "cdist, FasterPAM", fasterpam, loss, target)


def choose_k(data: Data, target: float) -> Case:
    def worst(ours, theirs) -> str:
        return f"worst inertia x{(ours.fetchnumpy()['inertia'] / theirs).max():.4f}"

    call = "choose_k('t', 10, {features})"
    return Case("choose_k to 10", data, call, "intelex, 10 starts", intelex_each_k, worst, target)


def stability(data: Data, target: float) -> Case:
    def means(ours, theirs) -> str:
        return f"mean Jaccard {ours.fetchnumpy()['jaccard'].mean():.3f} / {theirs:.3f}"

    job, options = ("stability with LDA", ", target := 'y', bins := 3") if data.extras else ("stability", "")
    call = f"stability('t', {data.k}, {{features}}, {RESAMPLES}{options})"
    return Case(
        f"{job}, {RESAMPLES} resamples", data, call, "scikit-learn, 10 starts", sklearn_bootstrap, means, target
    )


def agreement(n: int, target: float) -> Case:
    def difference(ours, theirs) -> str:
        return f"differs by {abs(ours.fetchnumpy()['adjusted_rand'][0] - theirs):.0e}"

    data = Data("blobs", n, 2, 8, ("label", "g"))
    return Case(
        "agreement", data, "agreement('t', 'label', 'g')", "scikit-learn", sklearn_agreement, difference, target
    )


def pca(data: Data, target: float) -> Case:
    return Case("pca", data, "pca('t', 2, {features})", "scikit-learn", sklearn_pca, same_axis("pc1"), target)


SIZES = ((1_000, 1), (100_000, 2), (1_000_000, 2))
CASES = [
    *(choose_k(Data(kind, 200_000, 8), 5) for kind in KINDS),
    choose_k(Data("blobs", 20_000, 8), 2),
    choose_k(Data("blobs", 1_000, 8), 1),
    *(stability(Data("wages", n, 6, 3, extras), target) for n, target in SIZES[:2] for extras in ((), ("y",))),
    stability(Data("blobs", 100_000, 6, 5), 2),
    stability(Data("wages", 1_000_000, 6, 3, ("y",)), 2),
    *(agreement(n, target) for n, target in SIZES),
    *(pca(Data("blobs", n, 12), target) for n, target in SIZES[:2]),
    *(pca(Data(kind, 1_000_000, 12), 2.5) for kind in ("blobs", "wages")),
    *(fuzzy(Data(kind, 500_000, 8, 5), 10, 20) for kind in KINDS),
    *(fuzzy(Data("blobs", n, 8, 5), target) for n, target in SIZES[:2]),
    *(kmedoids(Data(kind, 10_000, 8, 5), 2) for kind in KINDS),
    kmedoids(Data("blobs", 5_000, 2, 20), 2),
    kmedoids(Data("blobs", 3_000, 8, 5), 2),
    kmedoids(Data("blobs", 1_000, 8, 5), 1),
]
