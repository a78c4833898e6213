"""The rules that hold for every function."""

import duckdb
import pytest
from contract import FITS, Subject, assert_close, each, fill, has_nan, without
from support import column, refused, rows

import duckclust
from duckclust import sqltext
from duckclust.engine.job import Job
from duckclust.functions import FUNCTIONS
from duckclust.spec.function import Scalar

SOURCE = ("x0", "x1", "y", "class", "side", "part", "w")


@pytest.fixture(scope="module")
def shared():
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def con(shared):
    shared.execute("SET threads = 2")
    fill(shared)
    return shared


def derive(con, query):
    con.execute(f"CREATE OR REPLACE TABLE u AS {query}")


def added(subject, found):
    """What a call computed, without the source's own columns and the model's text."""
    kept = ("x0", "x1") if subject.function.name == "standardize" else ()
    return without(found, "model", *(set(SOURCE) - set(kept) if subject.adds_to_rows else ()))


@each()
def test_an_empty_source_gives_an_empty_result_of_the_same_shape(con, subject):
    derive(con, "FROM t WHERE id < 0")
    assert subject.run(con, source="u") == []
    assert rows(con, f"DESCRIBE FROM {subject.call(source='u')}") == rows(con, f"DESCRIBE FROM {subject.call()}")


@each()
@pytest.mark.parametrize(
    "query",
    [
        "FROM t LIMIT 1",
        "FROM t LIMIT 2",
        "FROM t LIMIT 7",
        "SELECT * REPLACE (NULL::DOUBLE AS x0, NULL::VARCHAR AS class) FROM t",
        "SELECT * REPLACE (NULL AS x0, NULL AS y) FROM t",
        "SELECT * REPLACE (0.1 AS x0, 0.1 AS x1) FROM t",
        "SELECT * REPLACE (0.1 AS y, 'p' AS class) FROM t",
        "SELECT * REPLACE (id % 2 AS x0, id % 2 AS x1) FROM t",
        "SELECT * REPLACE (CASE id WHEN 0 THEN 1e308 WHEN 1 THEN -1e308 ELSE x0 END AS x0) FROM t",
        "SELECT * REPLACE (x0 * 1e-320 AS x0, x1 * 1e-320 AS x1) FROM t",
    ],
    ids=["1 row", "2 rows", "7 rows", "null", "untyped", "constant", "one class", "2 points", "huge", "subnormal"],
)
def test_degenerate_sources_give_a_clear_error_or_no_nan(con, subject, query):
    derive(con, query)
    for grouping in [{}, {"per": "part"}][: 1 + subject.takes("per")]:
        try:
            assert not has_nan(subject.run(con, source="u", **grouping))
        except duckdb.Error as error:
            assert str(error).startswith(f"Invalid Input Error: {subject.function.name}: "), error


@each()
def test_rows_with_missing_values_take_no_part(con, subject):
    derive(con, """FROM t UNION ALL SELECT t.* REPLACE (1000 + i AS id, v AS x0, NULL AS class)
                   FROM t, (VALUES (1, NULL), (2, 'nan'::DOUBLE), (3, '-inf'::DOUBLE)) bad(i,
                   v) WHERE id = 0""")  # fmt: skip
    clean, dirty = subject.run(con), subject.run(con, source="u")
    assert without(dirty[: len(clean)], "n_skipped") == without(clean, "n_skipped")
    assert len(dirty) == len(clean) + 3 * subject.adds_to_rows
    assert all(value is None for row in without(added(subject, dirty[len(clean) :]), "id") for value in row.values())
    assert all(row.get("n_skipped", 3) == 3 for row in dirty)


@each([s for s in FITS if s.function.name != "standardize"], taking="scale")
def test_a_constant_column_contributes_nothing(con, subject):
    derive(con, "SELECT *, 0.1 AS flat FROM t")
    found = subject.run(con, source="u", features=["x0", "flat", "x1"])
    found = [row for row in without(found, "flat", "features", "model", "note") if row.get("feature") != "flat"]
    assert_close(found, without(subject.run(con), "features", "model", "note"))


