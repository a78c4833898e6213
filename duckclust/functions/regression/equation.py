"""What the regression functions share: their parameters, and the table of terms for any estimator's fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.rows import Rows
from duckclust.core.regression.absorb.within import Within
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.variance import KINDS, SMALL_SAMPLE, Variance, variance
from duckclust.core.stats.inference import t_tests
from duckclust.design.contrasts import Contrasts
from duckclust.errors import DuckclustError, NotEstimable, count
from duckclust.functions import common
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
        return np.array([INTERCEPT, *self.group.design.names], object)

    @property
    def shown(self) -> Flags:
        return np.append(self.intercept and not isinstance(self.fit, Within), self.contrasts.shown)

    @property
    def rebased(self) -> Flags:
        """The terms whose meaning changes because another level stands in for an absent reference."""
        return np.append(self.contrasts.rebased.any(), self.contrasts.rebased)

    @property
    def notes(self) -> np.ndarray:
        notes, unseen = np.full(len(self.fit.kept), None), self.group.unseen
        for j in np.flatnonzero(~self.fit.kept[1:]):
            cause = "constant" if self.group.rows.extent.constant[j] else "collinear with earlier terms"
            if isinstance(self.fit, Within) and not self.group.rows.extent.constant[j]:
                cause = "absorbed by the fixed effects" if self.fit.swallowed[j] else f"{cause} and the effects"
            notes[j + 1] = f"not estimated: {'no row has this level' if unseen[j] else cause}"
        for j in np.flatnonzero(self._lacks_a_cell & self.fit.aliased & self.fit.kept):
            notes[j] = "it also carries the effect of a term that is not estimated"
        said: set[str] = set()  # On the intercept's row.
        for span, absent, used in self.contrasts.stand_ins:
            own = np.arange(span.start, span.stop)
            notes[1 + own[~self.contrasts.wanted[span] & ~unseen[span]]] = None
            note = f"no row has {absent}, so {used} stands in as the reference"
            moved = 1 + own[~unseen[span]] if absent in said else np.append(0, 1 + own[~unseen[span]])
            notes[moved] = [join_notes(old, note) for old in notes[moved]]
            said.add(absent)
        return notes

    @property
    def _lacks_a_cell(self) -> bool:
        """Whether an interaction lost a column that has rows, as it does when a cell at a reference level has none."""
        dropped = self.contrasts.wanted & ~self.group.unseen & ~self.fit.kept[1:]
        if not dropped.any():
            return False
        design, measured = self.group.design, dropped & np.not_equal(self.contrasts.reference, np.array(None))
        return any(
            len(term.factors) > 1 and measured[span].any()
            for term, span in zip(design.terms, design.spans, strict=True)
        )

    def variance(self, args: Args, contrasts: Floats | None = None) -> Variance:
        return variance(self.fit, args.se, cluster_tags(args), contrasts, needs="tests")


def estimate(group: Group, estimator: Callable[[Rows, Flags, bool], F], intercept: bool = True) -> Equation[F]:
    """`estimator` gets the rows, the columns to fit, and whether there is an intercept."""
    contrasts, rows = group.contrasts(intercept), group.rows
    wanted = contrasts.wanted & ~group.unseen
    if rows.n < max(int(np.count_nonzero(wanted & ~rows.extent.constant)) + intercept, 2):
        terms = int(np.count_nonzero(wanted)) + intercept
        raise NotEstimable(f"{count(rows.n, 'row')} cannot fit {count(terms, 'term')}.")
    return Equation(group, contrasts, estimator(rows, wanted, intercept), intercept)


def tidy(equation: Equation[Any], args: Args, errors: Variance | None = None) -> Values:
    """The values of `TERM_COLUMNS`. Left out, `errors` are those that the arguments ask for."""
    fit, errors, notes = equation.fit, errors or equation.variance(args), equation.notes
    coef, std_error = np.where(fit.kept, fit.coef, np.nan), np.where(fit.kept, errors.std_error, np.nan)
    doubted = np.isnan(std_error) | (args.se not in (*SMALL_SAMPLE, "classical")) & errors.thin
    for j in np.flatnonzero(fit.kept & doubted & (std_error != 0)).tolist():
        notes[j] = join_notes(notes[j], _doubt(fit, errors, j, args))
    for j in np.flatnonzero(errors.shocked & (std_error > 0)).tolist():
        notes[j] = join_notes(notes[j], dominated(args))
    tests = t_tests(coef, std_error, errors.df, args.level)
    table = {
        "term": equation.names,
        "estimate": coef,
        "std_error": std_error,
        "statistic": tests.statistic,
        "p_value": tests.p_value,
        "conf_low": tests.conf_low,
        "conf_high": tests.conf_high,
        "note": notes,
        "df": np.where(np.isnan(std_error), np.nan, errors.df),
        "reference": np.append(np.array(None), equation.contrasts.reference),
    }
    shown = equation.shown
    return {name: values[shown] for name, values in table.items()}


def covariances(equation: Equation[Any], args: Args) -> Values:
    """The values of `VCOV_COLUMNS`."""
    shown = equation.shown
    names, known = equation.names[shown], np.where(equation.fit.kept[shown], 1.0, np.nan)
    covariance = equation.variance(args).covariance[np.ix_(shown, shown)] * known * known[:, None]
    return {"term_a": names.repeat(len(names)), "term_b": np.tile(names, len(names)), "covariance": covariance.ravel()}


def rests_on_one(args: Args) -> str:
    columns = _cluster_columns(args)
    return f"rests on one value of {columns}" if columns else "rests on one row"


def dominated(args: Args) -> str:
    return f"a few values of {_cluster_columns(args)} dominate it, so its test allows for their shocks"


def _cluster_columns(args: Args) -> str:
    named = getattr(args, "se_cluster", None)
    return named if isinstance(named, str) else " or ".join(named or ())


def _doubt(fit: Fit, errors: Variance, j: int, args: Args) -> str:
    """Why term j has no error, or one that cannot be trusted."""
    columns = _cluster_columns(args)
    if fit.df_residual == 0:
        return "no standard errors: as many terms as rows"
    if errors.units < 2:
        return f"no standard errors: only one value of {columns}"
    if errors.alone[j]:
        return f"no valid test: it {rests_on_one(args)}"
    if errors.scaled[j, j] < 0:
        return "no standard error: its two-way variance is negative, so leave se out"
    behind = count(round(errors.effective[j]), "cluster" if columns else "row")
    return f"its test is unreliable: it rests on about {behind}, so leave se out"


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


def join_notes(*notes: Any) -> str | None:
    return "; ".join(filter(None, notes)) or None
