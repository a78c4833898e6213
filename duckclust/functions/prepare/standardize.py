import numpy as np

from duckclust.core.stats import scaling
from duckclust.design.formula import Columns
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.spec import MATRIX, Args, Column, Function, Group, Replaced, Scorer


def _scorer(group: Group, args: Args) -> Scorer:
    design, kept = group.design, Columns(args.categorical or ())
    for term in design.terms:
        if term.coded and term.label not in kept:
            raise DuckclustError(f"column {term.label!r} is a category, which has no scale. Leave it out.")
        if getattr(term, "decimal_mark", None) and not args.features:  # Its type was fixed before it was read.
            raise DuckclustError(f"column {term.label!r} holds numbers as text. Name it in features, or cast it.")
    shift, divisor = np.full(design.width, np.nan), np.ones(design.width)
    for span, rows in group.by_feature():
        if rows:
            own = scaling.fit(rows, args.scale, design.indicator[span])
            shift[span], divisor[span] = own.shift, own.divisor
    scaled = scaling.Scaling(shift, divisor)
    return lambda block: {"features": scaled(block).x.T}


STANDARDIZE = Function(
    "standardize",
    "Prepare",
    "Replaces numeric columns by their scaled values.",
    """Each column is scaled by the rows that have it, and a constant one becomes 0. A term such as `ln(wage)`
    is added as a column of that name. The columns in `categorical` stay as they are.""",
    (common.SOURCE, common.FEATURES, common.SCALE, common.WEIGHTS, common.PER, *common.CODING),
    "SELECT id, wage, education FROM standardize('wages', ['wage', 'education']) LIMIT 3",
    {"rows": Replaced("", (Column("features", MATRIX, "The scaled features."),), _scorer)},
    streams=True,
    keeps_gaps=True,
)
