import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.stats import bands, moments
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.design.keys import Key
from duckclust.design.terms import Numeric
from duckclust.errors import DuckclustError, listing, suggest
from duckclust.functions import common
from duckclust.functions.regression import equation, term_notes
from duckclust.functions.regression.adjusted_gap import adjusted
from duckclust.spec import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    OUTPUT,
    Args,
    Column,
    Function,
    Group,
    Integer,
    Param,
    Real,
    Role,
    Table,
    Value,
    Values,
    carried,
)

MOST_LEVELS = 32
QUARTILES = 4
_ROUNDING = 1e-12  # A gap of just the threshold reaches it, however the division rounds.

SPLIT = common.column("split", "The column whose levels are compared, such as sex.", Role.KEY, required=True)
THRESHOLD = Param("threshold", Real(0, 1, inclusive=True), "The size of a mean gap that is flagged.", 0.05)
MIN_N = Param("min_n", Integer(1), "Withhold what rests on fewer people than this.", 5)


def _split(group: Group, args: Args) -> tuple[Key, int]:
    """The split's levels and the baseline's code, once the columns are seen to suit."""
    pay, split = group.design.outcome, group.design.keys[SPLIT.name]
    if not isinstance(pay, Numeric) or pay.holds != "number":
        raise DuckclustError(f"pay must be a column of amounts, but is {args.pay!r}. The logs are taken for you.")
    if split.column == pay.column or any(split.column in term.columns for term in group.design.terms):
        raise DuckclustError(f"{split.column!r} is the split, so it cannot also be the pay or in adjust.")
    if not 2 <= len(split) <= MOST_LEVELS:
        raise DuckclustError(f"split needs 2 to {MOST_LEVELS} levels, but {split.column!r} has {len(split):,}.")
    baseline = split.find(args.baseline)
    if baseline < 0:
        hint = suggest(args.baseline, split.texts) or f" Its levels are {listing(split.texts)}."
        raise DuckclustError(f"baseline is {args.baseline!r}, which is not a level of {split.column!r}.{hint}")
    return split, baseline


def _gaps(group: Group, args: Args) -> Values:
    split, baseline = _split(group, args)
    classes = moments.by_class(group.outcome, SPLIT.name, len(split))
    n, others = classes.n, np.arange(len(split)) != baseline
    shown = others & (np.minimum(n, n[baseline]) >= args.min_n)
    mean_gap = _gap(classes.mean[:, 0], baseline, shown)
    median_gap = _gap(bands.medians(group.outcome, SPLIT.name, n >= args.min_n), baseline, shown)
    fit = adjusted(group, SPLIT.name, baseline, shown, args.min_n)
    notes = [
        term_notes.join_notes(_undefined(mean_gap[j], median_gap[j]), fit.notes[j], _left_out(n, fit.n, [j, baseline]))
        if shown[j]
        else _too_few(split, n, j if n[j] <= n[baseline] else baseline, args.min_n)
        for j in range(len(split))
    ]
    table = {
        "level": np.arange(len(split)),
        "n": n,
        "n_baseline": np.full(len(split), n[baseline]),
        "mean_gap": mean_gap,
        "median_gap": median_gap,
        **dict(zip(("adjusted_gap", "conf_low", "conf_high", "p_value"), fit.figures, strict=True)),
        "exceeds_threshold": np.where(np.isnan(mean_gap), -1, np.abs(mean_gap) >= args.threshold - _ROUNDING),
        "note": np.array(notes, object),
        "n_adjusted": np.ma.masked_array(fit.n + fit.n[baseline], np.isnan(fit.figures[0])),
    }
    return {name: values[others] for name, values in table.items()}


def _gap(pay: Floats, baseline: int, shown: Flags) -> Floats:
    base = pay[baseline] if pay[baseline] > 0 else np.nan
    return np.where(shown, (base - pay) / base, np.nan)


def _undefined(mean_gap: float, median_gap: float) -> str | None:
    kinds = " or ".join(kind for kind, gap in {"mean": mean_gap, "median": median_gap}.items() if np.isnan(gap))
    return f"no {kinds} gap: the baseline's pay is not above zero" if kinds else None


