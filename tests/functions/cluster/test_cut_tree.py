import pytest
from support import column, load, refused, rows

from duckclust.core.cluster.hierarchy.linkages import LINKAGES


@pytest.fixture
def tree(con):
    """Steps: (1, 2), (3, 4), (5, step 2), (step 1, step 3)."""
    load(con, [30, 31, 10, 12, 5])
    con.execute("CREATE TABLE m AS FROM hclust('t', linkage := 'single', scale := 'none', output := 'merges')")
    return con


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("options", ["", ", order_by := 'wage', weights := 'weight'"])
def test_it_gives_hclusts_clusters_and_numbers(wages, linkage, options):
    call = f"hclust('wages', features := ['sex', 'education', 'tenure'], linkage := '{linkage}', id := 'id'{options}"
    wages.execute(f"CREATE TABLE m AS FROM {call}, output := 'merges') ORDER BY hash(step)")
    [height] = column(wages, "SELECT height FROM m WHERE step = 1980")
    for cut in ("k := 1", "k := 5", "k := 150", "height := 0", f"height := '{height!r}'::DOUBLE"):
        assert rows(wages, f"FROM cut_tree('m', {cut})") == rows(wages, f"SELECT id, cluster FROM {call}, {cut})")


@pytest.mark.parametrize(
    "made",
    [
        "i::UTINYINT",
        "'사원 ' || i",
        "DATE '2020-01-01' + i",
        "(i / 4)::DECIMAL(9, 2)",
        "i / 3",
        "md5(i::VARCHAR)::UUID",
        "chr(97 + i)::ENUM('d', 'c', 'b', 'a')",
    ],
)
def test_the_id_keeps_its_type(con, made):
    con.execute(
        f"CREATE TABLE t AS SELECT {made} AS id, i // 2 * 10.5 + i AS x FROM (SELECT range::INT i FROM range(4))"
    )
    con.execute("CREATE TABLE m AS FROM hclust('t', id := 'id', output := 'merges')")
    shown = "SELECT id, typeof(id), cluster FROM {} ORDER BY id".format
    assert rows(con, shown("cut_tree('m', 2)")) == rows(con, shown("hclust('t', 2)"))


def test_without_ranks_clusters_follow_their_least_id(tree):
    tree.execute("CREATE VIEW bare AS SELECT * EXCLUDE (left_rank, right_rank, size) FROM m")
    assert column(tree, "SELECT cluster FROM cut_tree('m', 3)") == [3, 3, 2, 2, 1]
    assert column(tree, "SELECT part FROM cut_tree(merges := 'bare', k := 3, name := 'part')") == [1, 1, 2, 2, 3]


@pytest.mark.parametrize("x", [[30, 31, 10, 12, 5], [2, 1]])
def test_a_tree_survives_a_csv_file(con, tmp_path, x):
    load(con, x)
    con.execute(f"COPY (FROM hclust('t', output := 'merges')) TO '{tmp_path / 'm.csv'}'")
    found = column(con, f"SELECT cluster FROM cut_tree('{tmp_path / 'm.csv'}', 2)")
    assert found == column(con, "SELECT cluster FROM hclust('t', 2)")


def test_a_tree_for_each_group(con):
    load(con, [1, 2, 9, 7, 7, 3], g=list("aaabbc"))
    con.execute("CREATE TABLE m AS FROM hclust('t', per := 'g', output := 'merges')")
    found = rows(con, "FROM cut_tree('m', 2, per := 'g')")
    assert found[:3] == [("a", 1, 1, None), ("a", 2, 1, None), ("a", 3, 2, None)]
    assert [row[:3] for row in found[3:]] == [("b", None, None), ("c", None, None)]
    assert "1 distinct row" in found[3][3] and "no steps" in found[4][3]
    refused(con, "FROM cut_tree('m', 2)", "step 1 more than once", "per")


def test_a_deep_tree_in_several_shards(con):
    con.execute("CREATE TABLE t AS SELECT 'n' || range AS id, range ** 2 AS x FROM range(70000)")
    con.execute("CREATE TABLE m AS FROM hclust('t', id := 'id', linkage := 'single', output := 'merges')")
    assert rows(con, "FROM cut_tree('m', 3) WHERE cluster > 1") == [("n69998", 2), ("n69999", 3)]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("DELETE FROM m WHERE step = 2", "no step 2"),
        ("DELETE FROM m WHERE step = 4", "step 1 must be a side of exactly one"),
        ("UPDATE m SET step = NULL WHERE step = 4", "no step 4"),
        ("UPDATE m SET right_step = 1 WHERE step = 3", "step 1 must be a side of exactly one"),
        ("UPDATE m SET right_step = 3 WHERE step = 3", "step 3 has a side that is no earlier step"),
        ("UPDATE m SET left_id = NULL WHERE step = 2", "step 2 needs either a step or an id"),
        ("UPDATE m SET left_step = 1 WHERE step = 2", "step 2 needs either a step or an id"),
        ("UPDATE m SET left_id = 1 WHERE step = 3", "step 3 has an id that is already"),
        ("UPDATE m SET height = NULL WHERE step = 3", "step 3 needs a height"),
        ("ALTER TABLE m DROP height", "needs the column 'height'"),
        ("ALTER TABLE m ALTER step TYPE VARCHAR", "'step' has type text"),
        ("ALTER TABLE m ALTER right_id TYPE VARCHAR", "different types"),
    ],
)
def test_a_broken_tree_is_refused(tree, damage, words):
    tree.execute(damage)
    refused(tree, "FROM cut_tree('m', 2)", "cut_tree", words)


def test_impossible_cuts_are_refused(tree):
    refused(tree, "FROM cut_tree('m', 6)", "5 distinct rows", "k is 6")
    refused(tree, "DESCRIBE FROM cut_tree('m')", "k or height is required")
