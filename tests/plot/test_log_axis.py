import itertools

import pytest

from duckclust import plot


@pytest.mark.parametrize(
    ("low", "high"),
    [(35_000, 175_000), (60_000, 99_000), (7, 300), (11_000, 9_000_000), (101, 104), (21, 69), (0.01, 1e9)],
)
def test_the_labels_of_a_log_axis_stand_apart(con, low, high):
    rows = con.sql(f"SELECT {low} * ({high} / {low}) ** (range / 499) AS wage, 1 AS cluster FROM range(500)")
    figure = plot.histogram(rows, log=True)
    figure.set_size_inches(5.2, 4)  # As in the report.
    figure.draw_without_rendering()
    ax = figure.axes[0]
    shown = [label for label in ax.get_xticklabels() if ax.get_xlim()[0] <= label.get_position()[0] <= ax.get_xlim()[1]]
    boxes = [label.get_window_extent() for label in shown]
    assert len(boxes) >= 2
    assert all(left.x1 < right.x0 for left, right in itertools.pairwise(boxes))
