from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import each_own
from duckclust.core.regression import ols
from duckclust.core.regression.absorb.within import Within
from duckclust.core.regression.diagnostics import Diagnostics, EachDiagnosed
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.core.stats.linear import Linear
from duckclust.errors import DuckclustError
from duckclust.functions import alike, common
from duckclust.functions.regression import bundled, diagnostics, effects, equation, term_notes
from duckclust.models.linear import Regress
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    N_SKIPPED,
    NOTE,
    OUTPUT,
    Args,
    Column,
    EachOwn,
    Flag,
    Function,
    Group,
    N,
    Name,
    Param,
    Scored,
    Scorer,
    Table,
    Values,
)

FITTED = Column("{name_}fitted", DOUBLE, "The fitted value.")
RESIDUAL = Column("{name_}residual", DOUBLE, "`y` less that.")
PREFIX = Param("name", Name(), "Call the added columns `name_fitted`, `name_residual` and so on.")


def _fit(group: Group, args: Args) -> equation.Equation[ols.Ols]:
    return equation.estimate(group, effects.estimator(args), args.intercept or bool(args.absorb))


def _model(group: Group, args: Args) -> Values:
    found = _fit(group, args)
    fit = found.fit
    unstored = args.absorb and effects.too_many_to_store(group.design, args)
    return {
        "r_squared": fit.r_squared,
        "adj_r_squared": fit.adj_r_squared,
        "rmse": fit.rmse,
        "df_residual": fit.df_residual,
        "note": term_notes.join_notes(found.on_dropped, unstored),
        "model": None if unstored else _stored(group, fit).json,
        "within_r_squared": fit.within_r_squared if isinstance(fit, Within) else None,
    }


def _model_of_each(fitting: bundled.Regressions, fits: bundled.Fits) -> tuple[int, Values]:
    found, n, outcome = fits.solution, fits.bundle.n, fitting.design.outcome
    r_squared = ols.r_squared(found.ess, found.rss)
    assert outcome
    return 1, {
        "r_squared": r_squared,
        "adj_r_squared": ols.adjusted(r_squared, n, found.df_residual, fitting.args.intercept),
        "rmse": ols.rmse(found.sigma, n, found.weight),
        "df_residual": found.df_residual,
        "note": alike.notes(lambda kept: term_notes.not_estimated(fitting.names[~kept]), found.kept[:, fitting.shown]),
        "model": fits.members.store(Regress, found.predictor, y=outcome.label),
        "within_r_squared": None,
    }


def _stored(group: Group, fit: ols.Ols) -> Regress:
    if isinstance(fit, Within):
        return group.with_training(effects.model(group, fit))
    assert group.design.outcome
    return group.store(Regress, **Regress.fields(fit.predictor), y=group.design.outcome.label)


def _check(args: Args) -> None:
    equation.check(args)
    diagnostics.check(args)
    if args.output == "effects" and not args.absorb:
        raise DuckclustError("output := 'effects' needs absorb, the columns whose fixed effects it lists.")


def _scorer(group: Group, args: Args) -> Scorer:
    fit = _fit(group, args).fit
    predictor, absorbed = fit.predictor, fit.effects.scorer() if isinstance(fit, Within) else None
    diagnosed = Diagnostics.of(fit, args.level) if args.diagnostics else None

    def score(block: Block) -> Values:
        [fitted] = predictor(block)
        if absorbed:
            fitted += absorbed(block)
        return _scores(block, fitted, diagnosed)

    return score


def _scorer_of_each(fitting: bundled.Regressions, fits: bundled.Fits) -> tuple[int, EachOwn]:
    def score(predictor: Linear, block: Block, diagnosed: Diagnostics | None = None) -> Values:
        return _scores(block, each_own(predictor, block)[0], diagnosed)

    if not fitting.args.diagnostics:
        return 1, EachOwn(fits.solution.predictor, score)
    found = EachDiagnosed.of(fits.solution, fits.bundle, fitting.args.level)
    return 1, EachOwn(found, lambda own, block: score(own.predictor, block, own.of_rows(block)))


def _scores(block: Block, fitted: Floats, diagnosed: Diagnostics | None) -> Values:
    return {FITTED.name: fitted, RESIDUAL.name: block.y - fitted, **diagnostics.values(diagnosed, block, fitted)}


REGRESS = Function(
    "regress",
    "Explain",
    "Fits a linear regression by least squares, over all rows or in each group.",
    """Weights are survey weights, so their scale changes nothing. A term that is constant, or
    collinear with earlier ones, gets a NULL estimate and a note. By default errors are HC2, or CR2 with
    `se_cluster`, and each term's t test has Bell and McCaffrey's degrees of freedom, as in R's clubSandwich.
    Where a few clusters with shocks dominate a term, or absorbed levels have few rows, the error is widened.
    A term that rests on one row or one cluster has no valid test, so its error is NULL, with a note.
    A value of `se` gives the textbook's errors, with the residual degrees of freedom or the number of
    clusters less one, and a note on a term that rests on too few rows or clusters for them.
    `'cr2'` is the default with no widening.
    docs/standard-errors.md has the details, with those of two-way clustering.

    `absorb` fits a fixed effect for each level of some columns, in place of the intercept. Rows that are alone
    in a level are skipped, repeatedly, and a term that the effects explain is NULL, with a note. Fitted values
    include the effects. In a panel, cluster the errors by the unit. docs/methods.md has the
    small-sample rules and the effects' normalisation.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        common.PER,
        common.WEIGHTS,
        equation.SE,
        equation.SE_CLUSTERS,
        Param("intercept", Flag(), "Whether to fit an intercept.", True),
        equation.LEVEL,
        PREFIX,
        common.ENGINE,
        OUTPUT,
        *common.CODING,
        effects.ABSORB,
        diagnostics.DIAGNOSTICS,
    ),
    "SELECT cluster, term, estimate, std_error "
    "FROM regress('segments', 'log_wage', ['education', 'sex'], per := 'cluster')",
    {
        "terms": Table(
            "A row for each term.",
            equation.TERM_COLUMNS,
            lambda group, args: equation.tidy(_fit(group, args), args),
            bundled=bundled.giving(bundled.Regressions.terms),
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
                *effects.MODEL_COLUMNS,
            ),
            _model,
            bundled=bundled.giving(_model_of_each, variances=False),
        ),
        "rows": Scored(
            "",
            (FITTED, RESIDUAL, *diagnostics.COLUMNS),
            _scorer,
            bundled=bundled.giving(_scorer_of_each, variances=False),
        ),
        "vcov": Table(
            "A row for each pair of terms, in both orders.",
            equation.VCOV_COLUMNS,
            lambda group, args: equation.covariances(_fit(group, args), args),
            bundled=bundled.giving(bundled.Regressions.covariances),
        ),
        "effects": Table(
            "With `absorb`: a row for each level.",
            effects.EFFECT_COLUMNS,
            lambda group, args: effects.table(group, _fit(group, args).fit, args),
        ),
    },
    check=_check,
    output_examples={"effects": {"absorb": ["regular", "sex"]}},
    most_features=MOST_COLUMNS,
    select=effects.drop_singletons,
    streams=True,
)
