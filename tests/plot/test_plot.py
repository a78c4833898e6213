"""The plots, judged by what their figures hold."""

import io
import re
import subprocess
import sys
from pathlib import Path

import matplotlib as mpl
import nbclient
import nbformat
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy.cluster import hierarchy

import duckclust
from duckclust import DuckclustError, plot
from duckclust.plot import fonts
from duckclust.plot.colors import COLORS, MUTED, NOISE

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

ROOT = Path(__file__).parents[2]
FEATURES = "['education', 'experience']"
MODEL = "'segments', 'log_wage', ['education', 'experience', 'sex']"
PALETTE = [color.lower() for color in COLORS]
CASES = {
    "scatter": ("FROM segments", ("experience", "log_wage"), "experience"),
    "histogram": ("FROM segments", (), "wage"),
    "elbow": (f"FROM choose_k('wages', 6, {FEATURES})", (), "inertia"),
    "silhouette": (f"FROM silhouette('segments', {FEATURES})", (), "silhouette"),
    "k_distance": ("FROM knn_distance('wages', 4, ['log_wage', 'experience'])", (), "knn_distance"),
    "dendrogram": (f"FROM hclust('wages', features := {FEATURES}, output := 'merges')", (3,), "height"),
    "profile": ("FROM cluster_profile('segments', ['wage', 'sex'])", (), "std_diff"),
    "coefficients": (f"FROM regress({MODEL}, per := 'cluster')", (), "conf_low"),
}


@pytest.fixture(scope="module")
def con():
    with duckclust.connect() as con:
        con.execute("CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages(1500)")
        con.execute(f"CREATE TABLE segments AS FROM kmeans('wages', 3, {FEATURES}, order_by := 'wage')")
        for name, (query, _, _) in CASES.items():
            con.execute(f"CREATE TABLE for_{name} AS {query}")
        yield con


def draw(name, table, **options):
    return getattr(plot, name)(table, *CASES[name][1], **options)


def saved(figure, form="png", **options):
    file = io.BytesIO()
    figure.savefig(file, format=form, **(options or {"dpi": 40}))
    return file.getvalue()


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def small_print(figure):
    return " ".join(" ".join(texts(figure)).split())


def points(figure):
    """The scatter's places and colours."""
    sets = figure.axes[0].collections
    colors = [to_hex(color) for one in sets for color in one.get_facecolors()]
    return np.concatenate([one.get_offsets() for one in sets]), np.array(colors)


def centers(figure):
    return np.array([line.get_xydata()[0] for line in figure.axes[0].lines])


def bars(figure):
    steps = [patch.get_data() for patch in figure.axes[0].patches]
    return np.array([step.values - step.baseline for step in steps]), steps[0].edges


@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_table_gives_the_same_picture_and_no_global_state_changes(con, name):
    before, relation = dict(mpl.rcParams.copy()), con.table(f"for_{name}")
    arrow = relation.to_arrow_table()
    figures = [draw(name, table) for table in (relation, arrow, arrow.to_pandas(), pl.from_arrow(arrow))]
    assert len({saved(figure) for figure in figures}) == 1
    assert saved(figures[0]).startswith(b"\x89PNG") and b"<svg" in saved(figures[0], "svg")
    assert figures[0].canvas.manager is None
    assert dict(mpl.rcParams.copy()) == before


@pytest.mark.parametrize("name", CASES)
def test_a_missing_column_and_an_empty_table_are_named(con, name):
    column = CASES[name][2]
    with pytest.raises(DuckclustError, match=f"plot.{name}: the table has no column '{column}'.*mean '{column}x'"):
        draw(name, con.sql(f"SELECT * RENAME ({column} AS {column}x) FROM for_{name}"))
    with pytest.raises(DuckclustError, match="no rows"):
        draw(name, con.sql(f"FROM for_{name} LIMIT 0"))


@pytest.mark.parametrize("name", ["elbow", "dendrogram", "profile", "coefficients"])
def test_several_fits_in_one_table_are_refused(con, name):
    with pytest.raises(DuckclustError, match=r"more than once.*per"):
        draw(name, con.sql(f"FROM for_{name} UNION ALL FROM for_{name}"))


