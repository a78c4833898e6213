import numpy as np

from duckclust.core.decomposition import lda
from duckclust.core.decomposition.axes import Axes
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.errors import DuckclustError, listing
from duckclust.functions import common
from duckclust.functions.prepare import axes
from duckclust.models.linear import Lda
from duckclust.spec import (
    DOUBLE_LIST,
    INTEGER,
    OUTPUT,
    Args,
    Column,
    Function,
    Group,
    Integer,
    Param,
    Role,
    Values,
)
from duckclust.sqltext import fold


def _check(args: Args) -> None:
    if args.bins and args.components >= args.bins:
        raise DuckclustError(f"components is {args.components}, but {args.bins} bins give at most {args.bins - 1}.")
    if fold(args.target) in map(fold, args.features or []):
        raise DuckclustError(f"the target {args.target!r} cannot also be a feature.")


def _fit(group: Group, args: Args) -> tuple[Axes, Values]:
    wanted = group.contrasts().wanted
    found = lda.fit(group.rows, args.components, args.bins, wanted, group.design.names)
    idle = [group.design.names[j] for j in np.flatnonzero(wanted & ~found.used & ~group.unseen)]
    notes = [f"constant or collinear, with no loading: {listing(idle)}"] if idle else []
    if args.bins and found.classes < args.bins:
        notes.append(f"ties in the target leave {found.classes} of {args.bins} bands")
    return found.axes, {"classes": found.classes, "cuts": found.cuts.tolist() or None, "note": "; ".join(notes) or None}


LDA = Function(
    "lda",
    "Prepare",
    "Linear discriminant analysis: finds the axes that best separate the classes of a target.",
    """The axes have mean 0, and variance 1 within classes. The first rises with the target; on each
    later one, the largest standardized loading is positive. c classes give at most c - 1 axes.""",
    (
        common.SOURCE,
        common.term(lda.TARGET, "The classes or, with `bins`, a number.", Role.KEY, required=True),
        common.FEATURES,
        axes.COMPONENTS,
        Param(
            "bins", Integer(2, lda.MOST_CLASSES), "Cut the target into this many equal bands, keeping ties together."
        ),
        common.WEIGHTS,
        common.PER,
        common.naming("ld"),
        common.ENGINE,
        OUTPUT,
        *common.CODING,
    ),
    "FROM lda('wages', 'wage', ['education', 'experience', 'regular'], bins := 3, output := 'loadings')",
    axes.outputs(
        Lda,
        _fit,
        Column("classes", INTEGER, "The number of classes."),
        Column("cuts", DOUBLE_LIST, "With `bins`, the top of each band but the last."),
    ),
    check=_check,
    roles=lambda args: {lda.TARGET: Role.NUMBER} if args.bins else {},
    most_features=MOST_COLUMNS,
    streams=True,
)
