import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from contract import SUBJECTS, fill
from scoring import FITS, staff
from sklearn.base import clone, is_regressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted
from support import column, frame

import duckclust
from duckclust.integrations import frames
from duckclust.models.base import KINDS

PRODUCERS = {s.producer.function.name: s.producer for s in SUBJECTS if s.producer and s.reads_models}


def assert_scores_as_sql(con, pipeline, rows, table, options=""):
    names, function = pipeline.get_feature_names_out().tolist(), pipeline.steps[-1][0]
    expected = frame(con, f"FROM {function}('{table}', 'fit'{options})")[names].astype(float).to_numpy()
    np.testing.assert_array_equal(pipeline.transform(rows), expected)
    if function != "project":
        first = np.nan_to_num(expected[:, 0], nan=-1) if function == "assign" else expected[:, 0]
        np.testing.assert_array_equal(pipeline.predict(rows), first)
    assert np.isfinite(expected[:, 0]).mean() > 0.5


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_scores_as_its_sql_function(con, kind):
    fill(con)
    con.execute(f"CREATE TABLE fit AS FROM {PRODUCERS[kind].call()}")
    assert_scores_as_sql(con, duckclust.to_sklearn(con.table("fit")), frame(con, "FROM t"), "t")


@pytest.mark.parametrize("kind", FITS)
def test_groups_gaps_and_unseen_levels_in_any_frame(con, kind, monkeypatch):
    monkeypatch.setattr(frames, "SHARD_ROWS", 100)
    staff(con)
    con.execute(f"""CREATE TABLE fit AS FROM {FITS[kind][0]}, per := 'year', output := 'model');
                    UPDATE staff SET "직업's" = if(id % 2, 'new', NULL) WHERE id % 17 = 0;
                    UPDATE staff SET year = 1999 WHERE id BETWEEN 201 AND 300""")
    rows, pipeline = con.table("staff"), duckclust.to_sklearn(frame(con, "FROM fit"))
    coded = rows.df().astype({"직업's": "category", "year": "category", "education": "Int16"})
    shuffled = rows.df().astype({"직업's": object}).rename(columns=str.upper).iloc[:, ::-1].set_axis(range(600, 0, -1))
    for own in rows.df(), coded, shuffled, rows.pl(), rows.to_arrow_table():
        assert_scores_as_sql(con, pipeline, own, "staff")
    assert pipeline.transform(rows.df()[:0]).shape == (0, len(pipeline.get_feature_names_out()))


def test_raw_columns_and_options(con):
    con.execute("""CREATE TABLE t AS
                   SELECT format('${:t,.2f}', 2000 * wage) AS pay, DATE '2020-01-01' - tenure::INT AS hired,
                          [education, experience] AS v, firm_size % 3 AS grade FROM sample_wages(300);
                   CREATE TABLE fit AS FROM kmeans('t', 3, ['ln(pay)', 'hired', 'v', 'grade'],
                                                   categorical := ['grade'], output := 'model');
                   UPDATE t SET grade = NULL WHERE rowid % 9 = 0""")
    [model], rows = column(con, "SELECT model FROM fit"), frame(con, "FROM t")
    assert_scores_as_sql(con, duckclust.to_sklearn(model), rows, "t")
    partial = duckclust.to_sklearn([model], partial=True, name="s")
    assert_scores_as_sql(con, partial, rows, "t", ", partial := true, name := 's'")
    assert partial.predict(rows).min() == 1 and not hasattr(partial, "predict_proba")


def test_memberships(wages):
    wages.execute("CREATE TABLE fit AS FROM fuzzy_cmeans('wages', 3, ['wage', 'tenure'], output := 'model')")
    expected = column(wages, "SELECT cluster_membership FROM assign('wages', 'fit', output := 'memberships')")
    assert duckclust.to_sklearn(wages.table("fit")).predict_proba(frame(wages, "FROM wages")).tolist() == expected


def test_it_behaves_as_a_fitted_estimator(wages):
    rows = frame(wages, "FROM wages").set_index("id")
    line = duckclust.to_sklearn(wages.sql("FROM regress('wages', 'log_wage', ['education', 'sex'], output := 'model')"))
    check_is_fitted(line)
    assert is_regressor(line) and line.score(rows, rows.log_wage) == r2_score(rows.log_wage, line.predict(rows)) > 0
    for copy in clone(line).fit(rows[:9], rows.wage[:9]), pickle.loads(pickle.dumps(line)):
        assert (copy.predict(rows) == line.predict(rows)).all()
    model = wages.sql("FROM pca('wages', 3, ['education', 'experience', 'tenure'], output := 'model')")
    placed = duckclust.to_sklearn(model).set_output(transform="pandas").transform(rows)
    assert list(placed) == ["pc1", "pc2", "pc3"] and placed.index.equals(rows.index)
    further = make_pipeline(duckclust.to_sklearn(model, components=2), LinearRegression())
    assert cross_val_score(further, rows, rows.log_wage).min() > 0


def test_mistakes_are_named(wages):
    model = frame(wages, "FROM pca('wages', 2, ['education', 'tenure'], output := 'model')")
    for mistake, words in [
        (lambda: duckclust.to_sklearn(model).transform(np.ones((2, 2))), "needs a DataFrame"),
        (lambda: duckclust.to_sklearn(model).transform(pd.DataFrame({"education": [1], "tenur": 1})), "mean 'tenur'"),
        (lambda: duckclust.to_sklearn(model, partial=True), "'partial' is no option"),
        (lambda: duckclust.to_sklearn(model, components=3), "the model has 2"),
        (lambda: duckclust.to_sklearn(model[["n"]]), "column 'model'"),
        (lambda: duckclust.to_sklearn(model.n), "output := 'model'"),
        (lambda: duckclust.to_sklearn("fit"), "not a valid duckclust model"),
    ]:
        with pytest.raises(duckclust.DuckclustError, match=words):
            mistake()


def test_scikit_learn_is_imported_only_when_used():
    subprocess.run([sys.executable, "-c", "import sys, duckclust; assert 'sklearn' not in sys.modules"], check=True)
