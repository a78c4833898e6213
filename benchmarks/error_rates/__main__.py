import argparse
import sys

import duckclust
from benchmarks import error_rates
from benchmarks.error_rates.designs import DESIGNS
from benchmarks.error_rates.simulation import MOST_RATE, Rates, rates


def cell(found: Rates) -> str:
    missing = f", {found.null:.1%} NULL" if found.null else ""
    return f"{found.false:.1%} ({found.power:.0%}){missing}{' (miss)' if found.false > MOST_RATE else ''}"


def main() -> int:
    parser = argparse.ArgumentParser(description=error_rates.__doc__)
    parser.add_argument("words", nargs="*", help="run only the designs whose function and name have all of these")
    parser.add_argument("--runs", type=int, default=1000, help="with a true null")
    parser.add_argument("--power-runs", type=int, default=200, help="with a false one")
    parser.add_argument("--seed", type=int, default=0)
    args, con, heading, worst = parser.parse_args(), duckclust.connect(), None, 0.0
    print("Each cell: true nulls rejected at the 5% level (power), and the share of NULL p-values if there are any.")
    for design in DESIGNS:
        if not all(word in f"`{design.function}` {design.name}" for word in args.words):
            continue
        if heading != (heading := f"| `{design.function}` | {' | '.join(design.tests)} |"):
            print(f"\n{heading}\n|---|{'--:|' * len(design.tests)}")
        found = rates(con, design, args.runs, args.power_runs, args.seed).values()
        print(f"| {design.name} | {' | '.join(map(cell, found))} |", flush=True)
        worst = max(worst, *(own.false for own in found))
    return int(worst > MOST_RATE)


sys.exit(main())
