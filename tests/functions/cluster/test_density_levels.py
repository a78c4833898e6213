"""A category of many levels that is kept as codes must give what its indicators do."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from support import column, frame

from duckclust.core.cluster import compact

FEATURES = "features := ['title', 'x', 'site', 'y']"


@pytest.fixture
def staff(con, monkeypatch):
    """Synthetic, with duplicates and levels of one row."""
    monkeypatch.setattr(compact, "has_many_levels", lambda layout, n: True)
    rng = np.random.default_rng(0)
    title = np.floor(60 ** rng.random(700)).astype(int)
    x, y = rng.normal(size=(2, 700)) + 4 * (title % 3)
    table = pd.DataFrame({"title": [f"t{t}" for t in title], "x": x, "site": rng.choice(["a", "b"], 700), "y": y})
    table = pd.concat([table, table[::9]], ignore_index=True).eval("band = x // 3")
    con.from_df(table).create("t")
    return table


@pytest.mark.parametrize(("metric", "power"), [("euclidean", 2), ("manhattan", 1)])
def test_a_mismatch_adds_one(con, staff, metric, power):
    numbers = staff[["x", "y"]].to_numpy()
    sums = cdist(numbers, numbers, "minkowski", p=power) ** power
    for name in ("title", "site"):
        codes = pd.factorize(staff[name])[0]
        sums += codes[:, None] != codes
    call = f"knn_distance('t', 6, {FEATURES}, scale := 'none', metric := '{metric}')"
    np.testing.assert_allclose(column(con, f"SELECT knn_distance FROM {call}"), np.sort(sums)[:, 6] ** (1 / power))


@pytest.mark.parametrize(
    "call",
    [
        "dbscan('t', 0.3",
        "dbscan('t', 1.02, 30, output := 'centers'",
        "dbscan('t', 1e-9, 9, output := 'centers'",
        "dbscan('t', output := 'model'",
        "dbscan('t', 0.05, metric := 'gower', order_by := 'y'",
        "hdbscan('t', 8",
        "silhouette('t', label := 'band'",
        "silhouette('t', label := 'band', metric := 'gower'",
        "hdbscan('t', 8, metric := 'manhattan', per := 'site', output := 'centers'",
    ],
)
def test_codes_give_what_indicators_do(con, staff, monkeypatch, call):
    features = FEATURES.replace("'site', ", "") if "per :=" in call else FEATURES
    coded = frame(con, f"FROM {call}, {features})")
    monkeypatch.setattr(compact, "has_many_levels", lambda layout, n: False)
    pd.testing.assert_frame_equal(coded, frame(con, f"FROM {call}, {features})"), rtol=1e-12)
