"""Format version 2, written out. Users have stored it, so a change here needs a new version and a migration."""

import json

import pytest
from support import column

TRAINING = {"n": 4, "terms": {"x": {"n": 4, "mean": [1.0], "sd": [0.5**0.5]}}}
HEAD = {"format": "duckclust", "version": 2, "per": [], "unseen": [], "training": TRAINING}
X = {"type": "number", "column": "x"}
CENTERS = {"features": [X], "metric": "euclidean", "shift": [0.0], "divisor": [1.0], "centers": [[1.0]]}
CENTERS["training"] = TRAINING | {"clusters": [4]}
AXIS = {"features": [X], "center": [0.0], "weights": [[1.0]], "offset": [-1.0]}


@pytest.fixture
def model(con):
    con.execute("""CREATE TABLE t AS SELECT unnest([0, 1, 1, 2]) AS x, x + 1 AS y, x > 0 AS flag, [x, y] AS v,
                   DATE '2020-01-01' AS day, 'A' COLLATE NOCASE AS g, x || ',5' AS spelled,
                   unnest([1, 1, 2, 3]) AS part""")
    return lambda call: json.loads(column(con, f"SELECT model FROM {call}, output := 'model')")[0])


def test_each_kind(model):
    assert model("kmeans('t', 1, ['x'], scale := 'none'") == HEAD | CENTERS | {"kind": "kmeans"}
    assert model("kmedoids('t', 1, ['x'], scale := 'none'") == HEAD | CENTERS | {"kind": "kmedoids"}
    assert model("fuzzy_cmeans('t', 1, ['x'], scale := 'none'") == HEAD | CENTERS | {"kind": "fuzzy_cmeans", "m": 2.0}
    assert model("pca('t', 1, ['x'], 'none'") == HEAD | AXIS | {"kind": "pca"}
    assert model("lda('t', 'flag', ['x'], 1").keys() == {"kind", *HEAD, *AXIS}
    assert model("regress('t', 'y', ['x']") == HEAD | AXIS | {"kind": "regress", "offset": [1.0], "y": "y"}


def test_the_mixtures(model):
    normal = {"features": [X], "shift": [1.0], "divisor": [0.5**0.5], "shares": [1.0], "training": CENTERS["training"]}
    found = model("gaussian_mixture('t', 1, ['x']")
    assert (found.pop("means"), found.pop("covariances")) == ([[pytest.approx(0)]], [[[pytest.approx(1)]]])
    assert found == HEAD | normal | {"kind": "gaussian_mixture"}
    found = model("regress_mixture('t', 'part', ['x'], 1, unit := 'y'")
    assert found.keys() == {"kind", "y", "sigma", "odds_weights", "odds_offset", "outcome", "unit", *HEAD, *AXIS}
    assert (found["outcome"], found["unit"]) == ({"type": "number", "column": "part"}, "y")


def test_each_term_and_the_groups(model):
    found = model(
        "kmeans('t', 1, ['flag', 'day', 'spelled', 'ln(y)^2', 'v', 'g', 'x'], "
        "per := ['part', 'day'], categorical := ['g', 'x']"
    )
    assert found["per"] == [
        {"column": "part", "value": "1", "domain": {"values": "number"}},
        {"column": "day", "value": "2020-01-01", "domain": {"values": "timestamp"}},
    ]
    assert found["features"] == [
        {"type": "number", "column": "flag", "holds": "boolean"},
        {"type": "number", "column": "day", "holds": "date"},
        {"type": "number", "column": "spelled", "decimal_mark": ","},
        {"type": "transformed", "of": {"type": "number", "column": "y"}, "log": True, "power": 2},
        {"type": "vector", "column": "v", "length": 2},
        {"type": "category", "column": "g", "levels": ["A"], "domain": {"values": "text", "collation": ["nocase"]}},
        {"type": "category", "column": "x", "levels": ["0", "1", "2"], "domain": {"values": "number"}},
    ]
    assert found["unseen"] == [9]
    assert found["training"]["terms"]["x"] == {"n": 2, "levels": [1, 1, 0]}
    assert model("regress('t', 'y', ['x:part']")["features"] == [
        {"type": "interaction", "of": [X, X | {"column": "part"}]}
    ]
