"""The rules that hold for the results of every function, with ordinary blocks and with tiny ones."""

from dataclasses import replace

import duckdb
import pytest
from contract import BY_NAME, COLUMNS, NUMBERS, SUBJECTS, assert_close, each, fill, has_nan, without, without_training
from support import column, records, refused, rows

from duckclust import sqltext
from duckclust.core.kernels import threads
from duckclust.functions import FUNCTIONS

WITH_UNITS = (
    "center",
    "loading",
    "mean",
    "sd",
    "median",
    "overall_mean",
    "conf_low",
    "covariance",
    "conf_high",
    "effect",
    "estimate",
    "std_error",
    "log_likelihood",
    "bic",
    "description",
)


@pytest.fixture(params=["whole", "tiny"])
def con(request, filled, shrink):
    if request.param == "tiny":
        shrink()
    return filled


def derive(con, query):
    con.execute(f"CREATE OR REPLACE TABLE u AS {query}")


def added(subject, found):
    """What a call computed, without the source's own columns and the text of models and rules."""
    kept = subject.features if subject.function.name == "standardize" else ()
    return without(found, "model", "rule", *(set(COLUMNS[1:]) - set(kept) if subject.adds_to_rows else ()))


def has_features(subject):
    return bool(subject.features)


def ungrouped(subject):
    return "per" not in subject.fit.arguments() or subject.function.name == "regress"


def test_every_function_is_a_subject_or_reads_no_rows():
    others = {function.name for function in FUNCTIONS} - {subject.function.name for subject in SUBJECTS}
    assert others == {"sample_wages", "model_sql"}  # Each has a test of its own below.


def test_generated_rows_do_not_depend_on_threads(con):
    expected = rows(con.execute("SET threads = 1"), "FROM sample_wages(9000)")
    assert rows(con.execute("SET threads = 8"), "FROM sample_wages(9000)") == expected


@each(lambda subject: subject.producer and subject.adds_to_rows and subject.output == "rows")
def test_every_model_exports_the_scores_that_it_gives(con, subject):
    if str(subject) == "assign-rows-regress_mixture":  # Its SQL is that of predict.
        subject = replace(subject, function=BY_NAME["predict"])
    [query] = column(con, f"SELECT model_sql(list(model), 't') FROM {subject.producer.call(per='part')}")
    assert_close(records(con, f"FROM ({query}) ORDER BY id"), subject.run(con, per="part"))


@each()
def test_tiny_blocks_change_no_bit_and_start_threads(filled, subject, shrink, monkeypatch):
    expected, shared_out, share = subject.run(filled), [], threads.share
    assert all(any(row[name] is not None for row in expected) for name in expected[0].keys() - subject.may_be_null)
    shrink()
    monkeypatch.setattr(threads, "share", lambda *args: shared_out.append(len(found := share(*args))) or found)
    assert subject.run(filled) == expected
    assert 2 < max(shared_out) <= 8


@each()
def test_an_empty_source_gives_an_empty_result_of_the_same_shape(con, subject):
    derive(con, "FROM t WHERE id < 0")
    assert subject.run(con, source="u", fitted_on="t") == []
    assert rows(con, f"DESCRIBE {subject.query(source='u')}") == rows(con, f"DESCRIBE {subject.query()}")


DEGENERATE = {
    "1 row": "FROM t LIMIT 1",
    "2 rows": "FROM t LIMIT 2",
    "7 rows": "FROM t LIMIT 7",
    "null": "SELECT * REPLACE (NULL::DOUBLE AS {x}) FROM t",
    "untyped": "SELECT * REPLACE (NULL AS {x}) FROM t",
    "constant": f"SELECT * REPLACE ({', '.join(f'0.1 AS {name}' for name in NUMBERS)}) FROM t",
    "one class": "SELECT * REPLACE (0.1 AS log_wage, 0.1 AS wage, 'p' AS segment, 'f' AS sex, true AS regular) FROM t",
    "2 points": "SELECT * REPLACE (id % 2 AS education, id % 2 AS experience, id % 2 AS tenure) FROM t",
    "huge": "SELECT * REPLACE (CASE id WHEN 0 THEN 1e308 WHEN 1 THEN -1e308 ELSE tenure END AS {x}) FROM t",
    "subnormal": "SELECT * REPLACE (education * 1e-320 AS education, experience * 1e-320 AS experience) FROM t",
}


