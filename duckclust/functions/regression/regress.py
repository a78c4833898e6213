import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.regression.ols import FEWEST_ROWS
from duckclust.core.stats.inference import t_tests
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.engine.grouping import Group
from duckclust.errors import listing
from duckclust.functions import common
from duckclust.functions.regression import terms
from duckclust.models import stored
from duckclust.spec.columns import BIGINT, DOUBLE, Column, Values
from duckclust.spec.function import N_SKIPPED, NOTE, Args, Function, N, Scored, Scorer, Table
from duckclust.spec.params import Flag, Name, Param, Real

FITTED = Column("{name_}fitted", DOUBLE, "The fitted value.")
PREFIX = Param("name", Name(), "Call the added columns `name_fitted` and `name_residual`.")


def _terms(group: Group, args: Args) -> Values:
    found = terms.fit(group, args.intercept)
    errors = found.uncertainty(args)
    support = np.where(found.fit.kept & (errors.df > 0), found.support(args), FEWEST_ROWS)
    estimate = np.where(found.fit.kept, found.fit.estimate, np.nan)
    std_error = np.where(found.fit.kept & (support > 1), errors.std_error, np.nan)
    notes = found.notes.copy()
    for j in np.flatnonzero(support < (FEWEST_ROWS if group.n >= 4 * FEWEST_ROWS else 2)):
        flaw = (
            "no robust error: it rests on 1 row"
            if support[j] == 1
            else f"its robust error rests on {support[j]} rows, and is too small"
        )
        notes[j] = terms.join_notes(notes[j], flaw)
    if errors.df == 0:
        cause = "as many terms as rows" if found.fit.df_residual == 0 else f"only one value of {args.se_cluster}"
        notes[:] = [terms.join_notes(note, f"no standard errors: {cause}") for note in notes]
    table = {"term": found.names, "estimate": estimate, "std_error": std_error, "note": notes}
    table |= vars(t_tests(estimate, std_error, errors.df, args.level))
    return {name: values[found.shown] for name, values in table.items()}


def _model(group: Group, args: Args) -> Values:
    found = terms.fit(group, args.intercept)
    fit, dropped = found.fit, found.names[found.shown & ~found.fit.kept]
    return {
        "r_squared": fit.r_squared,
        "adj_r_squared": fit.adj_r_squared,
        "rmse": fit.rmse,
        "df_residual": fit.df_residual,
        "note": f"not estimated: {listing(dropped)}" if len(dropped) else None,
        "model": stored.dump("regress", group, fit.predictor, y=group.layout.matrix[-1].column),
    }


def _scorer(group: Group, args: Args) -> Scorer:
    predict = terms.fit(group, args.intercept).fit.predictor

    def score(x: Floats) -> Values:
        [fitted] = predict(x)
        return {FITTED.name: fitted, "{name_}residual": x.x[-1] - fitted}

    return score


REGRESS = Function(
    "regress",
    "Explain",
    "Fits a linear regression by least squares, over all rows or in each group.",
    """Weights are survey weights, so their scale changes nothing. A term that is constant, or
    collinear with earlier ones, gets a NULL estimate and a note. A term that rests on one row, such
    as a level that only one row has, has no robust error, and one on under five rows gets a note.
    Tests use the t distribution, with
    the residual degrees of freedom or, with `se_cluster`, the number of clusters less one.""",
    (
        common.SOURCE,
        terms.Y,
        terms.X,
        common.PER,
        common.WEIGHTS,
        terms.SE,
        terms.SE_CLUSTER,
        Param("intercept", Flag(), "Whether to fit an intercept.", True),
        Param("level", Real(0, 1), "The confidence level of the intervals.", 0.95),
        PREFIX,
        common.ENGINE,
    ),
    "SELECT cluster, term, estimate, std_error "
    "FROM regress('segments', 'log_wage', ['education', 'sex'], per := 'cluster')",
    {
        "terms": Table(
            "A row for each term.",
            (
                terms.TERM,
                terms.ESTIMATE,
                terms.STD_ERROR,
                Column("statistic", DOUBLE, "The t statistic."),
                Column("p_value", DOUBLE, "Two-sided."),
                Column("conf_low", DOUBLE, "The interval's lower end."),
                Column("conf_high", DOUBLE, "Its upper end."),
                N,
                NOTE,
            ),
            _terms,
        ),
        "model": Table(
            "A row for each fit.",
            (
                N,
                N_SKIPPED,
                Column("r_squared", DOUBLE, "About the mean or, with no intercept, about zero."),
                Column("adj_r_squared", DOUBLE, "Adjusted for the number of terms."),
                Column("rmse", DOUBLE, "The residual standard error, on `df_residual` degrees of freedom."),
                Column("df_residual", BIGINT, "Rows less estimated terms."),
                NOTE,
                common.MODEL,
            ),
            _model,
        ),
        "rows": Scored("", (FITTED, Column("{name_}residual", DOUBLE, "`y` less that.")), _scorer),
    },
    check=terms.check,
    most_features=MOST_COLUMNS,
    streams=True,
)
