"""Prints the tables of docs/benchmarks.md from a saved run: python -m benchmarks.page FILE."""

import sys
from pathlib import Path
from typing import get_args

from benchmarks.results import Result, load, table
from duckclust.functions import FUNCTIONS
from duckclust.spec import Function

SMALL = 1_000  # Rows.
_FOR_DEVELOPERS = "Target", "Fit alone", "Peer, ms"
_BRIEF = "Target", "Fit alone", "Peak MB, ours / peer", "Against the peer's result"


def few(results: list[Result]) -> list[Result]:
    """The worst and the best, with the median between them, or the quartiles if there are many."""
    ordered, steps = sorted(results, key=lambda own: own.ratio), 4 if len(results) > 10 else 2
    return [ordered[i] for i in sorted({step * (len(ordered) - 1) // steps for step in range(steps + 1)})]


def main() -> None:
    results = load(Path(sys.argv[1]))
    large = [own for own in results if own.rows > SMALL]
    print(f"{len(large)} jobs have over {SMALL:,} rows: {sum(own.ratio >= 2 for own in large)} reach 2.")
    for section in get_args(Function.__annotations__["section"]):
        names = [function.name for function in FUNCTIONS if function.section == section]
        by_function = ([own for own in large if own.function == name] for name in names)
        chosen = [own for some in by_function if some for own in few(some)]
        print(f"\n### {section}\n\n{table(chosen, _FOR_DEVELOPERS)}")
    lost = sorted((own for own in results if own.ratio < 1), key=lambda own: (own.rows <= SMALL, own.ratio))
    print(f"\n## Where a peer wins\n\n{table(lost, _BRIEF)}")


main()