@each()
def test_degenerate_sources_give_a_clear_error_or_no_nan(con, subject):
    speakers = tuple(f"Invalid Input Error: {own.function.name}: " for own in (subject, subject.fit))
    for case, query in DEGENERATE.items():
        derive(con, query.format(x=subject.first))
        for grouping in [{}, {"per": "part"}] if subject.takes("per") else [{}]:
            try:
                assert not has_nan(subject.run(con, source="u", **grouping)), case
            except duckdb.Error as error:
                assert str(error).startswith(speakers) or "there is no model" in str(error), (case, error)


@each(lambda subject: not subject.function.keeps_gaps)
def test_rows_with_missing_values_take_no_part(con, subject):
    bad = "v" if subject.features else "NULL"
    derive(con, f"""FROM t UNION ALL SELECT t.* REPLACE (1000 + i AS id, {bad} AS {subject.first})
                    FROM t, (VALUES (1, NULL), (2, 'nan'::DOUBLE), (3, '-inf'::DOUBLE)) bad(i, v)
                    WHERE id = 0""")  # fmt: skip
    clean, dirty = without_training(subject.run(con)), without_training(subject.run(con, source="u"))
    assert without(dirty[: len(clean)], "n_skipped") == without(clean, "n_skipped")
    assert len(dirty) == len(clean) + (3 if subject.adds_to_rows else 0)
    assert all(value is None for row in without(added(subject, dirty[len(clean) :]), "id") for value in row.values())
    if not subject.adds_to_rows and subject.output not in ("merges", "leaves", "pairs"):
        assert max(row["n_skipped"] for row in dirty) == 3


@each(lambda subject: subject.function.name != "standardize", taking="scale")
@pytest.mark.parametrize("flat", ["0.1", "((experience + 0.7) * 15.3) / (experience + 0.7)"], ids=["exact", "rounded"])
def test_a_constant_column_contributes_nothing(con, subject, flat):
    derive(con, f"SELECT *, {flat} AS flat FROM t")
    features, metric = subject.features, {"metric": "euclidean"} if subject.takes("metric") else {}
    found = subject.run(con, source="u", features=[features[0], "flat", *features[1:]], **metric)
    found = [row for row in without(found, "flat", "features", "model", "note") if row.get("feature") != "flat"]
    assert_close(found, without(subject.run(con, **metric), "features", "model", "note"))


@each()
def test_row_order_and_threads_change_nothing(con, subject):
    derive(con, "FROM t ORDER BY hash(id)")
    expected = subject.run(con.execute("SET threads = 1"))
    assert subject.run(con.execute("SET threads = 8"), source="u") == expected


@each(lambda subject: subject.adds_to_rows)
def test_results_stay_with_their_rows_past_the_first_vector(filled, subject):
    fill(filled, 4200)
    derive(filled, "FROM t ORDER BY hash(id)")
    assert subject.run(filled, source="u") == subject.run(filled)


SIGNED = "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"
KINDS = (
    *SIGNED,
    *(f"U{kind}" for kind in SIGNED),
    "BIGNUM",
    "FLOAT",
    "DECIMAL(4, 1)",
    "DECIMAL(18, 4)",
    "DECIMAL(38, 10)",
)


@each(has_features)
def test_every_numeric_type_gives_the_same_result(filled, subject):
    expected, other = (
        added(subject, subject.run(filled)),
        "experience" if subject.first != "experience" else "education",
    )
    for first, second in zip(KINDS[::2], (*KINDS[1::2], "DOUBLE"), strict=True):
        derive(
            filled,
            f"SELECT * REPLACE ({subject.first}::{first} AS {subject.first}, {other}::{second} AS {other}) FROM t",
        )
        assert added(subject, subject.run(filled, source="u")) == expected, (first, second)