@each()
def test_row_order_and_threads_change_nothing(con, subject):
    derive(con, "FROM t ORDER BY hash(id)")
    con.execute("SET threads = 1")
    expected = subject.run(con)
    con.execute("SET threads = 8")
    assert subject.run(con, source="u") == expected


@each([s for s in FITS if s.adds_to_rows])
def test_results_stay_with_their_rows_past_the_first_vector(con, subject):
    fill(con, 5000)
    derive(con, "FROM t ORDER BY hash(id)")
    assert subject.run(con, source="u") == subject.run(con)


@each()
def test_every_numeric_type_gives_the_same_result(con, subject):
    expected = added(subject, subject.run(con))
    kinds = [
        "TINYINT",
        "SMALLINT",
        "INTEGER",
        "BIGINT",
        "HUGEINT",
        "BIGNUM",
        "FLOAT",
        "DECIMAL(4, 1)",
        "DECIMAL(18, 4)",
    ]
    kinds += ["UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT", "DECIMAL(38, 10)", "DOUBLE"]
    for first, second in zip(kinds[::2], kinds[1::2], strict=True):
        derive(con, f"SELECT * REPLACE (x0::{first} AS x0, x1::{second} AS x1) FROM t")
        assert added(subject, subject.run(con, source="u")) == expected, (first, second)


@each()
@pytest.mark.parametrize("change", ["{} * 2 ** 900", "{} * 2 ** -900", "{} + 2 ** 40"], ids=["huge", "tiny", "offset"])
def test_units_and_offsets_change_nothing_that_has_no_unit(con, subject, change):
    derive(con, f"SELECT * REPLACE ({change.format('x0')} AS x0) FROM t")
    with_units = (
        "center",
        "loading",
        "mean",
        "sd",
        "median",
        "overall_mean",
        "p_holm",
        "conf_low",
        "conf_high",
        "estimate",
        "std_error",
    )
    found, expected = (
        [
            row
            for row in without(added(subject, subject.run(con, source=source)), *with_units)
            if row.get("term") != "(intercept)"
        ]
        for source in "ut"
    )
    assert_close(found, expected, rel=1e-7)


@each(taking="weights")
def test_the_scale_of_the_weights_changes_nothing(con, subject):
    derive(con, "SELECT * REPLACE (w * 1234.567 AS w) FROM t")
    found, expected = (
        without(added(subject, subject.run(con, source=s, weights="w")), "inertia", "objective", "loss", "iterations")
        for s in "ut"
    )
    assert_close(found, expected)


@each([s for s in FITS if s.output != "merges"], taking="weights")
def test_whole_weights_give_the_estimates_of_repeated_rows(con, subject):
    derive(con, "SELECT t.* FROM t, range(w)")
    estimates = {
        "center",
        "estimate",
        "loading",
        "mean",
        "median",
        "inertia",
        "r_squared",
        "explained",
        "objective",
        "loss",
    }
    estimates |= {"cluster", "cluster_distance", "ld1", "pc1", "fitted", "x0"}
    repeated = subject.run(con, source="u", **{"id": None} if subject.takes("id") else {})
    repeated = list({row["id"]: row for row in repeated}.values()) if subject.adds_to_rows else repeated
    found, expected = (
        [{k: v for k, v in row.items() if k in estimates} for row in r]
        for r in (subject.run(con, weights="w"), repeated)
    )
    assert_close(found, expected, rel=1e-7)


@each(taking="weights")
def test_zero_weights_take_no_part_and_negative_ones_are_refused(con, subject):
    derive(con, "FROM t UNION ALL SELECT * REPLACE (1000 AS id, 999 AS x0, 0 AS w) FROM t WHERE id = 0")
    expected = without(subject.run(con, weights="w"), "n_skipped")
    assert without(subject.run(con, source="u", weights="w"), "n_skipped")[: len(expected)] == expected
    derive(con, "SELECT * REPLACE (w - 2 AS w) FROM t")
    refused(con, f"FROM {subject.call(source='u', weights='w')}", subject.function.name, "'w'", "negative weight: -1")


