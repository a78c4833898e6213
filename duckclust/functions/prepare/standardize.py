from collections.abc import Iterator

import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.stats import scaling
from duckclust.core.stats.grouped import Moments
from duckclust.design.design import Design
from duckclust.design.formula import Columns
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.spec import (
    MATRIX,
    AnyOrder,
    Args,
    Bundle,
    Column,
    EachOwn,
    Function,
    Group,
    Members,
    Pooled,
    Replaced,
    Scorer,
)


def _require_numbers(design: Design, args: Args) -> None:
    kept = Columns(args.categorical or ())
    for term in design.terms:
        if term.coded and term.label not in kept:
            raise DuckclustError(f"column {term.label!r} is a category, which has no scale. Leave it out.")
        if getattr(term, "decimal_mark", None) and not args.features:  # Its type was fixed before it was read.
            raise DuckclustError(f"column {term.label!r} holds numbers as text. Name it in features, or cast it.")


def _scorer(group: Group, args: Args) -> Scorer:
    design = group.design
    _require_numbers(design, args)
    shift, divisor = np.full(design.width, np.nan), np.ones(design.width)
    for span, rows in group.by_feature():
        if rows:
            own = scaling.fit(rows, args.scale, design.indicator[span])
            shift[span], divisor[span] = own.shift, own.divisor
    scaled = scaling.Scaling(shift, divisor)
    return lambda block: {"features": scaled(block).x.T}


def _together(design: Design, args: Args) -> Pooled | AnyOrder:
    def scorer(found: Moments, bundle: Bundle | None = None) -> EachOwn:
        scalings = scaling.fit_each(found, args.scale, design.indicator, bundle)
        return EachOwn(scalings, lambda scaled, block: {"features": scaled.each_own(block).T})

    def fit(_: Members, bundle: Bundle) -> Iterator[tuple[Ints, EachOwn]]:
        yield np.arange(len(bundle.n)), scorer(Moments.within(bundle, bundle.x), bundle)

    _require_numbers(design, args)
    return Pooled(scorer) if args.scale != "robust" and Pooled.takes(design) else AnyOrder(fit)


STANDARDIZE = Function(
    "standardize",
    "Prepare",
    "Replaces numeric columns by their scaled values.",
    """Each column is scaled by the rows that have it, and a constant one becomes 0. A term such as `ln(wage)`
    is added as a column of that name. The columns in `categorical` stay as they are.""",
    (common.SOURCE, common.FEATURES, common.SCALE, common.WEIGHTS, common.PER, *common.CODING),
    "SELECT id, wage, education FROM standardize('wages', ['wage', 'education']) LIMIT 3",
    {"rows": Replaced("", (Column("features", MATRIX, "The scaled features."),), _scorer, bundled=_together)},
    streams=True,
    keeps_gaps=True,
)