def depends_on_zero(row):
    return row.get("term") == "(intercept)" or (row.get("component") == "unexplained" and row["term"] != "(total)")


@each(has_features)
def test_units_and_offsets_change_nothing_that_has_no_unit(con, subject):
    def unitless(source):
        found = subject.run(con, source=source, **{"scale": "zscore"} if subject.takes("scale") else {})
        return [row for row in without(added(subject, found), *WITH_UNITS, "p_holm") if not depends_on_zero(row)]

    expected = unitless("t")
    for change in ("* 2 ** 900", "* 2 ** -900", "+ 2 ** 40"):
        derive(con, f"SELECT * REPLACE ({subject.first} {change} AS {subject.first}) FROM t")
        rounded_mean = subject.function.name == "standardize" and "+" in change  # It has 12 bits after the point.
        assert_close(unitless("u"), expected, rel=1e-3 if rounded_mean else 1e-7)


@each(taking="weights")
def test_the_scale_of_the_weights_changes_nothing(con, subject):
    derive(con, "SELECT * REPLACE (w * 1234.567 AS w) FROM t")
    found, expected = (
        without(added(subject, subject.run(con, source=s, weights="w")), "inertia", "objective", "loss", "iterations")
        for s in "ut"
    )
    assert_close(found, expected)


@each(lambda subject: subject.fit.output != "merges", taking="weights")
def test_whole_weights_give_the_estimates_of_repeated_rows(con, subject):
    if subject.fit.function.name.endswith("_mixture"):  # Among classes that are only chance, the count of rows decides.
        con.execute("UPDATE t SET log_wage = log_wage + 30, experience = experience + 90 WHERE id % 5 < 2")
        con.execute("UPDATE t SET log_wage = log_wage + 30 WHERE id % 3 = 0")
    derive(con, "SELECT t.* FROM t, range(w)")
    estimates = {"center", "estimate", "loading", "mean", "median", "inertia", "r_squared", "explained", "objective"}
    estimates |= {"loss", "cluster", "cluster_distance", "ld1", "pc1", "fitted", subject.first}
    repeated = subject.run(con, source="u", **{"id": None} if subject.takes("id") else {})
    repeated = list({row["id"]: row for row in repeated}.values()) if subject.adds_to_rows else repeated
    found, expected = (
        [{name: value for name, value in row.items() if name in estimates} for row in result]
        for result in (subject.run(con, weights="w"), repeated)
    )
    assert_close(found, expected, rel=1e-7)


@each(taking="weights")
def test_zero_weights_take_no_part_and_negative_ones_are_refused(con, subject):
    derive(con, f"FROM t UNION ALL SELECT * REPLACE (1000 AS id, 999 AS {subject.first}, 0 AS w) FROM t WHERE id = 0")
    expected = without(subject.run(con, weights="w"), "n_skipped")
    assert without(subject.run(con, source="u", weights="w"), "n_skipped")[: len(expected)] == expected
    derive(con, "SELECT * REPLACE (w - 2 AS w) FROM t")
    refused(con, subject.query(source="u", weights="w"), subject.fit.function.name, "'w'", "negative weight: -1")


@each(ungrouped, taking="per")
def test_per_equals_separate_calls(con, subject):
    together = subject.run(con, per="PART")
    assert ("part", "SMALLINT") in [row[:2] for row in rows(con, f"DESCRIBE {subject.query(per='PART')}")]
    for part in (0, 1):
        derive(con, f"FROM t WHERE part = {part}")
        own, alone = [row for row in together if row["part"] == part], subject.run(con, source="u", per=None)
        assert without(own, "part", "note", "model") == without(alone, "part", "note", "model")


