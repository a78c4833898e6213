"""Times the functions beside their peers: python -m benchmarks [PATTERN] [--seed N] [--data FILE] [--save FILE]."""

import argparse
import importlib
import logging
import pkgutil
import re
import sys
import warnings
from dataclasses import replace
from pathlib import Path

from benchmarks import cases, tables
from benchmarks.harness import Case, measure
from benchmarks.results import line, table


def all_cases() -> list[Case]:
    modules = [
        importlib.import_module(f"{cases.__name__}.{found.name}") for found in pkgutil.iter_modules(cases.__path__)
    ]
    return [case for module in modules for case in module.CASES]


def on_file(path: str, every: list[Case]) -> list[Case]:
    """Each job's largest case, on the file's rows."""
    n, d = tables.from_file(path).shape
    largest = {case.job: case for case in sorted(every, key=lambda case: case.data.n) if not case.setup}
    return [replace(c, data=replace(c.data, kind=path, n=min(n, c.data.n), d=d), target=2) for c in largest.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose 'job, data' this matches")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the tables")
    parser.add_argument("--data", metavar="FILE", help="take the features from this CSV or Parquet file")
    parser.add_argument("--save", metavar="FILE", type=Path, help="add each result to this file, for benchmarks.page")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # One peer turns on the chatter of another.
    results = []
    for case in on_file(args.data, all_cases()) if args.data else all_cases():
        if re.search(args.pattern, f"{case.job}, {case.data}"):
            results.append(measure(case, args.seed))
            print(line(list(results[-1].cells.values())), file=sys.stderr)
            if args.save:
                results[-1].save(args.save)
    print(table(sorted(results, key=lambda own: own.ratio / own.target)))


main()