def test_bad_arguments_are_refused(con):
    rows, tree = con.table("segments"), con.table("for_dendrogram")
    for message, call in {
        "but got a str": lambda: plot.histogram("segments"),
        "'sex' is VARCHAR.*must hold numbers": lambda: plot.scatter(rows, "sex", "wage"),
        "negative": lambda: plot.histogram(con.sql("SELECT *, -1 AS w FROM segments"), weights="w"),
        "above 0": lambda: plot.histogram(con.sql("SELECT 0 AS wage, 1 AS cluster"), log=True),
        "no row has a cluster": lambda: plot.histogram(con.sql("SELECT 1 AS wage, NULL AS cluster")),
        "gap := true": lambda: plot.elbow(con.table("for_elbow"), "gap"),
        "result of choose_k": lambda: plot.elbow(rows),
        "cut by one": lambda: plot.dendrogram(tree, 2, height=1),
        "distinct rows": lambda: plot.dendrogram(tree, 1500),
        "not a whole tree": lambda: plot.dendrogram(tree.filter("step > 5")),
        "Did you mean 'education'": lambda: plot.coefficients(con.table("for_coefficients"), terms="educaton"),
    }.items():
        with pytest.raises(DuckclustError, match=message):
            call()


def test_a_relation_runs_once(con):
    con.execute("CREATE SEQUENCE runs")
    plot.histogram(con.sql("SELECT nextval('runs') AS wage, 1 AS cluster FROM range(50)"))
    assert con.sql("SELECT nextval('runs')").fetchall() == [(51,)]


def test_scatter_draws_every_row_in_its_colour_and_the_weighted_centres(con):
    rows = con.table("segments").df()
    figure = plot.scatter(con.table("segments"), "WAGE", "log_wage", weights="weight")
    places, colors = points(figure)
    for (cluster, own), center in zip(rows.groupby("cluster"), centers(figure), strict=True):
        assert sorted(places[colors == PALETTE[cluster - 1], 0]) == sorted(own.wage)
        assert center == pytest.approx(np.average(own[["wage", "log_wage"]], axis=0, weights=own.weight))
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("wage", "log_wage")


def test_scatter_takes_given_centres(con):
    given = con.sql(f"FROM kmedoids('wages', 3, {FEATURES}, order_by := 'wage', output := 'centers')").df()
    figure = plot.scatter(con.table("segments"), "education", "experience", centers=given)
    assert centers(figure).ravel().tolist() == given.center.tolist()
    assert not plot.scatter(con.table("segments"), "education", "experience", centers=False).axes[0].lines
    with pytest.raises(DuckclustError, match="centers has no feature 'wage'"):
        plot.scatter(con.table("segments"), "education", "wage", centers=given)


def test_scatter_shows_noise_in_grey(con):
    rows = con.sql("FROM dbscan('wages', 0.15, 10, ['log_wage', 'experience'])").df()
    figure = plot.scatter(rows, "experience", "log_wage")
    assert (points(figure)[1] == NOISE.lower()).sum() == rows.cluster.isna().sum() > 0
    assert "noise" in texts(figure)
    assert "noise" in texts(plot.scatter(rows[rows.cluster.isna()], "experience", "log_wage"))


def test_scatter_spreads_or_stacks_equal_rows_and_says_so(con):
    rows = con.sql("SELECT i % 2 AS x, (i < 75)::INT AS y, 1 AS cluster FROM range(100) t(i)")
    spread, stacked = plot.scatter(rows, "x", "y"), plot.scatter(rows, "x", "y", jitter=False)
    assert len(np.unique(points(spread)[0], axis=0)) == 100 and "Jittered in x and y" in small_print(spread)
    areas = stacked.axes[0].collections[0].get_sizes()
    assert areas / areas[0] * 38 == pytest.approx([38, 37, 13, 12]) and "area" in small_print(stacked)


def test_a_cluster_keeps_its_colour_when_others_are_filtered_out(con):
    def without_first(name):
        return draw(name, con.sql(f"SELECT * REPLACE (cluster::DOUBLE AS cluster) FROM for_{name} WHERE cluster > 1"))

    assert set(points(without_first("scatter"))[1]) == set(PALETTE[1:3])
    assert [to_hex(p.get_facecolor()) for p in without_first("histogram").axes[0].patches] == PALETTE[1:3]
    assert [to_hex(c.get_facecolor()) for c in without_first("silhouette").axes[0].collections] == PALETTE[1:3]
    assert [to_hex(c.get_color()) for c in without_first("profile").axes[0].collections[1:]] == PALETTE[1:3]
    assert [to_hex(p.get_color()) for p in without_first("coefficients").axes[0].lines[1:]] == PALETTE[1:3]


