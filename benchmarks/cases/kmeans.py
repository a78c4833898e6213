import numpy as np

from benchmarks.harness import Case, Data, Peer

KINDS = ("blobs", "wages")


def intelex(starts: int):
    def run(peer: Peer):
        from sklearnex.cluster import KMeans

        weighted, coded = "w" in peer.data.extras, "job" in peer.data.extras
        x, *w = peer.scaled(*["w"] * weighted)
        if coded:
            codes = peer.con.sql("SELECT job FROM t").to_arrow_table()["job"].combine_chunks().dictionary_encode()
            x = np.hstack([x, (np.eye(len(codes.dictionary)) * 0.5**0.5)[codes.indices.to_numpy()]])
        with peer.fitting():
            model = KMeans(peer.data.k, n_init=starts, random_state=0).fit(x, sample_weight=w[0] if w else None)
        peer.hand_back(cluster=model.labels_)
        return model.inertia_

    return run


def intelex_per_group(peer: Peer):
    from sklearnex.cluster import KMeans

    x, g = peer.fetch("g")
    labels, inertia = np.empty(len(x), np.int32), 0.0
    for group in np.unique(g):
        own = x[g == group]
        with peer.fitting():
            model = KMeans(peer.data.k, n_init=10, random_state=0).fit((own - own.mean(axis=0)) / own.std(axis=0))
        labels[g == group], inertia = model.labels_, inertia + model.inertia_
    peer.hand_back(cluster=labels)
    return inertia


def inertia(ours, theirs) -> str:
    weight = "w" if "w" in ours.columns else "1"
    return f"inertia x{ours.sum(f'{weight} * cluster_distance ** 2').fetchall()[0][0] / theirs:.4f}"


def default(data: Data, target: float, options: str = "", features: str = "{features}") -> Case:
    call = f"kmeans('t', {data.k}, {features}{options})"
    return Case(f"kmeans, k = {data.k}", data, call, "intelex, 10 starts", intelex(10), inertia, target)


def one_start(data: Data, target: float) -> Case:
    call = f"kmeans('t', {data.k}, {{features}}, starts := 1)"
    return Case(f"kmeans, one start, k = {data.k}", data, call, "intelex", intelex(1), inertia, target)


CASES = [
    *(default(Data(kind, 1_000_000, 8), 10) for kind in KINDS),
    *(one_start(Data(kind, 1_000_000, d, k), 3) for kind in KINDS for d, k in ((8, 8), (2, 3))),
    *(one_start(Data(kind, 200_000, 32, 64), 3) for kind in KINDS),
    *(default(Data(kind, 100_000, d, 5), 2) for kind in KINDS for d in (1, 2, 8, 32)),
    *(default(Data("blobs", 1_000, d, 5), 1) for d in (1, 2, 8, 32)),
    one_start(Data("blobs", 1_000, 8, 5), 1),
    default(Data("blobs", 1_000_000, 1, 5), 2),
    default(Data("wages", 500_000, 6, 5, ("w",)), 2, ", weights := 'w'"),
    default(Data("wages", 500_000, 4, 5, ("job",)), 2, features="['x0', 'x1', 'x2', 'x3', 'job']"),
    default(Data("wages", 500_000, 6, 5, ("text",)), 2, features="NULL"),
    Case(
        "kmeans per group, k = 5",
        Data("wages", 500_000, 6, 5, ("g",)),
        "kmeans('t', 5, {features}, per := 'g')",
        "intelex, 10 starts",
        intelex_per_group,
        inertia,
    ),
]
