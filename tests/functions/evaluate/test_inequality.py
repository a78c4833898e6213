import numpy as np
import pandas as pd
import pytest
from support import frame

from duckclust.core.stats import ordered


@pytest.fixture
def data(con):
    rng = np.random.default_rng(0)
    made = pd.DataFrame({"g": rng.integers(3, size=500), "w": rng.integers(1, 6, 500)})
    made["y"] = np.round(rng.lognormal(2 + made.g / 3, 0.7)) + 1  # Many ties.
    con.from_df(made).create("t")
    return made


def theil(y):
    return np.mean(y / y.mean() * np.log(y / y.mean()))


@pytest.mark.parametrize("most_sorted", [10**6, 40])
def test_weighted_indices_are_those_of_the_rows_repeated(con, data, monkeypatch, most_sorted):
    monkeypatch.setattr(ordered, "MOST_SORTED", most_sorted)
    ours = frame(con, "FROM inequality('t', 'y', 'g', weights := 'w')").iloc[0]
    people = data.loc[data.index.repeat(data.w)]
    y, groups = people.y.to_numpy(), people.groupby("g").y
    assert ours["mean"] == pytest.approx(y.mean())
    assert ours.gini == pytest.approx(np.abs(y - y[:, None]).mean() / 2 / y.mean(), rel=1e-12)
    assert ours.theil == pytest.approx(theil(y), rel=1e-12)
    assert ours.mld == pytest.approx(np.log(y.mean() / y).mean(), rel=1e-12)
    assert ours.p90_p10 == pytest.approx(np.quantile(y, 0.9) / np.quantile(y, 0.1))
    assert ours.theil_between == pytest.approx(theil(groups.transform("mean")), rel=1e-12)
    assert ours.theil_within == pytest.approx((groups.sum() / y.sum() * groups.apply(theil)).sum(), rel=1e-12)


@pytest.mark.parametrize("n", [1, 2, 11, 70_001])
@pytest.mark.parametrize("ranges", [1, 3])
def test_unweighted_indices_are_the_same_sorted_whole_or_by_ranges(con, monkeypatch, n, ranges):
    monkeypatch.setattr(ordered, "MOST_SORTED", -(-n // ranges))
    y = np.round(np.random.default_rng(n).pareto(1.5, n) + 1, 2)
    con.from_df(pd.DataFrame({"y": y})).create("t")
    ours = frame(con, "FROM inequality('t', 'y')").iloc[0]
    gini = (2 * np.arange(n) + 1 - n) @ np.sort(y) / n / y.sum()
    expected = [gini, theil(y), np.log(y.mean() / y).mean(), np.quantile(y, 0.9) / np.quantile(y, 0.1)]
    assert list(ours[["gini", "theil", "mld", "p90_p10"]]) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("amounts", "expected", "note"),
    [
        ([5, 5, 5], [0, 0, 0, 1], None),
        ([0, 0, 0, 8], [0.75, np.log(4), np.nan, np.nan], "zeros"),
        ([-3, 1, 5], [16 / 9, np.nan, np.nan, np.nan], "negative values"),
        ([-3, 1], [np.nan] * 4, "not positive"),
    ],
)
def test_an_undefined_index_is_null_with_a_note(con, amounts, expected, note):
    con.execute(f"CREATE TABLE t AS SELECT unnest({amounts}) AS y")
    ours = frame(con, "FROM inequality('t', 'y')").iloc[0]
    np.testing.assert_allclose(ours[["gini", "theil", "mld", "p90_p10"]].astype(float), expected, atol=1e-15)
    assert ours.n == len(amounts)
    assert note in ours.note if note else pd.isna(ours.note)
