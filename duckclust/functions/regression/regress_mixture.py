from typing import NamedTuple

import numpy as np

from duckclust.core.data.block import Block
from duckclust.core.mixture import regression, rival
from duckclust.core.mixture.regression import Basis, Regression
from duckclust.core.mixture.sandwich import Sandwich
from duckclust.core.mixture.table import UNIT
from duckclust.core.regression.ols import Ols
from duckclust.functions import common, mixtures
from duckclust.functions.regression import equation, regimes
from duckclust.functions.regression.equation import Equation
from duckclust.functions.regression.regress import FITTED
from duckclust.functions.regression.term_notes import join_notes
from duckclust.models.mixture import RegressMixture
from duckclust.spec import DOUBLE, ORDINAL, OUTPUT, Args, Column, Function, Group, Role, Scored, Scorer, Table, Values

_CLASS = Column("{name}", ORDINAL, "The class. Classes are numbered from the largest down.")


class _Fit(NamedTuple):
    x: Equation[Ols]
    z: Equation[Ols] | None
    found: Regression


def _fit(group: Group, args: Args) -> _Fit:
    x, z = regimes.pooled(group, args.x), regimes.pooled(group, args.membership) if args.membership else None
    return _Fit(x, z, regression.fit(x.fit, z.fit if z else None, bool(args.unit), mixtures.settings(args)))


def _note(found: Regression) -> str | None:
    floored = np.flatnonzero(found.at_floor).tolist()
    held = floored and f"sigma is held at its floor in {mixtures.classes(floored)}, whose rows are tied or fit exactly"
    return join_notes(*mixtures.notes(found), held)


def _terms(group: Group, args: Args) -> Values:
    x, _, found = _fit(group, args)
    notes = dict.fromkeys(range(found.mixture.k), _note(found))
    values = regimes.table(x, found.coef, Sandwich.of(found).terms(), notes, args.level)
    return {**values, "share": found.shares[values["{name}"]], "sigma": found.sigma[values["{name}"]]}


def _membership(group: Group, args: Args) -> Values:
    _, z, found = _fit(group, args)
    if found.mixture.k == 1:
        return _no_class_equation()
    z = z or regimes.pooled(group, [])
    to_terms = Basis(z.fit).to_terms
    notes = dict.fromkeys(range(1, found.mixture.k), _note(found))
    return regimes.table(z, found.gate @ to_terms.T, Sandwich.of(found).membership(to_terms), notes, args.level)


def _no_class_equation() -> Values:
    blank = dict.fromkeys(column.name for column in (_CLASS, *equation.TERM_COLUMNS) if not column.of_group)
    return {**blank, "note": "there is one class, so there is no class equation"}


def _p_equal_slopes(found: Regression) -> tuple[float | None, str | None]:
    """With the reason if there is none. Each of two tests must reject (Berger, 1982)."""
    if found.mixture.k == 1 or found.lines.terms == 1:
        return None, f"no test of the slopes: there is {'one class' if found.mixture.k == 1 else 'no slope'}"
    if not found.beats_one:  # Neither test holds where the classes themselves are in doubt.
        return 1.0, None
    wald = Sandwich.of(found).p_equal_slopes()
    if np.isnan(wald):
        return None, "no test of the slopes: the likelihood is flat along their differences"
    return max(wald, rival.p_value(found)), None


def _model(group: Group, args: Args) -> Values:
    x, _, found = _fit(group, args)
    p_value, untested = _p_equal_slopes(found)
    outcome = group.design.outcome
    assert outcome
    unit = group.design.keys[UNIT].column if args.unit else None
    fields = RegressMixture.regime_fields(found.regimes)
    return {
        **mixtures.statistics(found),
        "p_equal_slopes": p_value,
        "note": join_notes(_note(found), x.on_dropped, untested),
        "model": group.store(RegressMixture, **fields, y=outcome.label, outcome=outcome, unit=unit).json,
    }


def _scorer(group: Group, args: Args) -> Scorer:
    found = _fit(group, args).found
    mixtures.require_converged(found, args)
    model = found.regimes
    units = model.units(group.rows) if args.unit else None

    def score(block: Block) -> Values:
        scores = model.score(block, units)
        fitted = model.means(block)[scores.cluster, np.arange(block.n)]
        return {**mixtures.classified(scores, mixtures.most_classes(args)), FITTED.name: fitted}

    return score


REGRESS_MIXTURE = Function(
    "regress_mixture",
    "Explain",
    "Finite mixture of regressions: finds latent classes of rows, each with its own equation.",
    """The classes and their equations are fitted together by maximum likelihood, with normal errors and a
    sigma for each class. So it finds regimes that no region of the regressors shows. Standard errors are the
    sandwich of the full likelihood, which allows for the uncertain classes, and are clustered by `unit`.

    A better BIC is no evidence of different equations: fat tails alone give one. Read `p_equal_slopes`, which is
    small only if the slopes differ and no single curved equation with errors of any spread fits as well.
    docs/methods.md has the details.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        mixtures.K,
        equation.X.replace(
            name="membership", required=False, doc="Terms that predict the class, by a multinomial logit."
        ),
        common.column(UNIT, "The rows of each value, such as a person in a panel, share one class.", Role.KEY),
        mixtures.MAX_K,
        common.WEIGHTS,
        common.PER,
        common.SEED,
        common.NAME,
        OUTPUT,
        *common.CODING,
        equation.LEVEL,
        *mixtures.SEARCH,
    ),
    "SELECT cluster, term, estimate, std_error, share "
    "FROM regress_mixture('wages', 'log_wage', ['education', 'experience'], 2)",
    {
        "terms": Table(
            "A row for each class and term.",
            (_CLASS, *equation.TERM_COLUMNS, mixtures.SHARE, Column("sigma", DOUBLE, "The deviation of its errors.")),
            _terms,
        ),
        "model": Table(
            "A row for each fit.",
            common.model_columns(
                *mixtures.STATISTICS,
                Column("p_equal_slopes", DOUBLE, "Tests that the classes differ in no more than level and spread."),
            ),
            _model,
        ),
        "rows": Scored(
            "`fitted` is from the equation of the row's likeliest class.",
            (common.CLUSTER, mixtures.MEMBERSHIP, FITTED),
            _scorer,
        ),
        "membership": Table(
            "The class equation: the log odds of each class against the first.",
            (_CLASS, *equation.TERM_COLUMNS),
            _membership,
        ),
    },
    most_features=mixtures.MOST_COLUMNS,
    streams=True,
)
