"""Logs, powers, dates and categories as terms: in fits, in stored models, and in their SQL."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import column, frame, one, records, refused, rows

X = ["ln(tenure)", "experience^2", "ln(firm_size)^2", "hired", "seen", "grade", "education*sex"]
CODING = "categorical := ['grade'], reference := {'sex': 'male', 'grade': 20}"


@pytest.fixture
def staff(con):
    con.execute("""
        CREATE TABLE staff AS
        SELECT *, DATE '2001-03-04' + (hash(id) % 5000)::INT AS hired, 10 * (1 + id % 3) AS grade,
               TIMESTAMP '2020-01-01' + INTERVAL (hash(id, 1) % 9999999) SECOND AS seen
        FROM sample_wages(500)""")
    return con


def test_an_equation_of_terms_matches_statsmodels(staff):
    ours = frame(staff, f"FROM regress('staff', 'ln(wage)', {X}, se := 'hc1', {CODING})")
    data = frame(staff, "SELECT *, epoch(hired) / 86400 AS a, epoch(seen) / 86400 AS b FROM staff WHERE tenure > 0")
    sex, grade = "C(sex, Treatment('male'))", "C(grade, Treatment(20))"
    formula = f"np.log(wage) ~ np.log(tenure) + I(experience**2) + I(np.log(firm_size)**2) + a + b + {grade}"
    theirs = smf.ols(f"{formula} + education * {sex}", data).fit(cov_type="HC1")
    names = {
        "(intercept)": "Intercept",
        "ln(tenure)": "np.log(tenure)",
        "experience^2": "I(experience ** 2)",
        "ln(firm_size)^2": "I(np.log(firm_size) ** 2)",
        "hired": "a",
        "seen": "b",
        "grade=10": f"{grade}[T.10]",
        "grade=30": f"{grade}[T.30]",
        "education": "education",
        "sex=female": f"{sex}[T.female]",
        "education:sex=female": f"education:{sex}[T.female]",
    }
    assert ours.term.tolist() == list(names)
    np.testing.assert_allclose(
        ours[["estimate", "std_error"]].T,
        np.array([theirs.params[list(names.values())], theirs.bse[list(names.values())]]),
        rtol=1e-6,
    )
    assert ours.reference.fillna("").tolist() == [""] * 6 + ["20", "20", "", "male", "male"]
    assert (ours.n[0], ours.n_skipped[0]) == (len(data), 500 - len(data))
    assert len(data) < 500


@pytest.mark.parametrize(
    ("call", "scorer", "added"),
    [
        (f"regress('staff', 'ln(wage)', {X}, per := ['regular', 'industry']", "predict", "fitted"),
        (f"kmeans('staff', 3, {[*X[:-1], 'sex']}, per := 'regular'", "assign", "cluster_distance"),
        (f"lda('staff', 'ln(wage)', {[*X[:-1], 'sex']}, bins := 3", "project", "ld2"),
    ],
    ids=["regress", "kmeans", "lda"],
)
def test_stored_terms_take_raw_columns(staff, call, scorer, added):
    staff.execute(f"CREATE TABLE fit AS FROM {call}, {CODING}, output := 'model')")
    own = np.array(column(staff, f"SELECT {added} FROM {call}, {CODING}, output := 'rows') ORDER BY id"), float)
    [query] = column(staff, "SELECT model_sql(list(model), 'staff') FROM fit")
    for source in (f"{scorer}('staff', 'fit')", f"({query})"):
        found = np.array(column(staff, f"SELECT {added} FROM {source} ORDER BY id"), float)
        np.testing.assert_allclose(found, own, rtol=1e-7, atol=1e-9)
    assert 400 < np.isfinite(own).sum() < 500


def test_a_column_with_exactly_that_name_wins(con):
    con.execute("""CREATE TABLE t AS SELECT range + 1 AS a, range % 3 AS "ln(a)", range % 2 AS "b:c", range % 5 AS d,
                   2 * "ln(a)" + 3 * "b:c" * d AS y FROM range(30)""")
    found = rows(con, "SELECT term, round(estimate, 9) FROM regress('t', 'y', ['LN(A)', 'b:c:d', 'ln( a )'])")
    assert found[:3] == [("(intercept)", 0), ("ln(a)", 2), ("b:c:d", 3)]


def test_standardize_adds_a_term_and_leaves_a_category(con):
    con.execute("CREATE TABLE t AS SELECT unnest([1, 100, 0]) AS a, unnest([7, 8, 9]) AS grade")
    assert records(con, "FROM standardize('t', ['ln(a)', 'a'], 'minmax')")[1:] == [
        {"a": 1, "grade": 8, "ln(a)": 1},
        {"a": 0, "grade": 9, "ln(a)": None},
    ]
    assert column(con, "SELECT grade FROM standardize('t', categorical := 'grade')") == [7, 8, 9]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("['log(tenure)']", ["'log(tenure)'", "ln(column)"]),
        ("['ln(tenur)']", ["'tenur'", "Did you mean 'tenure'"]),
        ("['tenure^12']", ["'tenure^12'", "power up to 9"]),
        ("['tenure^0.5']", ["power up to 9"]),
        ("['ln(sex)']", ["'sex' must hold numbers"]),
        ("['education:sx']", ["'sx'", "Did you mean 'sex'"]),
        ("['wage^2']", ["'wage' is the outcome"]),
        ("['education); DROP TABLE staff; --']", ["does not have"]),
        ("['sex'], reference := {'sex': 'mal'}", ["level 'mal'", "Did you mean 'male'"]),
        ("['grade'], reference := {'grade': 10}", ["not a category", "categorical"]),
        ("['sex'], categorical := ['grade']", ["categorical names 'grade'", "not a term"]),
        ("['ln(education)'], weights := 'hired'", ["'hired'", "must hold numbers"]),
        ("['id*sex*grade*hired*seen*tenure*regular*weight*industry']", ["limit is 8"]),
    ],
)
def test_mistakes_in_terms_are_named(staff, arguments, words):
    refused(staff, f"FROM regress('staff', 'ln(wage)', {arguments})", *words)


def test_digits_and_na_are_numbers_where_no_category_could_be_meant(con):
    con.execute("CREATE TABLE t AS SELECT unnest(['12', 'NA', '14']) AS v")
    assert column(con, "FROM standardize('t', ['v'], 'none')") == [12, None, 14]
    assert one(con, "FROM kmeans('t', 1, output := 'centers')")["center"] == 13


def test_an_overflow_is_refused_and_not_skipped(con):
    con.execute("CREATE TABLE t AS SELECT unnest([1, 2, 1e200]) AS a")
    refused(con, "FROM kmeans('t', 1, ['a^2'])", "'a^2' has values beyond")


def test_a_column_too_small_for_its_sums_is_refused(con):
    con.execute("CREATE TABLE t AS SELECT unnest([0, 1, 3]) * 1e-285 AS a, 0 AS zero")
    refused(con, "FROM standardize('t', ['zero', 'a'])", "'a' has only values below")


@pytest.mark.parametrize("per", ["", ", per := 'g'"])
def test_a_slope_that_no_double_can_hold_is_refused(con, per):
    con.execute(
        """CREATE TABLE t AS SELECT i % 20 AS g, i * 1e-200 AS tiny, i * 1e100 AS large, i * 1e200 AS huge
           FROM range(100) t(i)"""
    )
    refused(con, f"FROM regress('t', 'huge', ['tiny'], output := 'model'{per})", "ranges of 'huge' and 'tiny' differ")
    refused(con, f"FROM regress('t', 'tiny', ['huge']{per})", "ranges of 'tiny' and 'huge' differ")
    slopes = rows(con, f"SELECT estimate FROM regress('t', 'large', ['tiny']{per}) WHERE term = 'tiny'")
    assert slopes == [(pytest.approx(1e300),)] * (20 if per else 1)


def test_an_infinite_date_is_missing(con):
    con.execute(
        "CREATE TABLE t AS SELECT unnest([DATE '1970-01-03', 'infinity', '1969-12-31']) AS d, d::TIMESTAMP AS s"
    )
    assert rows(con, "FROM standardize('t', ['d', 's'], 'none')") == [(2, 2), (None, None), (-1, -1)]


def test_a_model_refuses_numbers_for_dates_and_dates_for_numbers(staff):
    staff.execute("CREATE TABLE fit AS FROM regress('staff', 'wage', ['hired', 'tenure'], output := 'model')")
    for change, words in {
        "2020 AS hired": "dates",
        "hired AS tenure": "numbers",
        "hired::TEXT AS hired": "dates",
    }.items():
        refused(
            staff, f"WITH s AS (SELECT * REPLACE ({change}) FROM staff) FROM predict('s', 'fit')", f"must hold {words}"
        )
    staff.execute("CREATE TABLE s AS SELECT * REPLACE (hired::TIMESTAMP AS hired) FROM staff")
    same = "SELECT sum(fitted) FROM predict('{}', 'fit')"
    assert one(staff, same.format("s")) == one(staff, same.format("staff"))
