"""The flags of `duckclust paygap`. Nothing heavy is imported, so that --help is quick."""

import argparse
import math
from pathlib import Path


def add_to(paygap: argparse.ArgumentParser) -> None:
    add = paygap.add_argument
    add("--pay", "--wage", default="wage", metavar="COL", help="pay in one unit for all (default: wage)")
    add("--split", default="sex", metavar="COL", help="the column whose levels are compared (default: sex)")
    add("--baseline", default="male", metavar="LEVEL", help="the level that gaps are measured from (default: male)")
    add("--per", metavar="A,B", help="the columns that make a category of workers")
    add("--adjust", metavar="A,B^2,A:C", help="the terms that the adjusted gap holds equal")
    add("--variable", metavar="COL", help="bonuses and other variable pay")
    add("--weights", metavar="COL", help="survey weights")
    add("--threshold", type=_share, default=0.05, help="the size of a mean gap that is flagged (default: 5%%)")
    add("--min-n", type=_headcount, default=5, metavar="N", help="withhold figures on fewer people (default: 5)")
    add("--people", metavar="COL", help="list by this column those who are paid well below their predicted pay")
    add("--html", type=Path, metavar="FILE", help="write the report as one HTML page")
    add("--out", "--xlsx", type=Path, metavar="FILE", help="write it as an .xlsx workbook")


def _share(text: str) -> float:
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 < share < 1:
        raise argparse.ArgumentTypeError(f"must be a share between 0 and 1, such as 0.05 or 5%, but is {text!r}")
    return share


def _headcount(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, but is {text!r}")
    return int(text)
