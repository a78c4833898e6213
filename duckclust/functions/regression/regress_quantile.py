import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from duckclust.core.data.block import Block
from duckclust.core.regression import ols
from duckclust.core.regression.quantile.errors import errors
from duckclust.core.regression.quantile.fit import QuantileFit
from duckclust.core.regression.quantile.planes import Planes
from duckclust.errors import DuckclustError, NotEstimable
from duckclust.functions import common
from duckclust.functions.regression import equation, regress, term_notes
from duckclust.models.linear import RegressQuantile
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    N_SKIPPED,
    NOTE,
    OUTPUT,
    Args,
    Column,
    Function,
    Group,
    N,
    Param,
    Real,
    Reals,
    Scored,
    Scorer,
    Table,
    Values,
)

MOST_COLUMNS = 500
MOST_QUANTILES = 999

QUANTILE = Column("quantile", DOUBLE, "The quantile.")
_TESTS = "std_error", "statistic", "p_value", "conf_low", "conf_high", "df"

Base = equation.Equation[ols.Ols]  # Least squares settles which terms can be estimated.


def _check(args: Args) -> None:
    equation.check(args)
    if args.output == "rows" and len(args.quantile) > 1:
        raise DuckclustError(
            f"output := 'rows' takes one quantile, but there are {len(args.quantile)}. "
            "Call it once for each, with another name."
        )


def _fits(base: Base, args: Args) -> Iterator[QuantileFit]:
    planes = Planes(base.fit)
    return (QuantileFit.of(planes, quantile) for quantile in args.quantile)


def _terms(base: Base, args: Args) -> Iterator[Values]:
    for fit in _fits(base, args):
        found, shown = errors(fit, base.fit, equation.cluster_tags(args)), base.shown
        own = dataclasses.replace(base, fit=dataclasses.replace(base.fit, coef=fit.coef))
        table = dict(equation.tidy(own, Args(**vars(args), se=None), found.variance))
        has_error = ~np.isnan(table["std_error"])
        thin, tied, stepped = (flags[shown] & has_error for flags in (found.thin, found.tied, found.stepped))
        for flags, note in (
            (thin, "no valid test: too few of its rows lie beyond this quantile"),
            (tied, "no valid test: too many rows are tied at this quantile"),
            (stepped & ~thin & ~tied, "its error is widened for a heap of rows at this quantile"),
        ):
            table["note"][flags] = [term_notes.join_notes(old, note) for old in table["note"][flags]]
        table |= {name: np.where(thin | tied, np.nan, table[name]) for name in _TESTS}
        yield table | {QUANTILE.name: np.full(len(thin), fit.quantile)}


def _models(base: Base, args: Args) -> Iterator[Values]:
    group = base.group
    assert group.design.outcome
    flat = Planes(ols.fit(group.rows.view(_no_regressors, 1), np.zeros(1, np.bool_)))
    for fit in _fits(base, args):
        loss, flat_loss = fit.loss, QuantileFit.of(flat, fit.quantile).loss
        fields = RegressQuantile.fields(fit.predictor) | {"y": group.design.outcome.label, "quantile": fit.quantile}
        yield {
            QUANTILE.name: fit.quantile,
            "loss": loss,
            "pseudo_r_squared": max(1 - loss / flat_loss, 0.0) if flat_loss else np.nan,
            "df_residual": base.fit.df_residual,
            "note": base.on_dropped,
            "model": group.store(RegressQuantile, **fields).json,
        }


def _no_regressors(block: Block) -> Block:
    return block.replace(np.zeros((1, block.n)))


def _scorer(group: Group, args: Args) -> Scorer:
    [fit] = _fits(equation.estimate(group, ols.fit), args)
    predictor = fit.predictor

    def score(block: Block) -> Values:
        [fitted] = predictor(block)
        return {regress.FITTED.name: fitted, regress.RESIDUAL.name: block.y - fitted}

    return score


def _by_quantile(doc: str, columns: tuple[Column, ...], run: Callable[[Base, Args], Iterator[Values]]) -> Table:
    def stacked(group: Group, args: Args) -> Values:
        try:
            parts = list(run(equation.estimate(group, ols.fit), args))
        except NotEstimable as problem:
            if not args.per:
                raise
            blank = {column.name: None for column in columns if not column.of_group}
            return blank | {QUANTILE.name: np.array(args.quantile), NOTE.name: str(problem)}  # WHERE must not hide it.
        return {name: np.hstack([part[name] for part in parts]) for name in parts[0]}

    return Table(doc, (QUANTILE, *columns), stacked)


REGRESS_QUANTILE = Function(
    "regress_quantile",
    "Explain",
    "Quantile regression: fits a quantile of the outcome, such as its median, to the regressors.",
    """The estimates are an exact minimum of the check loss. Of several minima it gives that with the lowest
    mean fitted value, and then the lowest slopes. Terms and survey weights are as in `regress`. Errors are Hendricks
    and Koenker's, with Hall and Sheather's bandwidth, or with `se_cluster` CR2 on the same densities. Each term's test
    has its own degrees of freedom. A term with few rows near the quantile gets a wider bandwidth, and ties in the
    outcome can widen an error. Where no valid test exists, the error is NULL with a note.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        Param("quantile", Reals(Real(0, 1), MOST_QUANTILES), "The quantile, or a list of them.", [0.5]),
        common.PER,
        common.WEIGHTS,
        equation.SE_CLUSTERS,
        OUTPUT,
        equation.LEVEL,
        regress.PREFIX,
        *common.CODING,
    ),
    "SELECT quantile, term, estimate, std_error "
    "FROM regress_quantile('wages', 'log_wage', ['education', 'experience', 'sex'], quantile := 0.75)",
    {
        "terms": _by_quantile("A row for each quantile and term.", equation.TERM_COLUMNS, _terms),
        "model": _by_quantile(
            "A row for each quantile.",
            (
                N,
                N_SKIPPED,
                Column("loss", DOUBLE, "The weighted sum of the check loss."),
                Column("pseudo_r_squared", DOUBLE, "1 less its share of the loss with no regressors."),
                Column("df_residual", BIGINT, "Rows less estimated terms."),
                NOTE,
                common.MODEL,
            ),
            _models,
        ),
        "rows": Scored("For one quantile.", (regress.FITTED, regress.RESIDUAL), _scorer),
    },
    check=_check,
    most_features=MOST_COLUMNS,
    streams=True,
)
