"""regress_quantile against linear programming, statsmodels and R, and its tests by simulation."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import r
import statsmodels.api as sm
from scipy import optimize, stats
from support import column, frame, load, one, records, refused, rows

from duckclust.core.data.spill import SpillFile
from duckclust.core.kernels import threads
from duckclust.core.regression.quantile import band, planes, simplex

MINCER = "'wages', 'log_wage', ['education', 'experience', 'sex']"


def fit(con, x, y, quantile, options="", **others):
    features = load(con, x, y=y, **others)
    return frame(con, f"FROM regress_quantile('t', 'y', {features}, {quantile}{options})")


def with_constant(x):
    return np.column_stack([np.ones(len(x)), x])


def check_loss(residuals, quantile, w=1):
    return (w * residuals * (quantile - (residuals < 0))).sum()


def least_loss(x, y, w, quantile):
    """The value of the dual program."""
    bounds = np.column_stack([w * (quantile - 1), w * quantile])
    return -optimize.linprog(-y, A_eq=with_constant(x).T, b_eq=np.zeros(x.shape[1] + 1), bounds=bounds).fun


def awkward(rng, n):
    """Ties, duplicates, rare flags, heavy tails and a collinear column."""
    columns = [rng.normal(size=n), rng.integers(2, size=n), 0.1 * rng.integers(5, size=n), np.arange(n) < 2]
    columns += [rng.standard_cauchy(n), rng.integers(1990, 2020, n)]
    x = np.column_stack([columns[j] for j in rng.permutation(6)[: rng.integers(1, 5)]]).astype(float)
    e = x[:, 0] * rng.integers(2) + rng.normal(size=n)
    outcomes = e, np.round(e), np.log1p(np.abs(np.round(3 * e))), np.maximum(e, 0), np.where(e > 2, 1e6, e)
    w = np.ones(n), 1.0 + rng.integers(3, size=n), rng.lognormal(0, 1.5, n)
    quantile = rng.choice([0.5, 0.5, 0.25, 0.9, 0.01])
    return np.column_stack([x, x[:, 0] + x[:, -1]]), outcomes[rng.integers(5)], w[rng.integers(3)], quantile


def smooth(n, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(0, 2, n), rng.integers(2, size=n)])
    return x, x @ [0.5, -0.3] + rng.normal(size=n) * (1 + 0.3 * x[:, 0]), rng


def test_the_loss_is_the_least_and_the_plane_a_vertex(con):
    for seed in range(40):
        x, y, w, quantile = awkward(np.random.default_rng(seed), (12, 60, 200)[seed % 3])
        estimate = fit(con, x, y, quantile, ", weights := 'w'", w=w).estimate.to_numpy()
        residuals = y - with_constant(x) @ np.nan_to_num(estimate)
        least = pytest.approx(least_loss(x, y, w, quantile), rel=1e-7, abs=1e-8)
        assert np.isnan(estimate[-1])
        assert check_loss(residuals, quantile, w) == least, seed
        assert (np.abs(residuals) < 1e-7).sum() >= np.isfinite(estimate).sum()
        call = f"'t', 'y', {[f'x{j}' for j in range(x.shape[1])]}, {quantile}, weights := 'w', output := 'model'"
        assert one(con, f"FROM regress_quantile({call})")["loss"] == least


def test_of_several_minima_it_takes_the_lowest_however_the_rows_come(con):
    several = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x, y = np.array(list(itertools.product([0, 1], [-1, 0, 1])) * 2, float), rng.integers(4, size=12) * 0.1
        w, full = rng.integers(1, 2 + seed % 2, 12), with_constant(x)
        triples = [
            list(own) for own in itertools.combinations(range(12), 3) if abs(np.linalg.det(full[list(own)])) > 0.1
        ]
        vertices = [np.linalg.solve(full[own], y[own]) for own in triples]
        ranked = sorted(
            {tuple(np.round([check_loss(y - full @ b, 0.5, w), w @ full @ b, *b[1:], b[0]], 9)) for b in vertices}
        )
        several += ranked[0][0] == ranked[1][0]
        lowest, repeated = np.roll(ranked[0][2:], 1), rng.permutation(np.repeat(np.arange(12), w))
        assert fit(con, x, y, 0.5, ", weights := 'w'", w=w * 0.37).estimate.to_numpy() == pytest.approx(
            lowest, abs=1e-8
        )
        assert fit(con, x[repeated], y[repeated], 0.5).estimate.to_numpy() == pytest.approx(lowest, abs=1e-8)
    assert several >= 8


def test_with_one_category_it_gives_each_levels_quantile(wages):
    found = column(wages, "SELECT estimate FROM regress_quantile('wages', 'wage', ['industry'], 0.25)")
    expected = np.array(
        column(wages, "SELECT quantile_disc(wage, 0.25) FROM wages GROUP BY industry ORDER BY industry")
    )
    assert found == pytest.approx([expected[0], *expected[1:] - expected[0]], abs=1e-12)


@pytest.mark.parametrize("margin", [3.0, 0.5], ids=["ample", "narrow"])
def test_a_band_gives_the_fit_of_all_rows(con, monkeypatch, margin):
    bands, gather = [], planes.gather
    monkeypatch.setattr(planes, "gather", lambda *args: bands.extend(args[2:]) or gather(*args))
    monkeypatch.setattr(planes, "_MARGIN", margin)
    for seed in range(12):
        x, y, w, quantile = awkward(np.random.default_rng(seed), 6000)
        others = {"w": w, "job": np.array(list("abcd"))[np.minimum(np.arange(6000) // 5, 2) + np.arange(6000) % 2]}
        query = f"FROM regress_quantile('t', 'y', {[*load(con, x, y=y, **others), 'job']}, {quantile}, weights := 'w')"
        monkeypatch.setattr(planes, "FEW_ROWS", 10**9)
        whole = frame(con, query)
        monkeypatch.setattr(planes, "FEW_ROWS", 0)
        pd.testing.assert_frame_equal(frame(con, query), whole, rtol=1e-8, atol=1e-12)
    assert len(bands) >= 12
    assert margin > 1 or any(own.later for own in bands)


def test_order_threads_and_spilling_change_no_bit(con, tmp_path, monkeypatch):
    con.execute(f"""SET temp_directory = '{tmp_path}'; SET threads = 1;
        COPY (SELECT *, round(wage) AS pay FROM sample_wages(300000)) TO '{tmp_path}/a.parquet';
        COPY (FROM '{tmp_path}/a.parquet' ORDER BY hash(id)) TO '{tmp_path}/b.parquet'""")
    query = "FROM regress_quantile('{}', 'ln(pay)', ['education', 'experience', 'tenure', 'sex'], weights := 'weight')"
    expected, spill, spills = rows(con, query.format(tmp_path / "a.parquet")), SpillFile._spill, []
    monkeypatch.setattr(SpillFile, "_spill", lambda *args: spills.append(1) or spill(*args))
    assert (
        rows(con.execute("SET threads = 2; SET memory_limit = '40MB'"), query.format(tmp_path / "b.parquet"))
        == expected
    )
    assert spills


def test_estimates_and_errors_are_near_those_of_statsmodels(con):
    """It iterates to near the minimum, and takes its densities from a kernel."""
    x, y, _ = smooth(5000)
    found = fit(con, x, y, [0.75, 0.1])
    assert list(found["quantile"]) == [0.75] * 3 + [0.1] * 3
    for quantile, own in found.groupby("quantile"):
        expected = sm.QuantReg(y, with_constant(x)).fit(quantile, p_tol=1e-10, max_iter=5000)
        assert own.estimate.to_numpy() == pytest.approx(expected.params, abs=1e-4)
        assert own.std_error.to_numpy() == pytest.approx(expected.bse, rel=0.2)


def test_errors_follow_hendricks_and_koenker_and_parente_and_santos_silva(con):
    x, y, rng = smooth(6000)
    w, firm, full, z = rng.uniform(1, 3, 6000), rng.integers(600, size=6000), with_constant(x), stats.norm.ppf(0.3)
    y += rng.normal(size=600)[firm]
    h = (stats.norm.ppf(0.975) ** 2 * 1.5 * stats.norm.pdf(z) ** 2 / (2 * z**2 + 1) / 6000) ** (1 / 3)
    found = fit(con, x, y, [float(0.3 - h), 0.3, float(0.3 + h)], ", weights := 'w', level := 0.9", w=w)
    low, middle, high = found.estimate.to_numpy().reshape(3, 3)
    lever = (full * w[:, None]) @ np.linalg.inv(full.T * (w * 2 * h / (full @ (high - low))) @ full)
    robust = found[3:6]
    assert robust.std_error.to_numpy() == pytest.approx(np.sqrt(0.21 * (lever**2).sum(axis=0)), rel=1e-8)
    assert list(robust.conf_high) == pytest.approx(list(middle + stats.t.ppf(0.95, robust.df) * robust.std_error))
    scores = pd.DataFrame(lever * (0.3 - (y < full @ middle))[:, None]).groupby(firm).sum().to_numpy()
    clustered = fit(con, x, y, 0.3, ", weights := 'w', se_cluster := 'firm'", w=w, firm=firm).std_error.to_numpy()
    assert clustered == pytest.approx(np.sqrt((scores**2).sum(axis=0)), rel=0.01)  # CR2 adds a little.
    assert clustered[0] > 1.1 * robust.std_error.iloc[0]


@pytest.mark.r
@pytest.mark.parametrize(("n", "quantile", "weighted"), [(3001, 0.47, False), (8001, 0.9, True), (40001, 0.2, True)])
def test_estimates_errors_and_loss_are_those_of_quantreg(con, n, quantile, weighted):
    x, y, rng = smooth(n)
    w = rng.uniform(1, 3, n) if weighted else np.ones(n)
    found = fit(con, x, y, quantile, ", weights := 'w'", w=w)
    code = f"""library(quantreg); fit <- rq(y ~ x0 + x1, {quantile}, d, weights = w)
        s <- coef(summary(fit, se = "nid")); e <- d$y - cbind(1, d$x0, d$x1) %*% s[, 1]
        data.frame(b = s[, 1], se = s[, 2], loss = sum(d$w * e * ({quantile} - (e < 0))))"""
    expected = r.run(code, frame(con, "FROM t"))
    assert list(found.estimate) == pytest.approx(list(expected.b), rel=1e-9)
    assert list(found.std_error) == pytest.approx(list(expected.se), rel=1e-6)
    model = one(con, f"FROM regress_quantile('t', 'y', ['x0', 'x1'], {quantile}, weights := 'w', output := 'model')")
    assert model["loss"] == pytest.approx(expected.loss[0], rel=1e-9)


DESIGNS = {  # Rows, treated rows, quantile, and what else there is.
    "a small group": (40, 20, 0.5, {}),
    "a rare level that varies more": (300, 30, 0.9, {"spread": 3}),
    "many terms in a tail": (100, 50, 0.05, {"controls": 10}),
    "heaped wages": (400, 200, 0.5, {"heap": 0.3, "controls": 0}),
    "blurred heaps": (400, 200, 0.5, {"heap": 0.3, "controls": 0, "blur": 0.003}),
    "survey weights": (200, 100, 0.25, {"weights": 1}),
    "few clusters in a tail": (300, 150, 0.9, {"clusters": 10}),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_true_nulls_are_kept_and_true_effects_found(con, design):
    (n, treated, quantile, has), runs, rng = DESIGNS[design], 200, np.random.default_rng(1)
    x, e = np.arange(n) < treated, rng.normal(size=(runs, n))
    firm = np.arange(n) * has.get("clusters", n) // n
    if "clusters" in has:
        e = 0.5 * e + 0.75**0.5 * rng.normal(size=(runs, n))[:, firm]
    y = (e - stats.norm.ppf(quantile)) * np.where(x, has.get("spread", 1), 1)
    if "heap" in has:
        y = has["heap"] * np.round(y / has["heap"] + rng.random((runs, 1))) + rng.normal(0, has.get("blur", 0), y.shape)
    others = {"run": np.repeat(np.arange(runs), n), "firm": np.tile(firm, runs)}
    others["w"] = rng.lognormal(0, has.get("weights", 0), runs * n)
    columns = np.column_stack([np.tile(x, runs), rng.normal(size=(runs * n, has.get("controls", 1)))])
    options = ", per := 'run', weights := 'w'" + (", se_cluster := 'firm'" if "clusters" in has else "")
    found = fit(con, columns, (y + 6 * x).ravel(), quantile, options, **others).query("term == 'x0'")
    assert ((found.conf_low > 6) | (found.conf_high < 6)).mean() <= 0.075  # Shifting the effect shifts the interval.
    if design == "many terms in a tail":
        assert found.note.str.contains("too few of its rows").all()
    else:
        assert (found.p_value < 0.05).mean() > (0.2 if "clusters" in has else 0.7)


def test_where_no_test_is_valid_there_is_an_estimate_and_a_note(wages):
    wages.execute("""CREATE TABLE u AS SELECT *, id <= 8 AS rare, (wage > 1e3 OR id = 1)::INT AS rich,
                     round(wage / 10) AS band, id % 20 AS state, state = 0 AS treated FROM wages""")  # fmt: skip
    for call, words in {
        "'wage', ['education', 'rare'], 0.9": "too few of its rows lie beyond",
        "'wage', ['education'], 1e-9": "too few of its rows lie beyond",
        "'rich', ['education']": "too many rows are tied",
        "'wage', ['treated'], se_cluster := 'state'": "rests on one value of state",
    }.items():
        last = records(wages, f"FROM regress_quantile('u', {call})")[-1]
        assert last["estimate"] is not None
        assert words in last["note"]
        assert {last[name] for name in ("std_error", "statistic", "p_value", "conf_low", "conf_high", "df")} == {None}
    last = records(wages, "FROM regress_quantile('u', 'band', ['sex'])")[-1]
    assert "widened" in last["note"]
    assert last["conf_high"] - last["estimate"] > 1  # The estimate can only move by whole bands.


def test_groups_with_absent_levels_or_too_few_rows_keep_their_quantiles(wages):
    wages.execute("""CREATE TABLE u AS SELECT *, if(id = 1, 2, id % 2) AS part FROM wages
                     WHERE part != 1 OR industry != (SELECT max(industry) FROM wages)""")  # fmt: skip
    found = frame(wages, "FROM regress_quantile('u', 'wage', ['education', 'industry'], [0.2, 0.8], per := 'part')")
    assert list(found.columns[:3]) == ["part", "quantile", "term"]
    absent, failed = found.query("part == 1 and estimate.isna()"), found.query("part == 2")
    assert list(absent.note) == ["not estimated: no row has this level"] * 2
    assert list(absent["quantile"]) == list(failed["quantile"]) == [0.2, 0.8]
    assert failed.note.str.contains("1 row cannot fit").all()


def test_a_stored_model_scores_one_quantile(wages):
    wages.execute(f"CREATE TABLE fits AS FROM regress_quantile({MINCER}, [0.1, 0.9], output := 'model')")
    refused(wages, "FROM predict('wages', 'fits')", "2 models for each row", "WHERE quantile = 0.1")
    refused(wages, "SELECT model_sql(list(model), 'wages') FROM fits", "WHERE quantile = 0.1")
    refused(wages, f"FROM regress_quantile({MINCER}, [0.1, 0.9], output := 'rows')", "takes one quantile")
    own = frame(wages, f"FROM regress_quantile({MINCER}, 0.9, output := 'rows', name := 'top')")
    scored = column(wages, "WITH top AS (FROM fits WHERE quantile = 0.9) SELECT fitted FROM predict('wages', 'top')")
    assert scored == list(own.top_fitted)
    assert (own.top_residual < 0).mean() == pytest.approx(0.9, abs=0.003)
    model, y = one(wages, "FROM fits WHERE quantile = 0.9"), own.log_wage.to_numpy()
    flat = check_loss(y - np.quantile(y, 0.9, method="inverted_cdf"), 0.9)
    assert model["pseudo_r_squared"] == pytest.approx(1 - check_loss(own.top_residual, 0.9) / flat)
    damaged = json.dumps(json.loads(model["model"]) | {"quantile": 2})
    refused(wages, f"SELECT model_sql('{damaged}', 'wages')", "'quantile' must be between 0 and 1")


def test_limits_are_refused_by_name(wages, monkeypatch):
    refused(wages, f"FROM regress_quantile({MINCER}, 50)", "quantile must be a number above 0 and below 1")
    wages.execute("CREATE TABLE u AS SELECT *, 'f' || id % 600 AS firm FROM wages")
    refused(wages, "FROM regress_quantile('u', 'wage', ['firm'])", "600 features", "500")
    monkeypatch.setattr(band, "MOST_HELD", 4000)
    refused(wages, f"FROM regress_quantile({MINCER})", "over 1,000 distinct rows", "limit")
    wages.execute("CREATE TABLE many AS FROM sample_wages(50000)")
    monkeypatch.setattr(planes, "gather", None)  # The sample shows it, before any rows are held.
    refused(wages, "FROM regress_quantile('many', 'wage', ['education', 'tenure', 'sex'])", "over 1,000 distinct rows")


def test_the_simplex_stops_when_the_query_does(wages, monkeypatch):
    descend, steps = simplex._descend, []

    def stopped(*args):
        threads.current().stop[0] = True
        steps.append(descend(*args))
        return steps[-1]

    monkeypatch.setattr(simplex, "_descend", stopped)
    refused(wages, f"FROM regress_quantile({MINCER})", "interrupted")
    assert steps == [0]
