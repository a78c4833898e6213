"""One run of one call: it takes Arrow batches, fits, and holds the finished results until it is closed."""

import bisect
import functools
import itertools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.data.spill import Budget
from duckclust.core.kernels import blas
from duckclust.core.kernels.jit import kernel_with_gil
from duckclust.core.kernels.threads import Work
from duckclust.core.lazy import lazy
from duckclust.design import arrow, infer
from duckclust.design.design import Design
from duckclust.design.formula import Columns, Formula
from duckclust.engine import restart
from duckclust.engine.ingest import Ingest
from duckclust.engine.passing import Passing
from duckclust.engine.run import Run
from duckclust.models.base import Model
from duckclust.spec.function import Call, require_columns
from duckclust.spec.roles import Role


class Job:
    def __init__(self, call: Call, threads: int, budget: Budget, models: list[Model]) -> None:
        """`models` are those to score with or to start from, if the call takes any."""
        self.call, self.models, self.work, self.budget = call, models, Work(threads), budget
        formula_for = functools.partial(_formula_of, call, models[0]) if models else call.formula
        self.ingest = Ingest(formula_for, budget, threads)
        self.design = Design([])
        self.table: pa.Table | None = None  # The result, unless it is for the source's rows. None if it is empty.
        self.passing: Passing | None = None
        self._part: Callable[[int], pa.StructArray] | None = None

    def let_pass(self, first: pa.StructArray) -> None:
        """Prepare to score the rows with the stored models as they come, and not to collect them."""
        self._require_columns()
        self.passing = Passing(self.call, self.models, self.ingest, first)

    def fit(self) -> None:
        self._require_columns()
        with np.errstate(all="ignore"), blas.serial():  # Undefined statistics are NaN on purpose.
            if source := self.read():
                run = Run(self.call, source, self.ingest.formula, self.models, self.ingest.bounds)
                self.call.output.produce(run, self.call.args)
                self.design, self.table, self._part = run.design, run.table, run.part

    def read(self) -> infer.Source | None:
        """None if it has no rows."""
        return self.ingest.source(self.ingest.finish(), self.ingest.types)

    def rows(self, positions: Ints | range) -> list[pa.StructArray]:
        """The results of these rows, in runs that are each from one shard. They are nearly always consecutive."""
        assert self._part
        bounds, start = self.ingest.bounds, int(positions[0])
        if isinstance(positions, range) or _consecutive(positions):
            stop = start + len(positions)
            parts = range(bisect.bisect(bounds, start) - 1, bisect.bisect_left(bounds, stop))
            return [self._part(i)[max(start - bounds[i], 0) : stop - bounds[i]] for i in parts]
        shards = np.searchsorted(bounds, positions, side="right") - 1
        runs = itertools.pairwise([0, *(np.flatnonzero(np.diff(shards)) + 1), len(shards)])
        places = positions - np.take(bounds, shards)
        return [self._part(int(shards[a])).take(arrow.from_numpy(places[a:b])) for a, b in runs]

    @lazy
    def spans(self) -> dict[str, slice]:
        """After the fit: each feature's columns in the design, by its label and by the call's own spelling."""
        labels = [term.label for term in self.design.terms]
        names = (labels, self.call.texts(Role.FEATURES))
        return {name: span for own in names for name, span in zip(own, self.design.spans, strict=False)}

    def close(self) -> None:
        """Stop what is left of the work, and give its files back."""
        self.work.stop[0] = True
        self.budget.close()

    def _require_columns(self) -> None:
        formula, received = self.ingest.formula, self.ingest.received
        if self.models:
            require_columns(self.call.source, formula.named, received)
            self.call.refuse_clashes(received)
        else:
            self.call.require(formula, received)


def _formula_of(call: Call, model: Model, names: list[str]) -> Formula:
    if not call.output.reads_models:
        return restart.formula(call, model, names)
    spelled = Columns(names).spelled
    groups = [spelled(own.column) for own in model.per]
    terms = [spelled(column) for term in model.features for column in term.columns]
    terms += map(spelled, model.observed.columns if call.output.reads_outcome else ())
    return Formula(groups=groups, named=dict.fromkeys([*terms, *groups], "the model"))


@kernel_with_gil
def _consecutive(rows: Ints) -> bool:
    strays = 0
    for i in range(len(rows)):
        strays |= rows[i] - rows[0] - i
    return strays == 0
