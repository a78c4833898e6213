"""Next month's file: drift, scoring with gaps, a refit, and a stored model in scikit-learn."""

import functools
import json

import numpy as np

import duckclust
from benchmarks.cases.kmeans import inertia
from benchmarks.harness import Case, Data, Peer

FIT = "CREATE TABLE fit AS WITH few AS (FROM t LIMIT 50000) FROM kmeans('few', 8, {}, output := 'model');"
GAPS = "UPDATE t SET x0 = NULL WHERE rowid % 10 = 0; UPDATE t SET x3 = NULL WHERE rowid % 7 = 0;"


def columns(data: Data) -> list[str]:
    return [*data.features, *data.extras]


@functools.cache
def sklearn_fit(con, data: Data):
    """The pipeline that a scikit-learn user would have stored, and its training rows."""
    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    old, coded = con.sql("FROM t LIMIT 50000").df(), (OneHotEncoder(handle_unknown="ignore"), list(data.extras))
    prepare = make_column_transformer((StandardScaler(), data.features), coded) if data.extras else StandardScaler()
    return make_pipeline(prepare, KMeans(8, random_state=0)).fit(old), old


def stored(peer: Peer) -> list[np.ndarray]:
    model = json.loads(peer.con.sql("SELECT model FROM fit").fetchall()[0][0])
    return [np.array(model[key]) for key in ("shift", "divisor", "centers")]


def pandas_drift(peer: Peer):
    pipeline, _ = sklearn_fit(peer.con, peer.data)
    new = peer.con.sql("FROM t").df()
    with peer.fitting():
        numbers = new[peer.data.features]
        found = [numbers.mean(), numbers.std(), new.isna().mean(), np.bincount(pipeline.predict(new)) / len(new)]
        found += [new[name].value_counts(normalize=True) for name in peer.data.extras]
    peer.hand_back(per_row=False, after=np.concatenate(found))
    return found[0].to_numpy()


def same_means(ours, theirs) -> str:
    means = ours.filter("kind = 'feature'").fetchnumpy()["after"][: len(theirs)]
    return f"differs by {np.abs(means / theirs - 1).max():.0e}"


def sklearn_partial(peer: Peer):
    from sklearn.metrics.pairwise import nan_euclidean_distances

    [x], (shift, divisor, centers) = peer.fetch(), stored(peer)
    with peer.fitting():
        distances = nan_euclidean_distances((x - shift) / divisor, centers)
        labels = distances.argmin(axis=1)
    peer.hand_back(cluster=labels, distance=distances[np.arange(len(x)), labels])
    return labels + 1


def same_labels(ours, theirs) -> str:
    return f"{np.mean(ours.fetchnumpy()['cluster'] == theirs):.2%} alike"


def sklearn_refit(peer: Peer):
    from sklearn.cluster import KMeans

    [x], (shift, divisor, centers) = peer.fetch(), stored(peer)
    with peer.fitting():
        model = KMeans(len(centers), init=centers, n_init=1).fit((x - shift) / divisor)
    peer.hand_back(cluster=model.labels_)
    return model.inertia_


@functools.cache
def in_memory(con):
    return con.sql("FROM t").df(), duckclust.to_sklearn(con.table("fit"))


def our_pipeline(peer: Peer):
    rows, pipeline = in_memory(peer.con)
    return pipeline.predict(rows)


def their_pipeline(peer: Peer):
    (rows, _), (pipeline, _) = in_memory(peer.con), sklearn_fit(peer.con, peer.data)
    return pipeline.predict(rows)


def case(job: str, data: Data, call: str, *peer, setup: str = "", **options) -> Case:
    return Case(job, data, call, *peer, setup=FIT.format(columns(data)) + setup, **options)


PLAIN, MIXED = Data("blobs", 1_000_000, 8), Data("wages", 1_000_000, 8, extras=("job",))
CASES = [
    *(
        case("drift", own, "drift('t', 'fit')", "pandas, scikit-learn", pandas_drift, same_means)
        for own in (PLAIN, MIXED)
    ),
    case(
        "assign, partial",
        PLAIN,
        "assign('t', 'fit', partial := true)",
        "scikit-learn",
        sklearn_partial,
        same_labels,
        setup=GAPS,
    ),
    *(
        case(
            "kmeans, start_from",
            Data(kind, 1_000_000, 8),
            "kmeans('t', 8, start_from := 'fit')",
            "scikit-learn",
            sklearn_refit,
            inertia,
        )
        for kind in ("blobs", "wages")
    ),
    *(
        case(
            "to_sklearn, on a DataFrame", own, "assign('t', 'fit')", "scikit-learn", their_pipeline, python=our_pipeline
        )
        for own in (PLAIN, MIXED)
    ),
]
