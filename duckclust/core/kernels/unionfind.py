"""Disjoint sets that several threads may join at once (Anderson and Woll, 1991).

`parent` starts as `np.arange(n)`. A set's root is its least member, whatever the order of the joins.
Path halving alone keeps an operation at O(log n), amortised.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from duckclust.core.arrays import Ints
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import item


@intrinsic
def _adopt(_: Any, parent: Any, root: Any, by: Any) -> Any:
    """Atomically set `parent[root] = by`, unless it has stopped being a root. Returns whether it did."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.gep(context.make_array(parent)(context, builder, args[0]).data, [args[1]])
        return builder.extract_value(builder.cmpxchg(pointer, args[1], args[2], "seq_cst", "seq_cst"), 1)

    return types.boolean(parent, types.int64, types.int64), codegen


@inline
def find(parent: Ints, i: int) -> int:
    """The root of i's set."""
    while True:
        up = item(parent, i)
        grandparent = item(parent, up)
        if up == grandparent:
            return int(up)
        parent[i] = grandparent  # A race here only swaps one ancestor for another.
        i = grandparent


@inline
def union(parent: Ints, a: int, b: int) -> bool:
    """Join the sets of a and b. Returns whether they were apart."""
    while True:
        a, b = find(parent, a), find(parent, b)
        if a == b:
            return False
        if _adopt(parent, max(a, b), min(a, b)):
            return True


@kernel
def flatten(parent: Ints) -> None:
    """Point every member straight at its root."""
    for i in range(len(parent)):
        parent[i] = item(parent, parent[i])