@pytest.mark.parametrize(
    ("label", "colors", "slot"),
    [("sex::ENUM('female', 'male')", None, 1), ("sex", None, 0), ("sex", plot.palette(["a", "b", "male"]), 2),
     ("sex = 'male'", None, 1), ("DATE '2020-01-01'", None, 0), ("12::DECIMAL(4, 1)", None, 1)],
)  # fmt: skip
def test_the_colours_of_other_labels(con, label, colors, slot):
    figure = plot.histogram(con.sql(f"SELECT wage, {label} AS cluster FROM wages WHERE sex = 'male'"), colors=colors)
    assert to_hex(figure.axes[0].patches[0].get_facecolor()) == PALETTE[slot]


def test_many_clusters_get_markers_and_the_largest_get_rows(con):
    rows = con.sql("SELECT wage, log_wage, floor(sqrt(id))::INT AS cluster FROM wages")
    scatter, histogram = plot.scatter(rows, "wage", "log_wage"), plot.histogram(rows)
    assert len(points(scatter)[0]) == 1500 and len(scatter.axes[0].collections) == 4 and "23 more" in texts(scatter)
    assert [t.get_text() for t in histogram.axes[0].get_yticklabels()] == [str(c) for c in range(9, 39)]
    assert "The 30 largest of 38 clusters." in small_print(histogram)


@pytest.mark.parametrize("log", [False, True])
def test_histogram_has_numpys_shares_and_counts_what_is_off_the_axis(con, log):
    rows = con.sql("SELECT if(id = 1, 1e6, wage + id / 1e7) AS wage, weight, cluster FROM segments").df()
    figure = plot.histogram(rows, weights="weight", log=log)
    heights, edges = bars(figure)
    edges = edges * np.r_[1 - 1e-12, np.ones(len(edges) - 2), 1 + 1e-12]
    groups = [own for _, own in rows.groupby("cluster")]
    shares = np.array([np.histogram(own.wage, edges, weights=own.weight)[0] / own.weight.sum() for own in groups])
    assert heights / heights.max() == pytest.approx(shares / shares.max())
    medians = [lines.get_segments()[0][0, 0] for lines in figure.axes[0].collections[1::2]]
    assert medians == [np.quantile(own.wage, 0.5, weights=own.weight, method="inverted_cdf") for own in groups]
    assert f"Off the axis: {(~rows.wage.between(edges[0], edges[-1])).sum()} row" in small_print(figure)


def test_histogram_centres_bars_on_whole_numbers_and_takes_a_constant(con):
    assert set(bars(plot.histogram(con.table("segments"), "education"))[1] % 1) == {0.5}
    for log in False, True:
        heights, edges = bars(plot.histogram(con.sql("SELECT 2.5 AS wage, 1 AS cluster"), log=log))
        assert heights.size == 1 and edges[0] < 2.5 < edges[1]


def test_elbow_marks_the_elbow(con):
    table = con.table("for_elbow").df()
    figure = plot.elbow(table[::-1])
    curve, ring = figure.axes[0].lines
    assert curve.get_xydata().tolist() == table[["k", "inertia"]].to_numpy().tolist()
    assert list(ring.get_xdata()) == [3] and "elbow: k = 3" in texts(figure)
    assert list(plot.elbow(table, "silhouette").axes[0].lines[0].get_xdata()) == [2, 3, 4, 5, 6]


def test_silhouette_bands_span_each_clusters_scores_and_rows(con):
    rows = con.table("for_silhouette").df()
    ax = plot.silhouette(rows).axes[0]
    for (_, own), band in zip(rows.groupby("cluster"), ax.collections, strict=True):
        x, y = band.get_paths()[0].vertices.T
        assert {own.silhouette.min(), own.silhouette.max()} <= set(x) <= {0, *own.silhouette}
        assert np.ptp(y) == pytest.approx(len(own))
    assert ax.lines[0].get_xdata()[0] == pytest.approx(rows.silhouette.mean())


def test_k_distance_lies_on_the_sorted_distances(con):
    distances = np.sort(con.table("for_k_distance").df().knn_distance)
    figure = plot.k_distance(con.table("for_k_distance"), eps=0.1)
    curve, line = figure.axes[0].lines
    places = curve.get_xdata()
    assert (places[0], places[-1]) == (1, 1500) and (curve.get_ydata() == distances[places - 1]).all()
    assert line.get_ydata()[0] == 0.1 and f"{(distances <= 0.1).sum():,} of 1,500" in small_print(figure)


