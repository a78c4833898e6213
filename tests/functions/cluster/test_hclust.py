import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import BisectingKMeans
from sklearn.datasets import make_blobs
from support import column, frame, load, one, refused, rows, same_partition, zscore

from duckclust.core.cluster.hierarchy import agglomerate, fit
from duckclust.core.cluster.hierarchy.linkages import EUCLIDEAN_ONLY, LINKAGES, OVER_PAIRS

BOTTOM_UP = [name for name in LINKAGES if name != "divisive"]
SCIPY_METRIC = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}
ALLOWED = [(name, m) for name in BOTTOM_UP for m in SCIPY_METRIC if m == "euclidean" or name not in EUCLIDEAN_ONLY]


@pytest.fixture(params=["matrix", "tree"])
def each_path(request, monkeypatch):
    """Small inputs reach the k-d tree's path for linkages over pairs only if the matrix is made smaller."""
    if request.param == "tree":
        monkeypatch.setattr(agglomerate, "MATRIX_CLUSTERS", (3, 3))


def merges(con, options, scale="none"):
    """The tree of `t`, in SciPy's form."""
    side = "coalesce({0}_id - 1, {0}_step + count(*) OVER ())::DOUBLE".format
    call = f"hclust('t', scale := '{scale}', output := 'merges', {options})"
    return np.array(rows(con, f"SELECT {side('left')}, {side('right')}, height, size FROM {call} ORDER BY step"))


def labels(con, options, source="t"):
    return column(con, f"SELECT cluster FROM hclust('{source}', {options})")


def tied(kind, rng):
    return {
        "grid": lambda: rng.integers(1, 9, (130, 2)),
        "flags": lambda: np.column_stack([np.ones(120), rng.integers(0, 2, (120, 6))]),
        "line": lambda: np.column_stack([rng.permutation(90), np.ones(90)]),
        "simplex": lambda: np.eye(40),
    }[kind]().astype(float)


def assert_each_merge_is_a_cheapest(x, w, tree, linkage, metric):
    """Replay the merges on a full matrix, by the formulas of Lance and Williams."""
    power = 2 if linkage in EUCLIDEAN_ONLY else 1
    cost, mass, slot = cdist(x, x, SCIPY_METRIC[metric]) ** power, w / w.mean(), list(range(len(x)))
    if linkage == "ward":
        cost *= 2 * np.outer(mass, mass) / np.add.outer(mass, mass)
    np.fill_diagonal(cost, np.inf)
    for left, right, height, _ in tree:
        a, b = slot[int(left)], slot[int(right)]
        to_a, to_b, own, p, q = cost[a], cost[b], cost[a, b], mass[a], mass[b]
        assert abs(own - cost.min()) < 1e-9 and abs(own - height**power) <= 1e-9 * max(own, 1)
        cost[a] = cost[:, a] = {
            "single": np.minimum(to_a, to_b),
            "complete": np.maximum(to_a, to_b),
            "average": (p * to_a + q * to_b) / (p + q),
            "weighted": (to_a + to_b) / 2,
            "centroid": (p * to_a + q * to_b - p * q * own / (p + q)) / (p + q),
            "median": (to_a + to_b) / 2 - own / 4,
            "ward": ((p + mass) * to_a + (q + mass) * to_b - mass * own) / (p + q + mass),
        }[linkage]
        cost[b] = cost[:, b] = cost[a, a] = np.inf
        mass[a] += mass[b]
        slot.append(a)


@pytest.fixture
def textbook(con):
    load(con, np.random.RandomState(12).random_sample([5, 3]) * 10, id=[f"ID_{i}" for i in range(5)])
    return con


def test_textbook_complete_linkage(textbook):
    options = "linkage := 'complete', scale := 'none'"
    shown = "step, left_step, right_step, left_id, right_id, round(height, 6), size"
    assert rows(textbook, f"SELECT {shown} FROM hclust('t', id := 'id', output := 'merges', {options})") == [
        (1, None, None, "ID_1", "ID_2", 3.694396, 2),
        (2, None, None, "ID_0", "ID_3", 5.7089, 2),
        (3, None, 2, "ID_4", None, 11.573821, 3),
        (4, 1, 3, None, None, 13.080373, 5),
    ]
    assert same_partition(labels(textbook, f"3, {options}"), "abbac")
    assert same_partition(labels(textbook, f"2, {options}"), "abbaa")
    model = one(textbook, f"FROM hclust('t', height := 6, output := 'model', {options})")
    assert (model["k"], model["height"], model["next_height"]) == pytest.approx((3, 5.7089, 11.573821))


