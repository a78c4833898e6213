"""Pictures of the SQL functions' results. Each takes a DuckDB relation or a table, and returns a matplotlib figure."""

from duckclust.extras import require

require("matplotlib", "plot")

from duckclust.plot.canvas import figure  # noqa: E402
from duckclust.plot.colors import palette  # noqa: E402
from duckclust.plot.curves import elbow, k_distance, silhouette  # noqa: E402
from duckclust.plot.distribution import histogram  # noqa: E402
from duckclust.plot.estimates import coefficients  # noqa: E402
from duckclust.plot.heatmap import profile  # noqa: E402
from duckclust.plot.points import scatter  # noqa: E402
from duckclust.plot.quantiles import quantiles  # noqa: E402
from duckclust.plot.tree import dendrogram  # noqa: E402

__all__ = [
    "coefficients",
    "dendrogram",
    "elbow",
    "figure",
    "histogram",
    "k_distance",
    "palette",
    "profile",
    "quantiles",
    "scatter",
    "silhouette",
]