def _left_out(n: Ints, fitted: Ints, sides: list[int]) -> str | None:
    return "the adjusted gap leaves out those with a missing term or no pay" if (fitted < n)[sides].any() else None


def _too_few(split: Key, n: Ints, code: int, least: int) -> str:
    who = f"{split.column}={split.texts[code]}"
    return f"withheld: under {least:,} people have {who}" if n[code] else f"no one has {who}"


def _quartiles(group: Group, args: Args) -> Values:
    split, _ = _split(group, args)
    found = bands.bands(group.outcome, SPLIT.name, len(split), QUARTILES)
    hidden = bands.withheld(found, args.min_n).ravel()
    note = f"withheld: it is under {args.min_n:,} people, or would give such a count away"
    return {
        "quartile": np.arange(QUARTILES).repeat(len(split)),
        "level": np.tile(np.arange(len(split)), QUARTILES),
        "n": np.ma.masked_array(found.n.ravel(), hidden),
        "share": np.where(hidden, np.nan, found.share.ravel()),
        "note": np.where(hidden, note, np.array(None)),
    }


PAY_GAP = Function(
    "pay_gap",
    "Explain",
    "Gives the mean, median and adjusted pay gaps between the sexes or other groups, and their quartile bands.",
    """A row is a person. A gap is the baseline's pay less the level's, as a share of the baseline's, so it is positive
    where the level earns less. The mean and median gaps and the bands use everyone who has pay and a level. The
    adjusted gap leaves out those who miss a term or have no pay above zero, and has the default small-sample test of
    `regress`. With under `min_n` people on either side, no gap is shown. docs/pay-gap.md has the formulas.""",
    (
        common.SOURCE,
        common.column("pay", "The amounts, in one unit for all, such as an hour's pay.", Role.OUTCOME, required=True),
        SPLIT,
        Param("baseline", Value("a level of `split`"), "The level that the others are measured from.", required=True),
        equation.X.replace(name="adjust", doc="The terms that the adjusted gap holds equal.", required=False),
        common.PER,
        common.WEIGHTS,
        THRESHOLD,
        MIN_N,
        OUTPUT,
        *common.CODING,
    ),
    "SELECT level, mean_gap, median_gap, adjusted_gap, p_value "
    "FROM pay_gap('wages', 'wage', 'sex', 'male', ['education', 'experience'])",
    {
        "gaps": Table(
            "A row for each level but the baseline.",
            (
                Column("level", carried(SPLIT.name), "The level."),
                Column("n", BIGINT, "Its people."),
                Column("n_baseline", BIGINT, "The baseline's."),
                Column("mean_gap", DOUBLE, "1 less its mean pay over the baseline's."),
                Column("median_gap", DOUBLE, "The same for the medians."),
                Column("adjusted_gap", DOUBLE, "1 - exp(b), where b is its coefficient in a regression of log pay."),
                Column("conf_low", DOUBLE, "The lower end of that gap's 95% interval."),
                Column("conf_high", DOUBLE, "Its upper end."),
                Column("p_value", DOUBLE, "Two-sided, for no adjusted gap."),
                Column("exceeds_threshold", BOOLEAN, "Whether the mean gap is `threshold` or more, either way."),
                NOTE,
                N_SKIPPED,
                Column("n_adjusted", BIGINT, "The people of both sides in the adjusted gap's regression."),
            ),
            _gaps,
        ),
        "quartiles": Table(
            "A row for each band and level.",
            (
                Column("quartile", ORDINAL, "One of four equal bands, from 1 for the lowest pay."),
                Column("level", carried(SPLIT.name), "The level, the baseline among them."),
                Column("n", BIGINT, "Its people in the band. Ties on a boundary are shared out, and then rounded."),
                Column("share", DOUBLE, "Its share of the band."),
                NOTE,
                N_SKIPPED,
            ),
            _quartiles,
        ),
    },
    most_features=MOST_COLUMNS - MOST_LEVELS,
    streams=True,
    keeps_gaps=True,
)
