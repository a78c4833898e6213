"""The sample behind `choose_k` and `cluster_quality`."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_score
from support import column, frame, load, one, records


def with_far_rows(n, far, seed=0):
    x = np.random.default_rng(seed).normal(size=(n, 2))
    x[:far] += 250
    return x, (np.arange(n) < far).astype(int)


@pytest.mark.parametrize("seed", range(4))
def test_choose_k_sees_six_far_rows_among_sixty_thousand(con, seed):
    load(con, with_far_rows(60_000, 6, seed)[0])
    found = frame(con, f"FROM choose_k('t', 4, seed := {seed})").set_index("k").silhouette
    assert found.idxmax() == 2 and found[2] == pytest.approx(0.995, abs=5e-4)


def test_the_gap_sees_them_too(con):
    load(con, with_far_rows(20_000, 6)[0])
    query = "SELECT k FROM choose_k('t', 4, gap := true, gap_tables := 5, sample := 200) WHERE is_gap_choice"
    assert column(con, query) == [2]


@pytest.mark.parametrize("seed", range(3))
def test_small_clusters_are_drawn_and_count_by_their_true_size(con, seed):
    x, labels = with_far_rows(4000, 5)
    labels[5:] = 2 + (x[5:, 0] > 0)
    features = load(con, x, cluster=labels)
    found = one(con, f"FROM cluster_quality('t', {features}, scale := 'none', sample := 200, seed := {seed})")
    assert found["silhouette"] == pytest.approx(silhouette_score(x, labels), abs=0.04)
    assert found["best_cluster_silhouette"] > 0.99 and found["silhouette_n"] == 200


def test_many_tight_specks_do_not_inflate_the_mean(con):
    x, labels = with_far_rows(5000, 0)
    labels[:100] = 2 + np.arange(100) // 10
    x[:100] += 50 * labels[:100, None]
    labels[100:] = x[100:, 0] > 0
    features = load(con, x, cluster=labels)
    found = one(con, f"FROM cluster_quality('t', {features}, scale := 'none', sample := 500)")
    assert found["silhouette"] == pytest.approx(silhouette_score(x, labels), abs=0.03)


@pytest.mark.parametrize(
    ("x", "labels", "sample", "reason"),
    [
        (range(9), [1] * 9, "NULL", "at least 2 clusters"),
        (range(9), [1, 2, 3] * 3, 5, "sample of 5 rows is too small"),
        ([1, 1, 5, 5], [1, 1, 2, 2], "NULL", "no cluster has any spread"),
        ([1, 5], [1, 2], "NULL", "no cluster has any spread"),
        ([-1, 1, -2, 2], [1, 1, 2, 2], "NULL", "the same mean"),
    ],
)
def test_cluster_quality_says_why_a_figure_is_missing(con, x, labels, sample, reason):
    load(con, x, cluster=labels)
    assert reason in one(con, f"FROM cluster_quality('t', ['x0'], sample := {sample})")["note"]


@pytest.mark.parametrize(("n", "sample"), [(5, 100), (60, 4), (60, 100)])
def test_every_null_of_choose_k_has_a_note(con, n, sample):
    load(con, np.random.default_rng(0).normal(size=(n, 2)))
    found = records(con, f"FROM choose_k('t', 6, gap := true, gap_tables := 2, sample := {sample})")
    notes = [row.pop("note") for row in found]
    assert len(found) == 6
    assert all(note for row, note in zip(found, notes, strict=True) if None in row.values())
