from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Floats, Ints
from duckclust.core.cluster.hierarchy import stored
from duckclust.core.cluster.kmeans.fit import require_distinct
from duckclust.core.data.parts import LocalParts
from duckclust.core.kernels import threads
from duckclust.design import arrow, infer
from duckclust.design.keys import Domain, Key
from duckclust.design.reading import Shard
from duckclust.errors import DuckclustError, NotEstimable
from duckclust.functions import common
from duckclust.functions.cluster.hclust import HEIGHT, SIDES, K, require_one_cut
from duckclust.spec import (
    GROUP_NOTE,
    Args,
    Column,
    Function,
    Keys,
    Raw,
    Values,
    carried,
)

_Columns: TypeAlias = Mapping[str, pa.Array]

_STEPS, _IDS, _RANKS = (tuple(f"{side}_{part}" for side in SIDES) for part in ("step", "id", "rank"))


def _run(columns: _Columns, args: Args) -> tuple[Keys, Callable[[Ints], Values]]:
    numbers = np.column_stack([_numbers(columns, name) for name in ("step", "height", *_STEPS, *_RANKS)])
    ids, leaves = _coded(columns, _IDS)

    def cut(rows: Ints) -> Values:
        threads.checkpoint()
        rows = rows[np.argsort(numbers[rows, 0], kind="stable")]
        return _cut(numbers.take(rows, axis=0), leaves.take(rows, axis=0), args)

    return {_IDS[0]: ids}, cut


def _cut(numbers: Floats, leaves: Ints, args: Args) -> dict[str, Ints]:
    step, height, earlier, side_ranks = numbers[:, 0], numbers[:, 1].copy(), numbers[:, 2:4], numbers[:, 4:]
    if np.isnan(step).all():
        raise NotEstimable("merges has no steps, so there is no tree to cut.")
    tree, ids = stored.read(step, earlier, leaves, height)
    require_distinct(1 + int(np.count_nonzero(np.maximum.accumulate(height))), args.k or 1)
    labels, nodes = tree.cut(args.k, args.height)
    ranks = np.zeros(2 * tree.leaves - 1)
    ranks[tree.sides] = side_ranks
    number = np.argsort(np.argsort(ranks[nodes], kind="stable"))
    return {"id": ids, common.CLUSTER.name: number[labels]}


def _numbers(columns: _Columns, name: str) -> Floats:
    """NaN for NULL. A column with no values may have any type, as it does when read from CSV."""
    array = columns.get(name)
    if array is None or array.null_count == len(array):
        return np.full(len(columns["step"]), np.nan)
    if not arrow.is_number(array.type):
        raise arrow.wrong_type(name, array.type, "numbers")
    return arrow.numbers(array).astype(np.float64)


def _coded(columns: _Columns, names: tuple[str, ...]) -> tuple[Key, Ints]:
    """The sorted values of some columns together, and each column's codes, with -1 for NULL."""
    arrays = [columns[name] for name in names]
    kind = arrays[0].type
    arrow.require_key(names[0], kind)
    if arrays[-1].type != kind:
        raise DuckclustError(f"columns {names[0]!r} and {names[-1]!r} have different types. Cast them to one in a CTE.")
    if pa.types.is_null(kind):
        return Key(names[0], Domain.of(kind), arrow.from_texts([])), np.full((len(arrays[0]), len(arrays)), -1)
    values = pa.concat_arrays(arrays)
    key = infer.key(
        infer.Source(LocalParts.of([Shard({names[0]: values}, len(values), 0)]), {names[0]: kind}), names[0]
    )
    return key, key.read(values).reshape(len(arrays), -1).T.copy()


CUT_TREE = Function(
    "cut_tree",
    "Cluster",
    "Cuts a stored dendrogram into clusters, with no new fit.",
    """It gives the clusters that `hclust` gives for the same `k` or `height`, and numbers them the
    same way by the table's `left_rank` and `right_rank`. Without those two columns, clusters are
    numbered in order of their least `id`. The rows may be in any order, but must make one whole
    tree, or one for each value of `per`. Rows that merged at height 0 are never parted.""",
    (
        common.SOURCE.replace(name="merges", doc="The rows of `hclust(..., output := 'merges')`."),
        K,
        HEIGHT,
        common.PER.replace(doc="The columns that tell the trees apart, if `hclust` was given `per`."),
        common.NAME,
    ),
    "WITH tree AS (FROM hclust('wages', features := ['education', 'experience'], id := 'id', output := 'merges'))\n"
    "SELECT cluster, count(*) AS n FROM cut_tree('tree', 3) GROUP BY cluster ORDER BY cluster",
    {
        "leaves": Raw(
            "A row for each row that was clustered, in order of `id`.",
            (Column("id", carried(_IDS[0]), "The row's `id`, in its own type."), common.CLUSTER, GROUP_NOTE),
            _run,
            needs=("step", *_STEPS, *_IDS, "height"),
            wants=_RANKS,
        )
    },
    check=require_one_cut,
)
