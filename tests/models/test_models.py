"""assign, project and predict."""

import json
import subprocess
import sys

import numpy as np
import pytest
from scoring import FITS, staff
from sklearn.linear_model import LinearRegression
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.preprocessing import StandardScaler
from support import column, frame, one, refused, rows


@pytest.mark.parametrize("per", ["", ", per := 'region'", ", per := 'year'"])
@pytest.mark.parametrize("kind", FITS)
def test_scoring_the_training_rows_repeats_the_fit(con, kind, per):
    staff(con)
    call, scorer, added = FITS[kind]
    con.execute(f"CREATE TABLE fit AS FROM {call}{per}, output := 'model')")
    own = rows(con, f"SELECT {added} FROM {call}{per}, output := 'rows')")
    options = ", output := 'memberships'" * (kind == "fuzzy_cmeans")
    assert rows(con, f"SELECT {added} FROM {scorer}('staff', 'fit'{options})") == own
    assert sum(row[0] is not None for row in own) > 500


def test_new_rows_are_scored_as_scikit_learn_would(wages):
    features = ["education", "experience", "firm_size"]
    wages.execute("CREATE TABLE hires AS FROM sample_wages(500, seed := 9)")
    old, new = frame(wages, "FROM wages"), frame(wages, "FROM hires")
    scaler = StandardScaler().fit(old[features].to_numpy())
    centers = frame(wages, f"FROM kmeans('wages', 4, {features}, output := 'centers')").center.to_numpy().reshape(4, 3)
    labels, distances = pairwise_distances_argmin_min(
        scaler.transform(new[features].to_numpy()), scaler.transform(centers)
    )
    ours = frame(wages, f"WITH m AS (FROM kmeans('wages', 4, {features}, output := 'model')) FROM assign('hires', 'm')")
    assert (ours.cluster == labels + 1).all()
    np.testing.assert_allclose(ours.cluster_distance, distances)
    ours = frame(
        wages, f"WITH m AS (FROM regress('wages', 'wage', {features}, output := 'model')) FROM predict('hires', 'm')"
    )
    np.testing.assert_allclose(ours.fitted, LinearRegression().fit(old[features], old.wage).predict(new[features]))


def test_a_model_survives_parquet_and_another_process(wages, tmp_path):
    model, data = tmp_path / "model.parquet", tmp_path / "wages.csv"
    call = "kmeans('wages', 3, ['wage', 'sex', 'regular'], per := 'industry'"
    wages.execute(f"COPY (FROM {call}, output := 'model')) TO '{model}'; COPY wages TO '{data}'")
    query = f"SELECT cluster FROM assign('{data}', '{model}')"
    printed = subprocess.check_output([sys.executable, "-m", "duckclust", "sql", query, "--format", "csv"], text=True)
    assert list(map(int, printed.split()[1:])) == column(wages, f"SELECT cluster FROM {call})")


def test_unseen_levels_and_groups_give_null(con):
    con.execute("""CREATE TABLE old AS FROM (VALUES (1, 'a', 1), (1, 'a', 3), (1, 'b', 6),
                       (2, 'a', 4), (2, 'c', 9), (2, 'c', 7)) v(g, c, y);
                   CREATE TABLE new AS FROM (VALUES (1, 'b'), (2, 'c'), (2, 'b'),
                       (1, 'z'), (3, 'a'), (NULL, 'a')) v(G, C);
                   CREATE TABLE fit AS FROM regress('old', 'y', ['c'], per := 'g', output := 'model')""")
    assert column(con, "SELECT fitted FROM predict('new', 'fit')") == [6, 8, None, None, None, None]


def test_axes_are_named_for_their_model(wages):
    for kind, call in {"ld": "lda('wages', 'industry', ", "pc": "pca('wages', 2, "}.items():
        wages.execute(f"CREATE OR REPLACE TABLE fit AS FROM {call}['wage', 'tenure', 'education'], output := 'model')")
        assert column(wages, "DESCRIBE FROM project('wages', 'fit')")[-2:] == [f"{kind}1", f"{kind}2"]
    assert list(one(wages, "FROM project('wages', 'fit', 1, name := 'axis') LIMIT 1"))[-1] == "axis1"
    refused(wages, "FROM project('wages', 'fit', 3)", "components is 3", "has 2")
    refused(wages, "WITH bare AS (SELECT model FROM fit) FROM project('wages', 'bare')", "name := 'pc'")
    refused(wages, "WITH p AS (FROM project('wages', 'fit')) FROM project('p', 'fit')", "already has a column 'pc1'")


def test_mismatches_are_refused(wages):
    wages.execute("CREATE TABLE fit AS FROM kmeans('wages', 2, ['wage', 'sex'], output := 'model')")
    refused(wages, "FROM predict('wages', 'fit')", "predict", "from kmeans", "'regress'")
    refused(wages, "FROM assign('wages', 'fit', output := 'memberships')", "'fuzzy_cmeans'", "leave output out")
    refused(wages, "DESCRIBE FROM assign('wages', 'wages')", "has no column 'model'")
    refused(
        wages,
        "WITH w AS (SELECT wage AS wages, sex FROM wages) FROM assign('w', 'fit')",
        "'wage'",
        "Did you mean 'wages'",
    )
    refused(wages, "WITH w AS (SELECT wage, 1 AS sex FROM wages) FROM assign('w', 'fit')", "'sex'", "must hold text")
    refused(wages, "WITH m AS (FROM fit UNION ALL FROM fit) FROM assign('wages', 'm')", "2 models")
    refused(wages, "WITH m AS (FROM fit WHERE false) FROM assign('wages', 'm')", "there is no model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": "other"}, "its format"),
        ({"kind": "dbscan"}, "'kind' must be one of"),
        ({"centers": [[1.0]]}, "'centers' has the wrong shape"),
        ({"centers": []}, "'centers' has the wrong shape"),
        ({"shift": [1, "2", 3]}, "$.shift[1]"),
        ({"divisor": [1, float("nan"), 3]}, "malformed"),
        ({"features": [{"column": "wage"}]}, "missing required field `type`"),
        ({"features": [{"column": "v", "type": "vector", "length": 10**12}]}, "wrong shape"),
        ({"per": [{"column": "id", "domain": {"values": "number"}, "value": "1; DROP"}]}, "not of its type"),
        ({"training": {"n": 5, "terms": {"wage": {"n": 5}}}}, "'training' does not suit"),
        ({"training": {"n": 5, "terms": {}, "clusters": [5]}}, "'training' does not suit"),
        ({"unseen": [3]}, "'unseen' must list columns"),
        (
            {
                "features": [
                    {"type": "category", "column": "c", "levels": ["1", "1.0", "2"], "domain": {"values": "number"}}
                ]
            },
            "must differ",
        ),
        ("{", "not a valid duckclust model"),
    ],
)
def test_a_damaged_model_is_refused(wages, change, message):
    model = json.loads(one(wages, "FROM kmeans('wages', 2, ['wage', 'sex'], output := 'model')")["model"])
    wages.execute(
        "CREATE TABLE fit AS SELECT ? AS model", [change if isinstance(change, str) else json.dumps(model | change)]
    )
    refused(wages, "FROM assign('wages', 'fit')", "assign", message)
