"""Turns the flags of `duckclust study` into its design, and loads the columns that they name."""

from argparse import Namespace

import duckdb

from duckclust.cli import loading
from duckclust.errors import DuckclustError
from duckclust.files.request import Need, resolve, same
from duckclust.study import terms
from duckclust.study.records import SAMPLE_FEATURES, StudyDesign


def load_source(con: duckdb.DuckDBPyConnection, args: Namespace) -> tuple[StudyDesign, list[str]]:
    """Fill the table `source`. Returns the design, in the source's spelling, and the statements run."""
    if args.file and not loading.items(args.features):
        raise DuckclustError("name the columns to segment on, as in --features education,experience,sex.")
    features, regressors = loading.items(args.features) or SAMPLE_FEATURES, loading.items(args.regressors)
    statements = loading.load(con, args.file, loading.request_for(args, _needs(args, features, regressors)))
    names = loading.Spelling(con, args.file)
    wage, segmented, equation = names.column(args.wage), names.columns(features), names.terms(regressors)
    design = StudyDesign(
        wage,
        list(segmented),
        weights=names.optional(args.weights),
        k=args.k,
        gap=names.optional(args.gap),
        levels=args.levels,
        seed=args.seed,
        categories=names.columns(loading.items(args.categories)),
        regressors=tuple(terms.labels(equation)),
        absorb=names.columns(loading.items(args.absorb)),
        unit=names.optional(args.unit),
        logged=args.logged,
        keep=_kept(args.keep, [wage, *segmented, *terms.columns_of(equation)]),
    )
    return design, statements


def _needs(args: Namespace, features: list[str], regressors: list[str]) -> dict[str, Need]:
    """The header is not read yet, so a regressor may be a term or a column of just that name."""
    predictors = [*features, *regressors, *terms.columns_of(terms.parse(regressors, features))]
    keys = [*loading.items(args.absorb), *filter(None, [args.unit])]
    categories = [resolve(name, predictors + keys, "the study") for name in loading.items(args.categories)]
    categories += [name for name in keys if not any(same(name, other) for other in predictors)]
    needs = dict.fromkeys(filter(None, [args.wage, *predictors, args.weights, args.gap]), Need.ANY)
    needs |= dict.fromkeys(categories, Need.CATEGORY)
    return needs | dict.fromkeys(filter(None, [args.wage, args.weights]), Need.NUMBER)


def _kept(flags: list[str], columns: list[str]) -> tuple[tuple[str | None, float], ...]:
    given = loading.values_by_column(flags, columns)
    try:
        return tuple((column, float(value)) for column, values in given.items() for value in values)
    except ValueError:
        raise DuckclustError(f"--keep takes numbers, as in --keep hours=99, but has {' '.join(flags)!r}.") from None