def branches(figure):
    """The merges' heights, and the colour above each name at the foot."""
    lines = figure.axes[0].collections[0]
    segments, colors = lines.get_segments(), [to_hex(color) for color in lines.get_colors()]
    feet = {s[0, 0]: color for s, color in zip(segments, colors, strict=True) if s[0, 1] == 0 and s[0, 0] == s[1, 0]}
    names = [name.get_text() for name in figure.axes[0].get_xticklabels()]
    return sorted(s[0, 1] for s in segments[2::3]), [(name, feet[i]) for i, name in enumerate(names)]


@pytest.mark.parametrize("linkage", ["ward", "single", "centroid"])
@pytest.mark.parametrize("cut", [{"k": 1}, {"k": 2}, {"k": 4}, {"k": 20}, {"height": 0.6}])
def test_dendrogram_has_scipys_heights_and_hclusts_clusters(con, linkage, cut):
    x = np.random.default_rng(3).normal(size=(20, 2))
    con.register("few", pa.table({"name": [f"r{i}" for i in range(20)], "a": x[:, 0], "b": x[:, 1]}))
    call, [(how, where)] = f"'few', id := 'name', scale := 'none', linkage := '{linkage}'", cut.items()
    figure = plot.dendrogram(con.sql(f"FROM hclust({call}, output := 'merges') ORDER BY step DESC"), **cut)
    heights, feet = branches(figure)
    assert heights == pytest.approx(sorted(hierarchy.linkage(x, linkage)[:, 2]))
    labels = con.sql(f"SELECT name, cluster FROM hclust({call}, {how} := {where})").fetchall()
    assert dict(feet) == {name: PALETTE[(cluster - 1) % 10] for name, cluster in labels}
    if linkage != "centroid" and where != 1:
        assert (np.array(heights) > figure.axes[0].lines[0].get_ydata()[0]).sum() + 1 == max(c for _, c in labels)


def test_a_large_dendrogram_is_cut_short_and_counts_its_rows(con):
    figure = plot.dendrogram(con.table("for_dendrogram"), 3, leaves=10)
    feet, sizes = branches(figure)[1], dict.fromkeys(PALETTE[:3], 0)
    for name, color in feet:
        sizes[color] += int(name.strip("()"))
    expected = con.sql(f"SELECT count(*) FROM hclust('wages', 3, {FEATURES}) GROUP BY cluster ORDER BY cluster")
    assert len(feet) == 10 and [(n,) for n in sizes.values()] == expected.fetchall()
    assert "The last 9 of 1,499 merges." in small_print(figure)
    assert {color for _, color in branches(plot.dendrogram(con.table("for_dendrogram")))[1]} == {MUTED.lower()}


def test_profile_shades_the_differences_and_prints_the_means(con):
    table = con.table("for_profile").df()
    ax = plot.profile(table).axes[0]
    assert ax.collections[0].get_array().T.ravel().tolist() == table.std_diff.tolist()
    assert [name.get_text() for name in ax.get_yticklabels()] == ["wage", "sex=female", "sex=male"]
    assert [ax.texts[0].get_text(), ax.texts[3].get_text()] == [f"{table['mean'][0]:#.3g}", f"{table['mean'][1]:.0%}"]
    assert [name.get_text() for name in plot.profile(table, top=1).axes[0].get_yticklabels()] == ["wage"]


def test_coefficients_have_their_intervals_beside_the_pooled_ones(con):
    own, pooled = con.table("for_coefficients").df(), con.sql(f"FROM regress({MODEL})").df()
    figure = plot.coefficients(own, pooled)
    assert [ax.get_title("left") for ax in figure.axes] == ["education", "experience", "sex=male"]
    assert [name.get_text() for name in figure.axes[0].get_yticklabels()] == ["1", "2", "3", "pooled"]
    for ax in figure.axes:
        rows = pd.concat([table[table.term == ax.get_title("left")] for table in (own, pooled)])
        assert [point.get_xdata()[0] for point in ax.lines[1:]] == rows.estimate.tolist()
        ends = [lines.get_segments()[0][:, 0].tolist() for lines in ax.collections]
        assert ends == rows[["conf_low", "conf_high"]].to_numpy().tolist()