@each(taking="per")
def test_several_columns_of_per_equal_one_that_combines_them(con, subject):
    derive(
        con, "SELECT *, if(id % 7 = 0, NULL, id < 75 OR part = 1) AS early, concat_ws('', part || early) AS key FROM t"
    )
    con.execute("UPDATE u SET key = nullif(key, '')")
    several, combined = (subject.run(con, source="u", per=per) for per in (["part", "early"], "key"))
    assert without(several, "part", "early", "key", "model", "note") == without(
        combined, "part", "early", "key", "model", "note"
    )
    if combined and "key" in combined[0] and not subject.adds_to_rows:
        assert list(several[0])[:2] == ["part", "early"]
        assert [f"{row['part']}{row['early']}".lower() for row in several] == [row["key"] for row in combined]


@each(lambda subject: ungrouped(subject) and not subject.function.keeps_gaps, taking="per")
def test_a_group_that_cannot_be_fitted_leaves_the_others_alone(con, subject):
    derive(
        con, f"FROM t UNION ALL SELECT * REPLACE (1000 AS id, 9 AS part, NULL AS {subject.first}) FROM t WHERE id = 0"
    )
    *others, last = subject.run(con, source="u", per="part")
    assert others == subject.run(con, per="part")
    assert subject.adds_to_rows or (last["part"], bool(last["note"])) == (9, True)


def numbers_of(subject, found, *ignored):
    kept = without(added(subject, found), *ignored)
    return [[value for value in row.values() if not isinstance(value, str | list)] for row in kept]


@each(has_features)
def test_terms_and_dates_equal_columns_made_in_sql(con, subject):
    """The date and the timestamp hold the tenure and the experience, in days since 1970."""
    derive(con, """SELECT *, ln(nullif(tenure, 0)) AS logged, education ** 2 AS squared,
                   DATE '1970-01-01' + experience::INT AS day FROM t""")  # fmt: skip
    made = "logged", "squared", "day", "ln(tenure)", "Education ^ 2", "experience", "education"
    found, expected = (
        numbers_of(subject, subject.run(con, source="u", **{subject.features_param: features}), *made)
        for features in (["ln(tenure)", "Education ^ 2", "day"], ["logged", "squared", "experience"])
    )
    assert_close([dict(enumerate(row)) for row in found], [dict(enumerate(row)) for row in expected])


@each(lambda subject: subject.features and subject.function.name != "standardize")
def test_a_categorical_number_equals_an_enum_in_the_same_order(con, subject):
    derive(con, "SELECT *, id % 3 + 1 AS grade, grade::VARCHAR::ENUM('2', '1', '3') AS level FROM t")
    coding = {"categorical": ["GRADE"], "reference": {"grade": 2}}
    found = subject.run(con, source="u", **{subject.features_param: [subject.first, "tenure", "grade"]}, **coding)
    expected = subject.run(con, source="u", **{subject.features_param: [subject.first, "tenure", "level"]})
    assert numbers_of(subject, found) == numbers_of(subject, expected)


AWKWARD = {
    "t": '"my ""table""; DROP"',
    "education": "임금 a'b",
    "experience": 'select "x"',
    "tenure": "ln(x):y^2",
    "log_wage": "*",
    "segment": "__duckclust_row",
    "sex": "t",
    "part": "a.b; --",
    "w": "(group)",
    "id": "{name}",
}


@each()
def test_any_name_works(filled, subject):
    renamed = ", ".join(f"{name} AS {sqltext.identifier(AWKWARD.get(name, name))}" for name in COLUMNS)
    filled.execute(f"CREATE OR REPLACE TABLE {AWKWARD['t']} AS SELECT {renamed} FROM t")
    plain = subject.fit.arguments(**{k: v for k, v in {"per": "part", "weights": "w"}.items() if subject.takes(k)})
    awkward = {
        k: [AWKWARD.get(n, n) for n in v] if isinstance(v, list) else AWKWARD.get(v, v) for k, v in plain.items()
    }
    found, expected = (
        [[v for v in row.values() if not isinstance(v, str | list)] for row in subject.run(filled, **arguments)]
        for arguments in (awkward, plain)
    )
    assert found == expected
