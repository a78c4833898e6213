"""A category of many unequal levels is kept as codes, and gives what its indicators give as plain numbers."""

import numpy as np
import pandas as pd
import pytest
from support import frame, refused
from wage_panels import brute_force, regress, workers

from duckclust.core.regression.variance import by_cluster, dense, exposure

LEVELS = 45
CODED = ["a", "job", "grade", "b"]


@pytest.fixture
def staff(con, monkeypatch):
    """Synthetic. `t` has the categories, and `spelt` their indicators."""
    monkeypatch.setattr(dense, "MOST_ROWS", 0)
    data, rng = workers(480, 60), np.random.default_rng(1)
    job = np.append(np.arange(4 * LEVELS) // 4, LEVELS * rng.random(len(data) - 4 * LEVELS) ** 3).astype(int)
    data["job"], data["grade"] = [f"j{level:02}" for level in job], rng.choice(list("pqr"), len(data))
    data["side"], data["band"] = np.arange(len(data)) % 2, (job + rng.integers(2, size=len(data))) % 4
    spelt = pd.get_dummies(data, columns=["job", "grade"], drop_first=True, dtype=float)
    con.register("t", data)
    con.register("spelt", spelt)
    return data, ["a", *(name for name in spelt if name.startswith(("job", "grade"))), "b"]


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_errors_match_brute_force_in_any_order(con, staff, weights, cluster):
    data = staff[0][:300].assign(b=lambda own: own.b + 2000.0)
    data.loc[0, "a"] = 3_000  # A leverage near 1.
    ours = regress(con, data, CODED, weights, cluster, ", se := 'cr2'")
    covariance, df = brute_force(data, CODED, weights, cluster)
    np.testing.assert_allclose(ours[["std_error", "df"]], np.c_[np.sqrt(np.diag(covariance)), df], rtol=1e-6)
    assert ours.equals(regress(con, data.sample(frac=1, random_state=0), CODED, weights, cluster, ", se := 'cr2'"))


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_leading_clusters_are_the_same_in_batches_of_any_size(con, staff, monkeypatch, weights):
    monkeypatch.setattr(exposure, "_MOST_LEADING", 6)
    data = staff[0].assign(firm=lambda own: own.firm.clip(lower=28))  # Most of the rows share one.
    data["y"] += 20 * np.sin(data.firm)
    whole = regress(con, data, CODED, weights, "firm")
    assert whole.note.str.contains("dominate").any()
    monkeypatch.setattr(by_cluster, "_BATCH_CELLS", 0)
    monkeypatch.setattr(exposure, "_MOST_COPIED", 0)
    pd.testing.assert_frame_equal(regress(con, data, CODED, weights, "firm"), whole, rtol=1e-8)


@pytest.mark.parametrize("options", ["", ", weights := 'w'", ", quantile := 0.5", ", se_cluster := 'firm'"])
def test_oaxaca(con, staff, options):
    coded = frame(con, f"FROM oaxaca('t', 'y', {CODED}, 'side'{options})")
    spelt = frame(con, f"FROM oaxaca('spelt', 'y', {staff[1]}, 'side'{options})")
    figures = ["estimate", "std_error", "df"]
    assert spelt.std_error.count() > LEVELS
    np.testing.assert_allclose(
        coded[~coded.term.isin(["job", "grade"])][figures], spelt[figures], rtol=1e-7, atol=1e-11
    )


def test_lda(con, staff):
    coded = frame(con, f"SELECT ld1, ld2 FROM lda('t', 'band', {CODED}, weights := 'w')")
    spelt = frame(con, f"SELECT ld1, ld2 FROM lda('spelt', 'band', {staff[1]}, weights := 'w')")
    np.testing.assert_allclose(coded, spelt, atol=1e-9)


def test_lda_refuses_levels_that_tell_a_class_apart(con, staff):
    con.execute("CREATE VIEW nested AS SELECT * REPLACE (if(job > 'j30', 9, band) AS band) FROM t")
    refused(con, f"FROM lda('nested', 'band', {CODED}, weights := 'w')", "'job=j44' separates the classes")


@pytest.mark.parametrize("options", ["", ", weights := 'w', unit := 'firm'", ", membership := ['side']"])
def test_regress_mixture(con, staff, options):
    call = f"2, starts := 1, max_iter := 6, tol := 0{options})"
    coded = frame(con, f"FROM regress_mixture('t', 'y', {CODED}, {call}")
    spelt = frame(con, f"FROM regress_mixture('spelt', 'y', {staff[1]}, {call}")
    figures = ["estimate", "share", "sigma"]
    np.testing.assert_allclose(coded[figures], spelt[figures], rtol=1e-4)
