"""Prints the tables of docs/benchmarks.md from a saved run: python -m benchmarks.page FILE."""

import re
import sys
from pathlib import Path
from typing import get_args

from benchmarks.results import Result, load, table
from duckclust.functions import FUNCTIONS
from duckclust.spec import Function

SMALL = 1_000  # Rows.
_ALWAYS = re.compile(r"kmeans, k = (8|50) |ward .* 100,000 x 2|dbscan .* 200,000 x 8|regress, absorb|regress \w+ 5,")
_FOR_DEVELOPERS = "Target", "Fit alone", "Peer, ms"
_BRIEF = "Target", "Fit alone", "Peak MB, ours / peer", "Against the peer's result"


def few(results: list[Result]) -> list[Result]:
    """The worst, the median and the best; the quartiles too if there are many; and the headline jobs."""
    ordered, steps = sorted(results, key=lambda own: own.ratio), 4 if len(results) > 10 else 2
    ranks = {step * (len(ordered) - 1) // steps for step in range(steps + 1)}
    return [own for i, own in enumerate(ordered) if i in ranks or _ALWAYS.search(f"{own.job} {own.data}")]


def by_function(results: list[Result]) -> str:
    """Each function with its ratios, in a sentence."""
    names = dict.fromkeys(own.function for own in results)
    ratios = {name: ", ".join(f"{own.ratio:.2f}" for own in results if own.function == name) for name in names}
    return "; ".join(f"`{name}` {listed}" for name, listed in ratios.items()) + "."


def main() -> None:
    results = [own for own in load(Path(sys.argv[1])) if own.target >= 1]  # The others time an option's cost.
    large = [own for own in results if own.rows > SMALL]
    print(f"{len(large)} jobs have over {SMALL:,} rows: {sum(own.ratio >= 2 for own in large)} reach 2.")
    for section in get_args(Function.__annotations__["section"]):
        names = [function.name for function in FUNCTIONS if function.section == section]
        jobs = ([own for own in large if own.function == name] for name in names)
        chosen = [own for some in jobs if some for own in few(some)]
        print(f"\n### {section}\n\n{table(chosen, _FOR_DEVELOPERS)}")
    lost = sorted((own for own in results if own.ratio < 1), key=lambda own: own.ratio)
    print(f"\n## Where a peer wins\n\n{table([own for own in lost if own.rows > SMALL], _BRIEF)}\n")
    print(by_function([own for own in lost if own.rows <= SMALL]))


main()
