"""The figure and the look that all plots share. Nothing here uses pyplot or writes to rcParams."""

import io
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from duckclust.plot import fonts
from duckclust.plot.colors import GRID, INK, MUTED, NOISE

WIDTH, HEIGHT = 6.4, 4.0
SIZE, SMALL = 10, 8.5
DPI = 100
MOST_LISTED = 15  # Clusters in a legend.
DASHED: dict[str, Any] = {"color": INK, "linewidth": 1, "linestyle": (0, (4, 3))}


class Chart(Figure):
    """A figure that pyplot does not know of, so a notebook shows it only as a cell's value."""

    def savefig(self, fname: Any, **options: Any) -> None:
        super().savefig(fname, **{"dpi": 2 * DPI, "facecolor": self.get_facecolor(), **options})

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue(), {"width": round(self.get_figwidth() * DPI)}


def figure(width: float = WIDTH, height: float = HEIGHT) -> Figure:
    """An empty figure, in inches. Give the axes of its `subplots` to plots as `ax`, to put them side by side."""
    layout = ConstrainedLayoutEngine(w_pad=0.1, h_pad=0.08, wspace=0.04)
    chart = Chart(figsize=(width, height), dpi=DPI, facecolor="white", layout=layout)
    FigureCanvasAgg(chart)
    return chart


def start(ax: Axes | None, height: float = HEIGHT, width: float = WIDTH, grid: str = "y") -> Axes:
    """Styled axes: the caller's, or those of a new figure."""
    ax = ax or figure(width, height).subplots()
    ax.set_facecolor("white")
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(NOISE)
    ax.tick_params(color=NOISE, labelcolor=INK, labelsize=SIZE - 1, labelfontfamily=fonts.FAMILY, length=3)
    ax.tick_params(axis="y", length=0)
    ax.grid(False)
    for name, axis in ("x", ax.xaxis), ("y", ax.yaxis):
        axis.set_major_formatter(_Numbers())
        axis.label.set(color=INK, fontsize=SIZE)
        if name in grid:
            axis.grid(True, color=GRID, linewidth=0.8, linestyle="-")
    return ax


def finish(ax: Axes, x: str = "", y: str = "", notes: Sequence[str] = ()) -> Figure:
    """Label the axes, add the small print, and make all text literal and drawable."""
    ax.set_xlabel(short(x, 60))
    ax.set_ylabel(short(y, 44))
    if small_print := " ".join(filter(None, notes)):
        chart = ax.figure
        inches = ax.get_position().width * chart.bbox.width / chart.dpi
        ax.annotate(
            textwrap.fill(small_print, max(int(inches * 14), 20)),
            (0, 0),
            xycoords=("axes fraction", ax.xaxis.label if ax.xaxis.get_label_position() == "bottom" else ax),
            xytext=(0, -6),
            textcoords="offset points",
            va="top",
            fontsize=SMALL,
            color=MUTED,
        )
    return literal(ax)


def name_panel(ax: Axes, name: str) -> None:
    ax.set_title(short(name, 26), loc="left", fontsize=SIZE - 0.5, color=INK)


def finish_panels(ax: Axes, notes: Sequence[str]) -> Figure:
    """Add the small print below all the panels of this one's figure."""
    return literal(ax.figure.supxlabel("\n".join(filter(None, notes)), fontsize=SMALL, color=MUTED))


def literal(artist: Artist) -> Figure:
    """Keep `$x$` from being read as mathematics, and find the fonts. Returns the whole figure."""
    for text in artist.findobj(Text):
        text.set(parse_math=False, usetex=False)
        fonts.dress(text)
    return artist.figure.figure


def short(name: str, most: int = 30) -> str:
    """A user's name on one line. A long one loses its middle, as names tend to differ at their ends."""
    name = "".join(" " if unicodedata.category(c) == "Cc" else c for c in unicodedata.normalize("NFC", name))
    if len(name) <= most:
        return name
    return name[: most // 2] + "\N{HORIZONTAL ELLIPSIS}" + name[len(name) - (most - 1) // 2 :]


def number(value: float) -> str:
    """At least three digits, with no exponent at everyday sizes."""
    text = f"{value:z,.0f}" if value == 0 or 99.95 <= abs(value) < 1e12 else f"{value:#.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def name_rows(ax: Axes, places: Sequence[float], names: Sequence[str]) -> None:
    ax.set_yticks(places, [short(name) for name in names])


def rule(ax: Axes, height: float, name: str) -> None:
    """A dashed line across the plot, with its name."""
    ax.axhline(height, **DASHED)
    tag(ax, name, (0, height), (2, 4), xycoords=("axes fraction", "data"), va="bottom")


def beside(ax: Axes, text: str, height: float) -> None:
    """A figure in the right margin."""
    tag(ax, text, (1, height), (6, 0), xycoords=("axes fraction", "data"), va="center", color=MUTED)


def tag(ax: Axes, text: str, at: tuple[float, float], offset: tuple[float, float], **options: Any) -> Text:
    """Small text, `offset` points from a place."""
    return ax.annotate(
        text, at, xytext=offset, textcoords="offset points", **{"fontsize": SMALL, "color": INK, **options}
    )


def legend(ax: Axes, title: str, entries: Sequence[tuple[str, str, str]]) -> None:
    """Beside the plot. An entry is a name, a colour and a marker."""
    handles = [Line2D([], [], color=color, marker=marker, markersize=6, linestyle="") for _, color, marker in entries]
    box = ax.legend(
        handles,
        ["name"] * len(handles),  # Set below, since matplotlib drops an entry that starts with an underscore.
        title=short(title, 20),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        alignment="left",
        frameon=False,
        fontsize=SIZE - 1,
        title_fontsize=SIZE - 1,
        handlelength=1,
        handletextpad=0.4,
        borderaxespad=0,
    )
    box.get_title().set_color(MUTED)
    for text, (name, _, _) in zip(box.get_texts(), entries, strict=True):
        text.set(text=short(name, 24), color=INK)


class _Numbers(ScalarFormatter):
    """Thousands are parted by commas, except in what may be years."""

    def __init__(self) -> None:
        super().__init__(useOffset=False, useMathText=False)
        self.set_powerlimits((-5, 12))

    def __call__(self, x: float, pos: int | None = None) -> str:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        if 1e4 <= max(-low, high) < 1e12 and high - low > 30:
            return self.fix_minus(f"{x + 0.0:,.0f}")
        return super().__call__(x, pos)
