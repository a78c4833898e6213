"""What the regression functions share: their parameters, and the table of terms for any estimator's fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.rows import Extent, Rows
from duckclust.core.regression.absorb.within import Within
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.ols import Solution
from duckclust.core.regression.variance import KINDS, SMALL_SAMPLE, Variance, variance
from duckclust.core.stats.inference import t_tests
from duckclust.design.contrasts import Contrasts
from duckclust.design.design import Design
from duckclust.errors import DuckclustError, NotEstimable, count
from duckclust.functions import common
from duckclust.functions.regression import term_notes
from duckclust.spec import (
    DOUBLE,
    N_SKIPPED,
    NOTE,
    TEXT,
    Args,
    Choice,
    Column,
    Group,
    N,
    Names,
    Param,
    Real,
    Role,
    Values,
    key_tag,
)

F = TypeVar("F", bound=Fit)

INTERCEPT = "(intercept)"

Y = common.term("y", "The outcome.", Role.OUTCOME, required=True)
X = common.FEATURES.replace(
    name="x",
    doc="The regressors, which may have interactions. A category gives a term for each level but its reference.",
    required=True,
    role=Role.REGRESSORS,
)
SE = Param(
    "se",
    Choice(KINDS),
    "A textbook kind of standard errors. Left out: HC2, or CR2 with `se_cluster`, with small-sample tests.",
)
SE_CLUSTER = common.column("se_cluster", "Cluster the errors by this column.", Role.KEY)
SE_CLUSTERS = SE_CLUSTER.replace(
    constraint=Names("a column name, or a list of two"), doc="Cluster the errors by this column, or by these two."
)
LEVEL = Param("level", Real(0, 1), "The confidence level of the intervals.", 0.95)

TERM = Column("term", TEXT, "`(intercept)`, or a name such as `education`, `sex=male` or `education:sex=male`.")
ESTIMATE = Column("estimate", DOUBLE, "The estimate.")
STD_ERROR = Column("std_error", DOUBLE, "Its standard error.")
REFERENCE = Column("reference", TEXT, "For a level, the level that it is measured from.")
TERM_COLUMNS = (
    TERM,
    ESTIMATE,
    STD_ERROR,
    Column("statistic", DOUBLE, "The t statistic."),
    Column("p_value", DOUBLE, "Two-sided."),
    Column("conf_low", DOUBLE, "The interval's lower end."),
    Column("conf_high", DOUBLE, "Its upper end."),
    N,
    NOTE,
    N_SKIPPED,
    Column("df", DOUBLE, "The degrees of freedom of the test and the interval."),
    REFERENCE,
)
VCOV_COLUMNS = (
    Column("term_a", TEXT, "A term."),
    Column("term_b", TEXT, "Another, or the same."),
    Column("covariance", DOUBLE, "That of their estimates. NULL if either has no standard error."),
    N_SKIPPED,
)


def check(args: Args) -> None:
    if len(cluster_tags(args)) > 2:
        raise DuckclustError(f"se_cluster takes one column or two, but has {len(args.se_cluster)}.")
    if cluster_tags(args) and getattr(args, "se", None) not in (*SMALL_SAMPLE, "hc0", "hc1"):
        raise DuckclustError(f"with se_cluster, se must be left out, 'cr2', 'hc1' or 'hc0', but is {args.se!r}.")


def cluster_tags(args: Args) -> tuple[str, ...]:
    """The tags that hold the codes of `SE_CLUSTER` or `SE_CLUSTERS`."""
    named = getattr(args, "se_cluster", None) or []
    if isinstance(named, str):
        return (SE_CLUSTER.name,)
    return tuple(key_tag(SE_CLUSTER.name, i) for i in range(len(named)))


@dataclass(frozen=True)
class Equation(Generic[F]):
    """A group's fit with its terms' names. Arrays run over the intercept and then every column of the design."""

    group: Group
    contrasts: Contrasts
    fit: F
    intercept: bool

    @property
    def names(self) -> np.ndarray:
        return term_names(self.group.design)

    @property
    def shown(self) -> Flags:
        return np.append(self.intercept and not isinstance(self.fit, Within), self.contrasts.shown)

    @property
    def rebased(self) -> Flags:
        """The terms whose meaning changes because another level stands in for an absent reference."""
        return np.append(self.contrasts.rebased.any(), self.contrasts.rebased)

    @property
    def notes(self) -> np.ndarray:
        group, fit = self.group, self.fit
        swallowed = fit.swallowed if isinstance(fit, Within) else None
        state = term_notes.State(group.unseen, group.rows.extent.constant, fit.kept, fit.aliased)
        return term_notes.on_estimates(group.design, self.contrasts, state, swallowed)

    @property
    def on_dropped(self) -> str | None:
        """The note of a table that has no row for each term."""
        return term_notes.not_estimated(self.names[self.shown & ~self.fit.kept])

    def variance(self, args: Args, contrasts: Floats | None = None) -> Variance:
        return variance(self.fit, args.se, cluster_tags(args), contrasts, needs="tests")


def estimate(group: Group, estimator: Callable[[Rows, Flags, bool], F], intercept: bool = True) -> Equation[F]:
    """`estimator` gets the rows, the columns to fit, and whether there is an intercept."""
    contrasts, rows = group.contrasts(intercept), group.rows
    wanted = contrasts.wanted & ~group.unseen
    if rows.n < fewest_rows(wanted, rows.extent, intercept):
        raise too_few_rows(rows.n, int(np.count_nonzero(wanted)) + intercept)
    return Equation(group, contrasts, estimator(rows, wanted, intercept), intercept)


def fewest_rows(wanted: Flags, extent: Extent, intercept: bool) -> Any:
    return np.maximum((wanted & ~extent.constant).sum(axis=-1) + intercept, 2)


def too_few_rows(n: int, terms: int) -> NotEstimable:
    return NotEstimable(f"{count(n, 'row')} cannot fit {count(terms, 'term')}.")


def term_names(design: Design) -> np.ndarray:
    return np.array([INTERCEPT, *design.names], object)


def references(contrasts: Contrasts) -> np.ndarray:
    return np.append(np.array(None), contrasts.reference)


def tidy(equation: Equation[Any], args: Args, errors: Variance | None = None) -> Values:
    """The values of `TERM_COLUMNS`. Left out, `errors` are those that the arguments ask for."""
    fit, errors, notes = equation.fit, errors or equation.variance(args), equation.notes
    table = tested(fit, errors, args.level)
    doubts = term_notes.doubts(fit, errors, table["std_error"], args)
    for j in np.flatnonzero(doubts).tolist():
        notes[j] = term_notes.join_notes(notes[j], term_notes.doubt(int(doubts[j]), args))
    for j in np.flatnonzero(errors.shocked & (table["std_error"] > 0)).tolist():
        notes[j] = term_notes.join_notes(notes[j], term_notes.dominated(args))
    table |= {"term": equation.names, "note": notes, "reference": references(equation.contrasts)}
    shown = equation.shown
    return {name: values[shown] for name, values in table.items()}


def tested(fit: Fit | Solution, errors: Variance, level: float) -> dict[str, np.ndarray]:
    """The numbers among `TERM_COLUMNS`, for every term."""
    coef, std_error = np.where(fit.kept, fit.coef, np.nan), np.where(fit.kept, errors.std_error, np.nan)
    df = np.where(np.isnan(std_error), np.nan, errors.df)
    return {"estimate": coef, "std_error": std_error, "df": df, **vars(t_tests(coef, std_error, df, level))}


def covariances(equation: Equation[Any], args: Args) -> Values:
    """The values of `VCOV_COLUMNS`."""
    names = equation.names[equation.shown]
    covariance = known_covariances(equation.fit, equation.variance(args), equation.shown)
    return {"term_a": names.repeat(len(names)), "term_b": np.tile(names, len(names)), "covariance": covariance}


def known_covariances(fit: Fit | Solution, errors: Variance, shown: Flags) -> Floats:
    """Of each pair of the shown terms in turn."""
    known = np.where(fit.kept[..., shown], 1.0, np.nan)
    return (errors.covariance[..., shown, :][..., shown] * known[..., None] * known[..., None, :]).ravel()


def rebased(groups: Iterable[Any], terms: Iterable[str], references: Iterable[str | None]) -> list[bool]:
    """For each row of a table of terms: whether its group lacks the reference level that it depends on.

    The level that stands in is then listed as a term too, with itself for its reference.
    """
    rows = list(zip(groups, terms, references, strict=True))
    stand_ins = [(group, term, own) for group, term, own in rows if own is not None and term.endswith(f"={own}")]
    moved: dict[Any, str] = {(group, own): term.removesuffix(own) for group, term, own in stand_ins}
    lacking = {group for group, _, _ in stand_ins}
    return [
        group in lacking if term == INTERCEPT else (group, own) in moved and moved[group, own] in term
        for group, term, own in rows
    ]
