"""The kinds of result. Each says what it reads, and makes its result with the engine's few operations."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import joined
from duckclust.core.data.rows import Rows
from duckclust.design.design import ROW, Design
from duckclust.errors import NotEstimable
from duckclust.models.base import Model
from duckclust.models.drift import Survey
from duckclust.spec.columns import BIGINT, TEXT, TEXT_LIST, Column, Keys, Values, check
from duckclust.spec.group import Group, Members
from duckclust.spec.together import EachOwn, Together

Args: TypeAlias = SimpleNamespace  # The checked parameters, by name.
Scorer: TypeAlias = Callable[[Block], Values]  # Results for each of a block's rows.
Outcome: TypeAlias = tuple[Group, Any]  # A group with its result or, under `per`, its `NotEstimable`.
Piece: TypeAlias = tuple[int | Ints, int, Values]  # Part of a table: its group or each row's, its length, its values.

N = Column("n", BIGINT, "Rows used.", of_group=lambda group: group.n)
N_SKIPPED = Column(
    "n_skipped", BIGINT, "Rows left out for a missing value or a zero weight.", of_group=lambda group: group.n_skipped
)
FEATURE_LIST = Column(
    "features", TEXT_LIST, "The terms used.", of_group=lambda group: [term.label for term in group.design.terms]
)
NOTE = Column("note", TEXT, "Why a result is NULL, or what to know when reading it.")
GROUP_NOTE = Column(
    "note",
    TEXT,
    "With `per` only: why a group has no result.",
    of_group=lambda group: None,
    shown=lambda args: bool(getattr(args, "per", None)),
)


class GroupScorer(NamedTuple):
    score: Scorer
    unseen: Flags  # A row with a level that the fit never saw gets no result.
    members: Ints | None = None  # If it serves several groups: their codes. `unseen` then has a row for each.


class Engine(Protocol):
    """What an output can ask for, once the source has been read. One of the last three gives the result."""

    def fit_each(self, fit: Callable[[Group], Any], bundled: Callable[[Design], Together]) -> Iterator[tuple[Any, Any]]:
        """Each `Group` with its result, in order. If there are many small ones, they come last, as `Members`."""

    def match_models(self, check: Callable[[Model], object]) -> dict[int, Model]:
        """The stored model of each group of the source that has one."""

    def scorable_rows(self, models: Mapping[int, Model]) -> dict[int, Rows]:
        """A copy of the rows that each of the matched models can score, if there are any."""

    def survey(self) -> Survey:
        """What the stored models meet in the source."""

    def whole_columns(self) -> tuple[dict[str, pa.Array], Iterator[tuple[int, Ints]]]:
        """The columns by lower-case name, and each group's rows."""

    def tabulate(self, pieces: Iterable[Piece], keys: Keys | None = None) -> None: ...

    def label(self, pieces: Iterable[tuple[Ints, Values]]) -> None:
        """From rows' positions in the source, and their values."""

    def score(self, scorers: Mapping[int, GroupScorer]) -> None: ...


@dataclass(frozen=True)
class Output:
    doc: str
    columns: tuple[Column, ...]
    run: Callable[..., Any]
    bundled: Callable[[Design, Args], Together] = field(default=lambda design, args: None, kw_only=True)

    adds_to_rows: ClassVar[bool] = False  # Whether the result is the source's rows, and not a table of its own.
    replaces: ClassVar[bool] = False  # Whether those rows' features give way to the columns of the one `MATRIX`.
    rereads_rows: ClassVar[bool] = False  # Whether they pass through scorers after the fit.
    by_group: ClassVar[bool] = False  # Whether the table starts with the columns of `per`.
    reads_rows: ClassVar[bool] = True
    reads_outcome: ClassVar[bool] = False  # Whether a stored model's `observed` columns are read beside its terms.
    reads_models: ClassVar[bool] = False  # Whether the columns to read are named by the parameter `model`.

    @property
    def fixed_columns(self) -> Mapping[str, bool]:
        """The columns that it reads by name, and whether each is required."""
        return {}

    @property
    def stores_models(self) -> bool:
        return any(column.name == "model" for column in self.columns)

    def takes_gaps(self, args: Args) -> bool:
        """Whether stored models also score the rows that lack some of their terms."""
        return False

    def lets_rows_pass(self, args: Args) -> bool:
        """Whether a row's results can be had before the other rows have been read."""
        return False

    def produce(self, engine: Engine, args: Args) -> None:
        raise NotImplementedError

    def accept(self, model: Model) -> None:
        """Refuse a stored model that it cannot score."""

    def _fits(self, engine: Engine, args: Args) -> Iterator[tuple[Any, Any]]:
        return engine.fit_each(lambda group: self.run(group, args), lambda design: self.bundled(design, args))

    def _results(self, engine: Engine, args: Args) -> Iterator[tuple[Any, Any]]:
        return ((group, found) for group, found in self._fits(engine, args) if not isinstance(found, NotEstimable))