@pytest.mark.parametrize(("linkage", "metric"), ALLOWED)
def test_untied_trees_are_scipys(con, linkage, metric):
    for n, d in [(2, 3), (33, 20), (1500, 3), (700, 9)]:
        x = make_blobs(n, d, centers=4, cluster_std=3, random_state=n)[0]
        load(con, x)
        expected = hierarchy.linkage(pdist(zscore(x), SCIPY_METRIC[metric]), linkage)
        found = merges(con, f"linkage := '{linkage}', metric := '{metric}'", "zscore")
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("linkage", BOTTOM_UP)
def test_awkward_shapes_give_scipys_heights(con, each_path, linkage):
    noise = np.random.default_rng(1).normal(size=(400, 2))
    shapes = {
        "heavy tails": noise / noise[::-1, ::-1] ** 3,
        "offset": 1.7e9 + 10 * noise,
        "widening gaps": 1.1 ** np.arange(400.0)[:, None],
        "tiny": noise * 1e-90,
        "huge": noise * 1e90,
    }
    for shape, x in shapes.items():
        load(con, x)
        found = merges(con, f"linkage := '{linkage}'")
        np.testing.assert_allclose(found[:, 2], hierarchy.linkage(x, linkage)[:, 2], 1e-9, err_msg=shape)


@pytest.mark.parametrize(("linkage", "metric"), ALLOWED)
def test_tied_merges_are_each_a_cheapest(con, each_path, linkage, metric):
    for kind in ("grid", "flags", "line", "simplex"):
        x = tied(kind, np.random.default_rng(2))
        tree = merges(con, f"linkage := '{linkage}', metric := '{metric}', features := {load(con, x)}")
        assert_each_merge_is_a_cheapest(x, np.ones(len(x)), tree, linkage, metric)


@pytest.mark.parametrize("linkage", BOTTOM_UP)
def test_weighted_merges_are_each_a_cheapest(con, each_path, linkage):
    rng = np.random.default_rng(3)
    x, w = rng.normal(size=(200, 2)).round(1), rng.lognormal(5, 2, 200)
    load(con, x, w=w)
    assert_each_merge_is_a_cheapest(x, w, merges(con, f"linkage := '{linkage}', weights := 'w'"), linkage, "euclidean")


@pytest.mark.parametrize("linkage", ["single", *OVER_PAIRS])
def test_gower_mixes_numbers_and_categories(con, linkage):
    rng = np.random.default_rng(4)
    x, job = rng.normal(size=(400, 2)), rng.choice(list("abc"), 400)
    load(con, x, job=job)
    gower = (squareform(pdist(x / np.ptp(x, axis=0), "cityblock")) + (job[:, None] != job)) / 3
    found = merges(con, f"features := ['x0', 'x1', 'job'], linkage := '{linkage}', metric := 'gower'")
    np.testing.assert_allclose(found[:, 2], hierarchy.linkage(squareform(gower), linkage)[:, 2], 1e-9)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_tied_trees_ignore_row_order_and_threads(con, linkage):
    con.execute("CREATE TABLE a AS FROM sample_wages(5000); CREATE TABLE b AS FROM a ORDER BY hash(id)")
    options = f"features := ['education', 'experience', 'tenure', 'sex'], linkage := '{linkage}', id := 'id'"
    con.execute("SET threads = 1")
    expected = rows(con, f"FROM hclust('a', {options}, output := 'merges')")
    con.execute("SET threads = 8")
    assert rows(con, f"FROM hclust('b', {options}, output := 'merges')") == expected


@pytest.mark.parametrize("linkage", BOTTOM_UP)
def test_whole_weights_of_any_scale_act_as_repeated_rows(con, linkage):
    rng = np.random.default_rng(5)
    x, w = rng.integers(0, 30, (600, 2)), rng.integers(1, 4, 600)
    load(con, np.repeat(x, w, axis=0))
    expected = labels(con, f"9, linkage := '{linkage}'")
    for factor in (1, 0.1, 7e5 / 3):
        load(con, x, w=w * factor)
        assert np.repeat(labels(con, f"9, linkage := '{linkage}', weights := 'w'"), w).tolist() == expected


