"""Each of the study's verdicts, on a table where it is true and on one where it is false."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import frame

import duckclust
from duckclust.study import analysis
from duckclust.study.records import SAMPLE_FEATURES, StudyDesign

NOISE = "(hash(range, {}) % 1000 + hash(range, {}, 1) % 1000 + hash(range, {}, 2) % 1000) / 500"
ROUND_CLOUD = f"""
    SELECT {", ".join(f"{NOISE.format(j, j, j)} AS x{j}" for j in range(12))},
           exp(0.2 * x0 + {NOISE.format(20, 20, 20)}) AS wage
    FROM range(320)"""


def studied(query, features):
    con = duckclust.connect().execute(f"CREATE TABLE source AS {query}")
    study = analysis.run(con, StudyDesign("wage", features), "")
    return study, " ".join(study.sentences)


@pytest.fixture(scope="module")
def planted():
    return studied("FROM sample_wages(4000)", SAMPLE_FEATURES)


@pytest.fixture(scope="module")
def cloud():
    return studied(ROUND_CLOUD, [f"x{j}" for j in range(12)])


@pytest.mark.parametrize(
    ("with_segments", "without"),
    [
        ("The slopes differ", "finds no differences"),
        ("better separated than that benchmark", "regions of one population"),
        ("Every cluster comes back", "not come back reliably"),
        ("predicts better than", "predicts about as well as"),
    ],
)
def test_each_verdict_goes_both_ways(planted, cloud, with_segments, without):
    assert with_segments in planted[1] and without not in planted[1]
    assert without in cloud[1] and with_segments not in cloud[1]


def test_equations_that_fit_noise_predict_worse():
    jobs = ROUND_CLOUD.replace("FROM range(320)", ", 'job ' || hash(range, 99) % 60 AS job FROM range(1200)")
    assert "predicts worse than" in studied(jobs, [*(f"x{j}" for j in range(12)), "job"])[1]


def test_every_shuffle_deals_the_wages_anew(planted):
    study, _ = planted
    silhouettes = [row["silhouette"] for row in study.results["shuffled"]]
    assert len(set(np.round(silhouettes, 6))) == 9
    assert max(silhouettes) < study.results["quality"][0]["silhouette"] - 0.1


def test_held_out_rows_take_no_part_in_the_fit(cloud):
    study, _ = cloud
    ranked = frame(study.con, "SELECT *, hash(row_number, 0) % 4 = 0 AS held FROM ranked")
    train, test = ranked[~ranked.held], ranked[ranked.held]
    fit = smf.ols(f"log_wage ~ {' + '.join(study.design.features)}", train).fit()
    [found] = study.results["held_out"]
    assert found["n"] == len(test)
    assert found["pooled"] == pytest.approx(np.sqrt(np.mean((test.log_wage - fit.predict(test)) ** 2)))


def test_the_clusters_and_their_equations_never_see_the_held_out_rows(cloud):
    """Moving the held-out wages a long way must move every error by as much, and so leave the fits as they were."""
    study, _ = cloud
    [query] = [statement.partition(" AS\n")[2] for statement in study.sql if "CREATE TABLE held_out" in statement]
    scored = (
        query[: query.index("errors AS (")].rstrip().rstrip(",")
        + " SELECT COLUMNS('fitted') FROM \"both\" ORDER BY ALL"
    )
    before = study.con.execute(scored).fetchall()
    study.con.execute("BEGIN; UPDATE ranked SET wage = 99 * wage, log_wage = 9 WHERE hash(row_number, 0) % 4 = 0")
    after = study.con.execute(scored).fetchall()
    study.con.rollback()
    assert after == before


def test_one_axis_is_enough_for_one_feature():
    study, _ = studied("FROM sample_wages(300)", ["education"])
    assert study.names.axes == ["ld1"]


def test_a_star_marks_a_cluster_that_lacks_the_reference_level():
    query = "SELECT *, if(education < 13 AND id % 3 = 0, 'a', if(id % 2, 'b', 'c')) AS job"
    study, _ = studied(f"{query} FROM sample_wages(900)", ["education", "experience", "job"])
    [table] = [section for section in study.sections if section.title.startswith("Regression")]
    starred = [(row[0], table.header[j]) for row in table.rows for j, cell in enumerate(row) if cell.endswith("*")]
    assert starred == [("(intercept)", "cluster 3"), ("job=c", "cluster 3")]
