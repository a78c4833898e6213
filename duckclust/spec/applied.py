"""The kinds of result that stored models give to a source's rows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster.centers import Centers
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.stacked import StackedFits
from duckclust.core.stats.linear import Linear
from duckclust.errors import DuckclustError, listing
from duckclust.models.base import Model, kinds_of
from duckclust.spec.columns import DOUBLE, DOUBLES, ORDINAL, Column, Values
from duckclust.spec.outputs import Args, Engine, GroupScorer, Output

_FEWEST_STACKED = 256  # Stored models. Fewer do not repay a compilation.


@dataclass(frozen=True)
class Applied(Output):
    """The same from stored models of one family: `run(model, args)` returns the `Scorer`."""

    family: type[Model] | tuple[type[Model], ...]
    cure: str = "assign takes clusterings, project takes axes and predict takes regressions."  # For another family.
    # If the columns of numbers are just what the models' fits give, in order: those fits, with a leading axis.
    direct: Callable[[Sequence[Any], Args], Linear | Centers | None] = field(
        default=lambda models, args: None, kw_only=True
    )

    adds_to_rows = True
    reads_models = True

    def produce(self, engine: Engine, args: Args) -> None:
        models = engine.match_models(lambda model: self.scorers({0: model}, args))
        if len(models) >= _FEWEST_STACKED and (fits := self.stacked(list(models.values()), args)):
            score, codes = functools.partial(_stacked_values, fits, self.columns), np.array(list(models))
            engine.score({int(codes[0]): GroupScorer(score, np.zeros(0, np.bool_), codes)})
            return
        in_units = self.reads_outcome and any(own.observed.unit for own in models.values())
        engine.score(self.scorers(models, args, engine.scorable_rows(models) if in_units else None))

    def scorers(
        self, models: Mapping[int, Model], args: Args, rows: Mapping[int, Rows] | None = None
    ) -> dict[int, GroupScorer]:
        """By group. `rows` are given if the models' rows come in units."""
        return {code: GroupScorer(self.run(own, args), own.unseen_flags) for code, own in models.items()}

    def stacked(self, models: Sequence[Model], args: Args) -> StackedFits | None:
        """The models as compiled code takes them, if it can. It gives the same bits as their scorers."""
        fits, design = self.direct(models, args), models[0].design
        if fits is None:
            return None
        unseen = np.zeros((len(models), design.width), np.bool_)
        for i, model in enumerate(models):
            for j in model.unseen:
                unseen[i, j] = True
        return StackedFits.of(fits, unseen, design.layout)

    def takes_gaps(self, args: Args) -> bool:
        return bool(getattr(args, "partial", False))

    def lets_rows_pass(self, args: Args) -> bool:
        """Rows with gaps are sorted out in Python, which is several times faster on whole shards."""
        return not (getattr(args, "by_unit", False) or self.takes_gaps(args))

    def accept(self, model: Model) -> None:
        if not isinstance(model, self.family):
            raise DuckclustError(
                f"the model is from {model.kind}, but must be from {listing(kinds_of(self.family))}. {self.cure}"
            )


def _stacked_values(fits: StackedFits, columns: Sequence[Column], block: Block) -> Values:
    results = fits(block)
    return {column.name: _of_type(column, results[j:]) for j, column in enumerate(columns)}


def _of_type(column: Column, results: Floats) -> np.ndarray | None:
    """From the first row of the results, or for a list from all of them."""
    if column.type is ORDINAL:
        return np.nan_to_num(results[0], nan=-1).astype(np.int64)
    return results[0] if column.type is DOUBLE else results.T if column.type is DOUBLES else None


class Company(NamedTuple):
    """What else a row's class may depend on."""

    most_classes: int  # In the model of any group.
    rows: Rows | None  # Those of the group, if the model's rows come in units.


class Assigned(Applied):
    """For clusters: `run(model, args, company)`. The outcome and the unit are read too, if the model has them."""

    reads_outcome = True

    def scorers(
        self, models: Mapping[int, Model], args: Args, rows: Mapping[int, Rows] | None = None
    ) -> dict[int, GroupScorer]:
        for unit in {own.observed.unit for own in models.values() if not args.by_unit} - {None}:
            raise DuckclustError(
                f"this model gives one class to all the rows of each {unit!r}, so they must be read together. "
                "Pass by_unit := true."
            )
        most = max((own.size for own in models.values()), default=0)
        company = {code: Company(most, (rows or {}).get(code)) for code in models}
        return {code: GroupScorer(self.run(own, args, company[code]), own.unseen_flags) for code, own in models.items()}
