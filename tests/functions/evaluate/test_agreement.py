import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from support import load, one, rows


def assert_matches(con, a, b, source="t"):
    found = one(con, f"FROM agreement('{source}', 'a', 'b')")
    assert found["n"] == len(a)
    assert found["adjusted_rand"] == pytest.approx(adjusted_rand_score(a, b), abs=1e-13)
    assert found["normalized_mutual_info"] == pytest.approx(normalized_mutual_info_score(a, b), abs=1e-12)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize(("n", "k"), [(30, 3), (5000, 40), (300_000, 2), (150_000, 100_000)])
def test_matches_scikit_learn(con, n, k):
    rng = np.random.default_rng(n)
    a = rng.integers(k, size=n)
    b = np.where(rng.random(n) < 0.6, a * 7 % (k + 1), rng.integers(k + 1, size=n))
    load(con, np.zeros(n), a=a, b=b)
    assert_matches(con, a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [([1], [2]), ([1, 1], [2, 2]), ([1, 2, 3], [6, 5, 4]), ([1, 1, 1], [1, 2, 3]), ([0, 0, 1, 1], [0, 1, 0, 1])],
)
def test_degenerate_labellings(con, a, b):
    load(con, np.zeros(len(a)), a=a, b=b)
    assert_matches(con, a, b)


@pytest.mark.parametrize(
    "form",
    ["a::VARCHAR", "'group ' || a", "a / 4", "a > 0", "DATE '2020-01-01' + a::INT", "a::VARCHAR::ENUM('1', '0')"],
)
def test_labels_of_any_type(con, form):
    a, b = [0, 0, 1, 1, 1, 0], [1, 1, 2, 2, 3, 3]
    load(con, np.zeros(6), a=a, b=b)
    con.execute(f"CREATE TABLE typed AS SELECT {form} AS a, b FROM t")
    assert_matches(con, a, b, "typed")


def test_null_labels_take_no_part_and_a_column_agrees_with_itself(con):
    load(con, np.zeros(6), a=[1, 1, 2, 2, None, 1], b=["x", "x", "y", "y", "x", None])
    assert rows(con, "FROM agreement('t', 'a', 'b')") == [(4, 1, 1, 2)]
    assert rows(con, "FROM agreement('t', 'a', 'A')") == [(5, 1, 1, 1)]