def test_coefficients_mark_what_is_missing_or_has_another_reference(con):
    con.execute("CREATE TABLE lacking AS FROM wages WHERE sex = 'male' OR industry <> 'construction'")
    fits = con.sql("FROM regress('lacking', 'log_wage', ['industry'], per := 'sex')")
    figure = plot.coefficients(fits, terms=["industry=finance", "industry=retail"])
    assert figure.axes[0].get_ylabel() == "sex" and "not estimated" in texts(figure)
    assert [to_hex(p.get_markerfacecolor()) for p in figure.axes[1].lines[1:]] == ["#ffffff", PALETTE[1]]
    assert "another reference level" in small_print(figure)


@pytest.mark.parametrize(
    "name", ["$\\nope{x$", "<script>", "_own", 'a"b', pytest.param("시간당 임금", marks=pytest.mark.fonts)]
)
def test_names_stay_text(con, name):
    rows = con.table("segments").df()
    con.register("odd", rows.assign(**{name: rows.tenure + 0.5, f"{name}2": np.where(rows.regular, name, "z")}))
    odd, label = con.table("odd"), f"{name}2"
    for figure in (
        plot.scatter(odd, name, "wage", label=label),
        plot.histogram(odd, name, label=label),
        plot.silhouette(odd, name, label=label),
        plot.profile(con.sql(f"FROM cluster_profile('odd', ['{name}'], '{label}')")),
        plot.coefficients(con.sql(f"FROM regress('odd', 'wage', ['{name}'], per := '{label}')")),
    ):
        saved(figure)  # Bad mathematics would raise, and a missing glyph would warn.
        assert texts(figure).count(name) == 2


def test_without_a_font_there_is_one_clear_warning(con, monkeypatch):
    monkeypatch.setattr(fonts, "installed", list)
    with pytest.warns(UserWarning, match="No installed font can draw '임금 1'.*fonts-noto-cjk") as caught:
        figure = plot.histogram(con.sql('SELECT wage AS "임금 1", cluster FROM segments'), "임금 1")
        saved(figure)
    assert len(caught) == 1 and figure.axes[0].get_xlabel() == "□□ 1"


def test_a_million_rows_make_small_pictures_and_keep_a_tiny_cluster(con):
    rows = con.sql("SELECT sin(i) AS x, cos(i * 1.7) AS y, if(i < 5, 4, i % 3 + 1) AS cluster FROM range(1000000) t(i)")
    scatter = plot.scatter(rows, "x", "y")
    colors = points(scatter)[1]
    assert len(colors) < 10_100 and (colors == PALETTE[3]).sum() == 5 and "of 1,000,000 rows" in small_print(scatter)
    for figure in scatter, plot.histogram(rows, "x"), plot.silhouette(rows, "x"), plot.k_distance(rows, "x"):
        assert len(saved(figure, "svg", dpi=200)) < 1_000_000


def test_a_dark_style_leaves_the_text_readable(con):
    with mpl.rc_context({"text.color": "white", "axes.labelcolor": "white", "xtick.color": "w", "ytick.color": "w"}):
        for name in set(CASES) - {"profile"}:
            figure = draw(name, con.table(f"for_{name}"))
            assert all(to_hex(text.get_color()) != "#ffffff" for text in figure.findobj(Text) if text.get_text())


def test_a_figure_shows_once_in_jupyter():
    show = "plot.elbow(duckdb.sql('SELECT range AS k, 9 - range AS inertia FROM range(1, 5)'))"
    first = f"import sys; sys.path.insert(0, {str(ROOT)!r})\nimport duckdb\nfrom duckclust import plot\n{show}"
    cells = first, f"kept = {show}", f"%matplotlib inline\nimport matplotlib.pyplot\n{show}"
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(book, timeout=120).execute()
    assert [sum("image/png" in out.get("data", {}) for out in cell.outputs) for cell in book.cells] == [1, 0, 1]


def python(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120)


def test_a_figure_shows_once_in_marimo_and_pyplot_is_not_imported():
    done = python("""
import sys, duckdb
from duckclust import plot
figure = plot.elbow(duckdb.sql('SELECT range AS k, 9 - range AS inertia FROM range(1, 5)'))
assert 'matplotlib.pyplot' not in sys.modules
import marimo
print(marimo.as_html(figure).text.count('data:image/png'))""")
    assert done.stdout.split() == ["1"], done.stderr


def test_without_matplotlib_the_import_gives_the_command():
    done = python("import sys; sys.modules['matplotlib'] = None; import duckclust.plot")
    assert 'pip install ".[plot]"' in done.stderr


def test_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/plots.md").read_text("utf-8"), re.S)), {})
    assert {path.name for path in tmp_path.iterdir()} == {"clusters.svg", "segments.png"}