class Scored(Output):
    """The source's rows plus columns. `run(group, args)` returns a `Scorer`, which the rows then stream through."""

    adds_to_rows = True
    rereads_rows = True

    def produce(self, engine: Engine, args: Args) -> None:
        scorers, shared = {}, []
        for group, found in self._results(engine, args):
            if isinstance(group, Group):
                scorers[group.code] = GroupScorer(found, group.unseen)
            else:
                shared.append((group, found))
        engine.score(scorers | _one_for_all(*zip(*shared, strict=True)) if shared else scorers)


def _one_for_all(members: Sequence[Members], found: Sequence[EachOwn]) -> dict[int, GroupScorer]:
    """So that a shard's rows need not be parted by bundle."""
    everyone, score = joined(members), functools.partial(found[0].score, joined([own.fit for own in found]))
    return {int(everyone.code[0]): GroupScorer(score, everyone.unseen, everyone.code)}


class Replaced(Scored):
    replaces = True


class Surveyed(Output):
    """One table on what stored models of any kind meet in the source. `run(survey, args)` returns its values."""

    reads_models = True

    def produce(self, engine: Engine, args: Args) -> None:
        engine.tabulate([piece(0, self.columns, self.run(engine.survey(), args), {})])


class Labelled(Output):
    """The source's rows plus columns. `run(group, args)` returns the values, and under `ROW` their rows' positions."""

    adds_to_rows = True

    def produce(self, engine: Engine, args: Args) -> None:
        results = (dict(found) for _, found in self._results(engine, args))
        engine.label((values.pop(ROW), values) for values in results)


class Table(Output):
    """Some rows for each group. `run(group, args)` returns their values, less those that the engine fills in."""

    by_group = True

    def __init__(self, doc: str, columns: tuple[Column, ...], run: Callable[..., Any], **bundled: Any) -> None:
        super().__init__(doc, with_note(columns), run, **bundled)

    def produce(self, engine: Engine, args: Args) -> None:
        engine.tabulate(self._piece(group, found) for group, found in self._fits(engine, args))

    def _piece(self, group: Group | Members, found: Values | NotEstimable) -> Piece:
        filled = {column.name: column.of_group(group) for column in self.columns if column.of_group}
        return piece(group.code, [column for column in self.columns if not column.of_group], found, filled)


@dataclass(frozen=True)
class Summary(Output):
    """One table over all groups. `combine(outcomes, args)` returns its parts, with every column."""

    combine: Callable[[list[Outcome], Args], Iterable[Values]]

    def produce(self, engine: Engine, args: Args) -> None:
        parts = self.combine(list(self._fits(engine, args)), args)
        engine.tabulate(piece(0, self.columns, values, {}) for values in parts)


@dataclass(frozen=True)
class Raw(Output):
    """Rows for each group, from source columns with fixed names, whose NULLs have a meaning.

    `run(columns, args)` returns the table's `Keys`, and a function from a group's rows to its values.
    """

    needs: tuple[str, ...]
    wants: tuple[str, ...]  # Read if the source has them.

    by_group = True

    @property
    def fixed_columns(self) -> Mapping[str, bool]:
        return dict.fromkeys(self.needs, True) | dict.fromkeys(self.wants, False)

    def produce(self, engine: Engine, args: Args) -> None:
        columns, groups = engine.whole_columns()
        keys, run = self.run(columns, args)
        own = [column for column in self.columns if column is not GROUP_NOTE]
        engine.tabulate((piece(code, own, attempt(run, rows, bool(args.per)), {}) for code, rows in groups), keys)


class Generated(Output):
    """A table made from row numbers alone: `run(numbers, seed)`, for the numbers 1 to n, a vector at a time."""

    reads_rows = False


def with_note(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    return columns if any(column.name == NOTE.name for column in columns) else (*columns, GROUP_NOTE)


def attempt(run: Callable[[Any], Any], rows: Any, grouped: bool) -> Any:
    """The result or, for one group among others, the `NotEstimable` that stands in its place."""
    try:
        return run(rows)
    except NotEstimable as problem:
        if not grouped:
            raise
        return problem.with_traceback(None)


def piece(group: int | Ints, columns: Sequence[Column], found: Values | NotEstimable, filled: Values) -> Piece:
    if isinstance(found, NotEstimable):
        return group, np.size(group), {**filled, **found.values, NOTE.name: str(found)}
    return group, check(columns, found, None if isinstance(group, int) else len(group)), {**filled, **found}
