"""What a query gets of the results of some of its source's rows."""

import numpy as np
import pyarrow as pa

from duckclust.design import arrow
from duckclust.engine.job import Job
from duckclust.spec.columns import row_lists
from duckclust.transport import wire


def added(job: Job, results: pa.StructArray) -> pa.Array:
    return wire.rows(job.call.output, results)


def number(job: Job, results: pa.StructArray, column: str) -> pa.Array:
    """What replaces a column of numbers."""
    found = _replacing(job, results, column)
    return found[0] if found else pa.nulls(len(results), pa.float64())


def vector(job: Job, results: pa.StructArray, column: str) -> pa.Array:
    """What replaces a column of lists."""
    found = [arrow.numbers(item) for item in _replacing(job, results, column)]
    return row_lists(np.column_stack(found)) if found else pa.nulls(len(results), pa.large_list(pa.float64()))


def _replacing(job: Job, results: pa.StructArray, column: str) -> list[pa.Array]:
    """A result for each of its columns in the design, or none if no row of the shard has any."""
    matrix, span = results.field(0), job.spans.get(column, slice(0, 0))
    return [matrix.field(j) for j in range(span.start, span.stop)] if span.stop <= matrix.type.num_fields else []