@each([s for s in FITS if "per" not in s.arguments()], taking="per")
def test_per_equals_separate_calls(con, subject):
    together = subject.run(con, per="PART")
    assert ("part", "SMALLINT") in [row[:2] for row in rows(con, f"DESCRIBE FROM {subject.call(per='PART')}")]
    for part in (0, 1):
        derive(con, f"FROM t WHERE part = {part}")
        own = [row for row in together if row["part"] == part]
        assert without(own, "part", "note", "model") == without(subject.run(con, source="u"), "part", "note", "model")


@each([s for s in FITS if "per" not in s.arguments()], taking="per")
def test_a_group_that_cannot_be_fitted_leaves_the_others_alone(con, subject):
    derive(
        con, "FROM t UNION ALL SELECT * REPLACE (1000 AS id, 9 AS part, NULL AS x0, NULL AS class) FROM t WHERE id = 0"
    )
    *others, last = subject.run(con, source="u", per="part")
    assert others == subject.run(con, per="part")
    assert subject.adds_to_rows or (last["part"], last["note"][:12]) == (9, "0 of 1 row c")


AWKWARD = {
    "t": '"my ""table""; DROP"',
    "x0": "임금 a'b",
    "x1": 'select "x"',
    "y": "*",
    "class": "__duckclust_row",
    "side": "t",
    "part": "a.b; --",
    "w": "f0",
    "id": "{name}",
}


@each()
def test_any_name_works(con, subject):
    renamed = ", ".join(f"{name} AS {sqltext.identifier(AWKWARD[name])}" for name in ("id", *SOURCE))
    con.execute(f"CREATE OR REPLACE TABLE {AWKWARD['t']} AS SELECT {renamed} FROM t")
    plain = subject.arguments(
        **{name: value for name, value in {"per": "part", "weights": "w"}.items() if subject.takes(name)}
    )
    awkward = {k: [AWKWARD[n] for n in v] if isinstance(v, list) else AWKWARD.get(v, v) for k, v in plain.items()}
    numbers = [
        [
            [value for value in row.values() if not isinstance(value, str | list)]
            for row in subject.run(con, **arguments)
        ]
        for arguments in (awkward, plain)
    ]
    assert numbers[0] == numbers[1]


@each()
def test_binding_never_fits(con, subject, monkeypatch):
    fits = []
    monkeypatch.setattr(Job, "fit", fits.append)
    for prefix in ("DESCRIBE", "EXPLAIN", "CREATE OR REPLACE VIEW v AS"):
        rows(con, f"{prefix} FROM {subject.call()}")
    assert fits == []


@each([s for s in FITS if s.adds_to_rows and s.takes("name")])
def test_an_added_column_never_hides_behind_an_old_one(con, subject):
    derive(con, f"FROM {subject.call()}")
    refused(con, f"DESCRIBE FROM {subject.call(source='u')}", subject.function.name, "already has a column", "name :=")
    before, after = (
        column(con, f"DESCRIBE {query}") for query in ("u", f"FROM {subject.call(source='u', name='again')}")
    )
    assert after[: len(before)] == before
    assert all(name.startswith("again") for name in after[len(before) :])


@each()
def test_a_misspelt_column_is_named_with_its_near_match(con, subject):
    for param, value in subject.arguments().items():
        if value in ("class", "side", "part") or isinstance(value, list):
            wrong, right = (["x0", "x11"], "x1") if isinstance(value, list) else (value + "e", value)
            refused(
                con,
                f"DESCRIBE FROM {subject.call(**{param: wrong})}",
                subject.function.name,
                param,
                f"Did you mean {right!r}",
            )


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_every_parameter_refuses_bad_values_while_binding(con, function):
    subject, prefix = (
        Subject(function, next(iter(function.outputs), None)),
        "SELECT" if isinstance(function, Scalar) else "DESCRIBE FROM",
    )
    for param in function.all_params:
        for value in param.constraint.wrong + [None] * param.required:
            words = f"{function.name}: {param.name} ", param.constraint.allowed
            refused(con, f"{prefix} {subject.call(**{param.name: value})}", *words)
