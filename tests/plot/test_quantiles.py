"""The plot across quantiles, judged by what its figure holds."""

import io

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from duckclust import DuckclustError, plot

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

MODEL = "'wages', 'log_wage', ['education', 'experience']"


def curves(ax):
    return [line for line in ax.lines if len(line.get_xdata()) == 3]


def dashes(ax):
    return {to_hex(line.get_color()): line.get_ydata()[0] for line in ax.lines if line.is_dashed()}


def words(figure):
    figure.savefig(io.BytesIO(), format="svg")
    return " ".join(text.get_text() for text in figure.findobj(Text))


def test_each_term_has_its_curve_its_band_and_least_squares(wages):
    table = wages.sql(f"FROM regress_quantile({MODEL}, [0.9, 0.1, 0.5])").df()
    means = wages.sql(f"FROM regress({MODEL})").df()
    figure = plot.quantiles(table, means)
    assert [ax.get_title("left") for ax in figure.axes] == ["education", "experience"]
    for ax, mean in zip(figure.axes, means.estimate[1:], strict=True):
        own, [curve] = table[table.term == ax.get_title("left")].sort_values("quantile"), curves(ax)
        assert curve.get_xydata().tolist() == own[["quantile", "estimate"]].to_numpy().tolist()
        assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*own.conf_low, *own.conf_high}
        assert list(dashes(ax).values()) == [mean]
    assert "least squares" in words(figure)


def test_groups_keep_their_colours_and_their_own_means(wages):
    table = wages.sql(f"FROM regress_quantile({MODEL}, [0.1, 0.5, 0.9], per := 'sex')")
    means = wages.sql(f"FROM regress({MODEL}, per := 'sex') WHERE sex = 'male'").df()
    ax = plot.figure().subplots()
    plot.quantiles(table, means, terms="education", colors={"female": "#111111", "male": "#222222"}, ax=ax)
    assert [line.get_color() for line in curves(ax)] == ["#111111", "#222222"]
    assert dashes(ax) == {"#222222": means.estimate[1]}
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["female", "male"]


def test_gaps_and_cuts_are_said(wages):
    wages.execute('CREATE TABLE u AS SELECT *, if(id = 1, 9, id % 8) AS part, 1 AS "$flat$" FROM wages')
    call = "'u', 'log_wage', ['education', '$flat$'], [0.001, 0.5, 0.999], per := 'part'"
    figure = plot.quantiles(wages.sql(f"FROM regress_quantile({call})"))
    said = words(figure)
    assert all(part in said for part in ("no valid interval", "The 6 largest of 8", "not estimated", "$flat$"))
    [[low, high]] = figure.axes[0].collections[1].get_segments()  # An interval with no neighbour is a bar.
    assert low[0] == high[0] == 0.5
    assert np.isfinite(curves(figure.axes[0])[0].get_ydata()).all()


def test_wrong_tables_are_refused(wages):
    table = wages.sql(f"FROM regress_quantile({MODEL}, per := 'sex')").df()
    for arguments, options, message in (
        ([wages.sql(f"FROM regress({MODEL})")], {}, "no column 'quantile'"),
        ([table.drop(columns="sex")], {}, "comes more than once"),
        ([table], {"terms": "educaton"}, "Did you mean 'education'"),
        ([table], {"ax": plot.figure().subplots()}, "room for one term"),
    ):
        with pytest.raises(DuckclustError, match=message):
            plot.quantiles(*arguments, **options)
