"""Tables as they come: sorted, half empty, weighted, or with their numbers as decimals or text."""

import numpy as np

from benchmarks.cases.findings import same
from benchmarks.cases.kmeans import inertia, intelex
from benchmarks.cases.monthly import FIT, same_labels, stored
from benchmarks.harness import Case, Data, Peer

ROWS = Data("blobs", 200_000, 8)
SORTED = "CREATE OR REPLACE TABLE t AS FROM t ORDER BY x0"
HALF_MISSING = "UPDATE t SET x0 = NULL WHERE hash(rowid) % 2 = 0"


def statsmodels_dropping(peer: Peer):
    from statsmodels.api import OLS

    x, y = peer.fetch("y")
    with peer.fitting():
        fit = OLS(y, np.c_[np.ones(len(x)), x], missing="drop").fit(cov_type="HC1", use_t=True)
    peer.hand_back(per_row=False, estimate=fit.params, se=fit.bse)
    return fit.bse


def sklearn_after_a_cast(peer: Peer):
    from sklearn.metrics import pairwise_distances_argmin_min

    doubles, (shift, divisor, centers) = peer.con.sql("SELECT COLUMNS(*)::DOUBLE FROM t").fetchnumpy(), stored(peer)
    with peer.fitting():
        scaled = (np.column_stack(list(doubles.values())) - shift) / divisor
        labels, distances = pairwise_distances_argmin_min(scaled, centers)
    peer.hand_back(cluster=labels, distance=distances)
    return labels + 1


def numpy_weighted_inequality(peer: Peer):
    _, y, w = peer.fetch("y", "w")
    with peer.fitting():
        order = np.argsort(y * y)
        amounts, shares = y[order] ** 2, w[order] / w.sum()
        ratio, up_to = amounts / (shares @ amounts), np.cumsum(shares)
        gini, log = (shares * ratio) @ (2 * up_to - shares - 1), np.log(ratio)
        tenth, ninetieth = amounts[np.searchsorted(up_to, [0.1, 0.9])]
    peer.hand_back(per_row=False, found=[gini, (shares * ratio) @ log, -shares @ log, ninetieth / tenth])
    return np.array([gini])


def assign_from(name: str, cast: str) -> Case:
    setup = f"{FIT.format(ROWS.features)} CREATE OR REPLACE TABLE t AS SELECT COLUMNS(*)::{cast} FROM t"
    return Case(
        f"assign, {name}", ROWS, "assign('t', 'fit')", "scikit-learn", sklearn_after_a_cast, same_labels, setup=setup
    )


CASES = [
    Case("kmeans, sorted", ROWS, "kmeans('t', 8)", "intelex, 10 starts", intelex(10), inertia, setup=SORTED),
    Case(
        "regress, hc1, half the rows missing",
        Data("blobs", 500_000, 8, extras=("y",)),
        "regress('t', 'y', {features}, se := 'hc1')",
        "statsmodels",
        statsmodels_dropping,
        same("std_error"),
        setup=HALF_MISSING,
    ),
    Case(
        "inequality, weighted",
        Data("blobs", 1_000_000, 1, 2, ("y", "w")),
        "inequality('t', 'y^2', weights := 'w')",
        "NumPy",
        numpy_weighted_inequality,
        same("gini"),
    ),
    assign_from("DECIMAL(38, 9)", "DECIMAL(38, 9)"),
    assign_from("numbers as text", "DECIMAL(9, 2)::VARCHAR"),
]
