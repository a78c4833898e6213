"""`duckclust paygap`: from its flags to the report, printed and written."""

import dataclasses
from argparse import Namespace
from contextlib import ExitStack

import duckdb

from duckclust.cli import loading
from duckclust.errors import DuckclustError
from duckclust.extras import require
from duckclust.files import writing
from duckclust.files.request import Need, Others, resolve
from duckclust.paygap import analysis, formats
from duckclust.paygap.records import ReportDesign
from duckclust.study import terms


def run(con: duckdb.DuckDBPyConnection, args: Namespace) -> None:
    _check(args)
    design = _load_source(con, args)
    report = analysis.run(con, design, loading.title(args.file))
    with ExitStack() as outputs:  # Both files appear, or neither does.
        if args.html:
            outputs.enter_context(writing.replacing(args.html)).write_text(formats.html(report), encoding="utf-8")
        if args.out:
            writing.write_sheets(formats.sheets(report), outputs.enter_context(writing.replacing(args.out)))
    print(formats.plain(report))


def _check(args: Namespace) -> None:
    """Before any work is done."""
    writing.check_targets([path for path in (args.html, args.out) if path], args.file)
    if args.out:
        if args.out.suffix.lower() != ".xlsx":
            raise DuckclustError(f"{args.out.name} must end in .xlsx, since the report has several tables.")
        require("openpyxl", "files")
    if args.people and not loading.items(args.adjust):
        raise DuckclustError("--people needs --adjust, the terms that predict a person's pay.")


def _load_source(con: duckdb.DuckDBPyConnection, args: Namespace) -> ReportDesign:
    adjust, per = loading.items(args.adjust), loading.items(args.per)
    predictors = [*adjust, *terms.columns_of(terms.parse(adjust, []))]  # Each may be a term, or a column's name.
    named = [*predictors, *per, args.split]
    categories = [resolve(name, named, "the report") for name in loading.items(args.categories)]
    needs = dict.fromkeys([args.pay, *named], Need.ANY) | dict.fromkeys(categories, Need.CATEGORY)
    needs |= dict.fromkeys(filter(None, [args.pay, args.variable, args.weights]), Need.NUMBER)
    request = loading.request_for(args, _with_person(needs, args.people))
    loading.load(con, args.file, dataclasses.replace(request, others=Others.UNREAD))
    names = loading.Spelling(con, args.file)
    equation = names.terms(adjust)
    plain = {factor.column for term in equation for factor in term if factor.is_plain}
    return ReportDesign(
        names.column(args.pay),
        names.column(args.split),
        args.baseline,
        adjust=tuple(terms.labels(equation)),
        per=names.columns(per),
        variable=names.optional(args.variable),
        weights=names.optional(args.weights),
        categories=tuple(name for name in names.columns(categories) if name in plain),
        threshold=args.threshold,
        min_n=args.min_n,
        people=names.optional(args.people),
    )


def _with_person(needs: dict[str, Need], person: str | None) -> dict[str, Need]:
    """An id such as 007 must stay as it is written."""
    return needs | {person: Need.CATEGORY} if person and person not in needs else needs