def test_single_linkage_breaks_ties_alike_for_any_unit_of_weight(con):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x, w, trees = rng.integers(0, 14, (100, 3)), rng.integers(1, 4, 100), []
        for factor in (1, 0.1, 7e5 / 3):
            load(con, x, w=w * factor)
            trees.append(merges(con, "linkage := 'single', weights := 'w'", "zscore").tolist())
        assert trees[0] == trees[1] == trees[2]


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_cut_keeps_a_merge_that_rounding_lifts_above_it(con, linkage):
    load(con, [0.1, 0.4, -5])
    assert labels(con, f"height := 0.3, linkage := '{linkage}', scale := 'none'") == [2, 2, 1]


@pytest.mark.parametrize("linkage", BOTTOM_UP)
def test_cuts_by_height_are_scipys(con, linkage):
    x = np.random.default_rng(6).normal(size=(300, 2))
    load(con, x)
    tree = hierarchy.linkage(x, linkage)
    falls = np.flatnonzero(np.diff(tree[:, 2]) < 0)
    for step in (0, 150, 297, *falls[-3:]):
        height = tree[step : step + 2, 2].mean()
        found = labels(con, f"height := {height}, linkage := '{linkage}', scale := 'none'")
        assert same_partition(found, hierarchy.fcluster(tree, height, "distance"))


@pytest.mark.parametrize("linkage", LINKAGES)
def test_small_inputs(con, linkage):
    options = f"linkage := '{linkage}', scale := 'none'"
    for x in ([10, 20, 30], [30, 10, 20]):
        load(con, x)
        found = dict(zip(x, labels(con, f"2, {options}"), strict=True))
        assert (found[10], found[30]) == (1, 2) and (found[20] == 1 or linkage == "divisive")
    load(con, [15, 15, 15, 40, 40])
    refused(con, f"FROM hclust('t', 3, {options})", "2 distinct rows", "k is 3")
    assert labels(con, f"height := 0, {options}") == [1, 1, 1, 2, 2]
    load(con, [10, 12, np.nan, np.inf, 50])
    assert labels(con, f"2, {options}") == labels(con, f"height := 2, {options}") == [1, 1, None, None, 2]
    load(con, [10, 12, 30, 32, 9999], w=[1, 3, 1, 1, 0])
    assert column(con, f"SELECT center FROM hclust('t', 2, weights := 'w', output := 'centers', {options})") == [
        11.5,
        31,
    ]
    load(con, [7])
    assert labels(con, f"1, {options}") == [1]
    refused(con, f"FROM hclust('t', output := 'merges', {options})", "at least 2 rows")


@pytest.mark.parametrize("linkage", LINKAGES)
def test_many_equal_values(con, linkage):
    load(con, np.full(100_000, 15.5))
    call = f"hclust('t', 1, linkage := '{linkage}', output := 'merges')"
    assert rows(con, f"SELECT count(*), max(height), max(size) FROM {call}") == [(99_999, 0, 100_000)]


def test_duplicates_merge_first_in_order_of_id(con):
    load(con, [5, 1, 5, 1, 5], key=[50, 40, 30, 20, 10])
    call = "hclust('t', features := ['x0'], id := 'key', linkage := 'single', scale := 'none', output := 'merges')"
    assert rows(con, f"SELECT left_step, right_step, left_id, right_id, height FROM {call}") == [
        (None, None, 10, 30, 0),
        (None, None, 20, 40, 0),
        (None, 1, 50, None, 0),
        (2, 3, None, None, 4),
    ]


def test_row_numbers_count_skipped_rows(con):
    load(con, [1, np.nan, 3])
    assert rows(con, "SELECT left_id, right_id FROM hclust('t', output := 'merges')") == [(1, 3)]


@pytest.mark.parametrize("options", ["", ", linkage := 'single'", ", linkage := 'average', metric := 'cosine'"])
def test_centers_are_weighted_means_in_original_units(con, options):
    rng = np.random.default_rng(10)
    x, w = np.column_stack([rng.normal(50, 9, (200, 2)), np.full(200, 0.1)]), rng.uniform(1, 9, 200)
    load(con, x, w=w)
    found = np.array(labels(con, f"4, weights := 'w'{options}"))
    centers = frame(con, f"FROM hclust('t', 4, weights := 'w', output := 'centers'{options})")
    expected = np.array([np.average(x[found == c], 0, w[found == c]) for c in range(1, 5)])
    np.testing.assert_allclose(centers.center, expected.ravel(), 1e-12)
    assert (np.diff(expected[:, 0]) > 0).all()
    assert centers.n.tolist()[::3] == np.bincount(found)[1:].tolist()


