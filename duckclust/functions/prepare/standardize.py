from duckclust.design.terms import Levels, Number
from duckclust.engine.grouping import Group
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.spec.columns import DOUBLES, Column
from duckclust.spec.function import Args, Function, Replaced, Scorer


def _scorer(group: Group, args: Args) -> Scorer:
    for field in group.layout.features:
        if isinstance(field, Levels):
            raise DuckclustError(f"column {field.column!r} is a category, which has no scale. Leave it out.")
        if isinstance(field, Number) and field.mark and not args.features:  # Its type was fixed before it was read.
            raise DuckclustError(f"column {field.column!r} holds numbers as text. Name it in features, or cast it.")
    scaling = group.scaling(args.scale)
    return lambda x: {"features": scaling(x).x.T}


STANDARDIZE = Function(
    "standardize",
    "Prepare",
    "Replaces numeric columns by their scaled values.",
    "A constant column becomes 0. A row that misses any of the features gets NULL in all of them.",
    (common.SOURCE, common.FEATURES, common.SCALE, common.WEIGHTS, common.PER),
    "SELECT id, wage, education FROM standardize('wages', ['wage', 'education']) LIMIT 3",
    {"rows": Replaced("", (Column("features", DOUBLES, "The scaled features."),), _scorer)},
    streams=True,
)
