from duckclust.core.metrics.agreement import agreement
from duckclust.functions import common
from duckclust.spec import DOUBLE, N_SKIPPED, Args, Column, Function, Group, N, Role, Table, Values


def _table(group: Group, args: Args) -> Values:
    found = agreement(group.rows, "a", "b", len(group.design.keys["b"]))
    return {"adjusted_rand": found.adjusted_rand, "normalized_mutual_info": found.normalized_mutual_info}


AGREEMENT = Function(
    "agreement",
    "Judge",
    "Adjusted Rand index and normalized mutual information: how far two labellings agree.",
    """Labels may be numbers, text, booleans or dates. A row with a NULL label, such as noise, takes no
    part; to count noise as one more cluster, use `coalesce(cluster, 0)` in a CTE. Two labellings
    that split the rows in the same way score 1 on both measures, even with a single cluster.""",
    (
        common.SOURCE,
        common.column("a", "One column of labels.", Role.KEY, required=True),
        common.column("b", "The other.", Role.KEY, required=True),
        common.PER,
    ),
    "FROM agreement('segments', 'cluster', 'education')",
    {
        "table": Table(
            "One row.",
            (
                N,
                Column("adjusted_rand", DOUBLE, "Agreement on pairs of rows: 1 if complete, about 0 by chance."),
                Column("normalized_mutual_info", DOUBLE, "Mutual information over the mean entropy, from 0 to 1."),
                N_SKIPPED,
            ),
            _table,
        )
    },
    streams=True,
)