def test_order_by_numbers_the_clusters(con):
    load(con, [1, 2, 10, 11, 30], y=[5, 5, 9, 9, 1])
    assert labels(con, "3, ['x0'], order_by := 'y'") == [2, 2, 3, 3, 1]


def test_divisive_splits_the_largest_error_by_two_means(con):
    rng = np.random.default_rng(7)
    x, w = make_blobs(400, 2, centers=6, random_state=7)[0].round(1), rng.uniform(0.5, 2, 400)
    load(con, x, w=w)
    tree, members = merges(con, "linkage := 'divisive', weights := 'w'"), [[i] for i in range(len(x))]
    assert (np.diff(tree[:, 2]) >= 0).all()
    for left, right, height, size in tree:
        sides = members[int(left)], members[int(right)]
        members.append(both := sides[0] + sides[1])
        error = w[both] @ ((x[both] - np.average(x[both], 0, w[both])) ** 2).sum(axis=1) / w.mean()
        assert (height, size) == pytest.approx((np.sqrt(2 * error), len(both)), abs=1e-9)
        to_means = cdist(x[both], [np.average(x[side], 0, w[side]) for side in sides])
        assert (np.diff(to_means)[: len(sides[0])] >= -0.01 * height).all()
        assert (np.diff(to_means)[len(sides[0]) :] <= 0.01 * height).all()


def test_divisive_is_as_good_as_scikit_learns_average_run(con):
    x = make_blobs(20_000, 4, centers=8, cluster_std=2, random_state=8)[0]
    load(con, x)
    found = np.array(labels(con, "8, linkage := 'divisive', scale := 'none'"))
    error = sum(x[found == c].var(axis=0).sum() * (found == c).sum() for c in range(1, 9))
    assert error <= np.mean([BisectingKMeans(8, random_state=seed).fit(x).inertia_ for seed in range(5)])


def test_refusals(con, monkeypatch):
    load(con, [1, 2, 4], key=["a", "b", "a"])
    refused(con, "DESCRIBE FROM hclust('t')", "k or height is required")
    refused(con, "DESCRIBE FROM hclust('t', 2, height := 1)", "k is 2", "height is 1")
    for linkage in EUCLIDEAN_ONLY:
        refused(con, f"DESCRIBE FROM hclust('t', 2, linkage := '{linkage}', metric := 'gower')", linkage, "'average'")
    for output in ("rows", "merges"):
        refused(con, f"FROM hclust('t', 2, id := 'key', output := '{output}')", "'key'", "'a' in 2 rows")
    monkeypatch.setattr(fit, "MOST_OVER_PAIRS", 2)
    refused(con, "FROM hclust('t', 2, linkage := 'average')", "at most 2 distinct rows", "there are 3", "'ward'")


def test_distances_of_the_textbook(textbook):
    found = {(a, b): d for a, b, d in rows(textbook, "FROM distances('t', 'id', scale := 'none')")}
    expected = {(0, 1): 10.488008, (0, 3): 5.7089, (1, 2): 3.694396, (1, 4): 13.080373}
    assert len(found) == 10
    assert [found[f"ID_{a}", f"ID_{b}"] for a, b in expected] == pytest.approx(list(expected.values()))


@pytest.mark.parametrize("metric", SCIPY_METRIC)
def test_distances_are_scipys_in_order_of_id(con, metric):
    rng = np.random.default_rng(9)
    x, ids = rng.normal(size=(900, 7)), rng.permutation(900)
    load(con, x, id=ids)
    found = frame(con, f"FROM distances('t', 'id', metric := '{metric}', scale := 'zscore')")
    np.testing.assert_array_equal([found.id_a, found.id_b], np.triu_indices(900, 1))
    np.testing.assert_allclose(found.distance, pdist(zscore(x)[np.argsort(ids)], SCIPY_METRIC[metric]), 1e-9)


def test_distances_at_their_limits(con):
    load(con, [1, np.nan, 4], id=[7, 8, 7])
    assert rows(con, "FROM distances('t', scale := 'none')") == [(1, 3, 3)]
    refused(con, "FROM distances('t', 'id')", "'7' in 2 rows")
    load(con, [1])
    assert rows(con, "FROM distances('t')") == []
    load(con, np.zeros(5001))
    refused(con, "FROM distances('t')", "5,001 rows", "limit is 5,000")
