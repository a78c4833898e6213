from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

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
from duckclust.spec import GROUP_NOTE, Args, Column, Function, Keys, Raw, Values, carried

_Columns: TypeAlias = Mapping[str, pa.Array]

_STEPS, _IDS, _RANKS = (tuple(f"{side}_{part}" for side in SIDES) for part in ("step", "id", "rank"))


class _Merges(NamedTuple):
    """The last three are by side and row."""

    step: Floats
    height: Floats
    earlier: Floats
    ranks: Floats
    leaves: Ints

    def take(self, rows: Ints) -> "_Merges":
        columns: tuple[np.ndarray, ...] = self
        return _Merges(*(own.take(rows, axis=-1) for own in columns))


def _run(columns: _Columns, args: Args) -> tuple[Keys, Callable[[Ints], Values]]:
    step, height = _numbers(columns, "step"), _numbers(columns, "height")
    earlier, ranks = (np.array([_numbers(columns, name) for name in names]) for names in (_STEPS, _RANKS))
    ids, leaves = _coded_ids(columns)
    merges = _Merges(step, height, earlier, ranks, leaves)

    def cut(rows: Ints) -> Values:
        threads.checkpoint()
        return _cut(merges.take(rows[np.argsort(step[rows], kind="stable")]), args)

    return {_IDS[0]: ids}, cut


def _cut(merges: _Merges, args: Args) -> Values:
    if np.isnan(merges.step).all():
        raise NotEstimable("merges has no steps, so there is no tree to cut.")
    tree, ids = stored.read(merges.step, merges.earlier, merges.leaves, merges.height)
    require_distinct(1 + int(np.count_nonzero(np.maximum.accumulate(merges.height))), args.k or 1)
    labels, nodes = tree.cut(args.k, args.height)
    ranks = np.zeros(2 * tree.leaves - 1)
    for side, own in zip(tree.sides.T, merges.ranks, strict=True):
        ranks[side] = own
    number = np.argsort(np.argsort(ranks[nodes], kind="stable"))
    return {"id": ids, common.CLUSTER.name: number[labels]}


def _numbers(columns: _Columns, name: str) -> Floats:
    """NaN for NULL. A column with no values may have any type, as it does when read from CSV."""
    array = columns.get(name)
    if array is None or array.null_count == len(array):
        return np.full(len(columns["step"]), np.nan)
    if not arrow.is_number(array.type):
        raise arrow.wrong_type(name, array.type, "numbers")
    return arrow.numbers(array).astype(np.float64, copy=False)


def _coded_ids(columns: _Columns) -> tuple[Key, Ints]:
    """The ids of both sides together, and each side's codes, with -1 for NULL."""
    name, (left, right) = _IDS[0], (columns[name] for name in _IDS)
    arrow.require_key(name, left.type)
    if left.type != right.type:
        raise DuckclustError(f"columns {name!r} and {_IDS[1]!r} have different types. Cast them to one in a CTE.")
    if pa.types.is_null(left.type):
        return Key(name, Domain.of(left.type), arrow.from_texts([])), np.full((2, len(left)), -1)
    both = pa.concat_arrays([left, right])
    key = infer.key(infer.Source(LocalParts.of([Shard({name: both}, len(both), 0)]), {name: both.type}), name)
    return key, key.read(both).reshape(2, -1)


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
