"""What a SQL function declares. Its macro, checks, reference page and contract tests follow from it."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Literal, TypeAlias

from duckclust.core.arrays import Floats
from duckclust.engine.grouping import Group
from duckclust.errors import DuckclustError
from duckclust.spec.columns import BIGINT, TEXT, Column, Values, carried
from duckclust.spec.params import Choice, Param, Role
from duckclust.sqltext import fold

Args: TypeAlias = SimpleNamespace  # The checked parameters, by name.
Named: TypeAlias = dict[bytes, tuple[str, str]]  # Columns by folded name: who names each, if anyone, and how.
Scorer: TypeAlias = Callable[[Floats], Values]  # From a block's columns to results for its padded rows.

# The bridge fills these in wherever a table declares them.
N = Column("n", BIGINT, "Rows used.")
N_SKIPPED = Column("n_skipped", BIGINT, "Rows left out for a missing value or a zero weight.")
NOTE = Column("note", TEXT, "Why a result is NULL, or what to know when reading it.")

_NOT_A_FEATURE = re.compile(rb"id|.*_id|cluster|cluster_.*", re.DOTALL)


@dataclass(frozen=True)
class Output:
    doc: str
    columns: tuple[Column, ...]
    run: Callable[[Group, Args], Any]


class Scored(Output):
    """The source's rows plus columns. `run` returns a `Scorer`, which is applied as the rows stream by."""


class Replaced(Scored):
    """The source's rows, with the features replaced by the items of the one list column."""


@dataclass(frozen=True)
class Applied(Scored):
    """The same, from the stored models that the parameter `model` names. `run` gets one of them, not a group."""

    run: Callable[[Any, Args], Scorer]
    kinds: tuple[str, ...]


class Labelled(Output):
    """The source's rows plus columns. `run` returns the values, and under `ROW` the rows they belong to."""


class Table(Output):
    """Some rows for each group. `run` returns their values."""


@dataclass(frozen=True)
class Summary(Output):
    """One table over all groups. `combine` gets each group with its result from `run`, or with its `NotEstimable`."""

    combine: Callable[[list[tuple[Group, Any]], Args], list[Values]]


@dataclass(frozen=True)
class Raw(Table):
    """A table from source columns with fixed names, whose NULLs have a meaning.

    `run` gets them whole, as Arrow arrays by lower-case name. It returns the groups' values and their `Keys`.
    """

    run: Callable[[Any, Args], Any]
    needs: tuple[str, ...]
    wants: tuple[str, ...]  # Read if the source has them.


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    section: Literal["Cluster", "Judge", "Prepare", "Explain", "Reuse"]
    summary: str
    details: str
    params: tuple[Param, ...]
    example: str
    outputs: Mapping[str, Output] = field(default_factory=dict)  # The first is the default.
    check: Callable[[Args], None] = lambda args: None  # For rules that span parameters.
    roles: Callable[[Args], Mapping[str, Role]] = lambda args: {}  # For roles that depend on them.
    most_features: int = 4_096  # Counting each level of a category.
    streams: bool = False  # Whether it works on rows that do not fit in memory.

    @functools.cached_property
    def all_params(self) -> tuple[Param, ...]:
        if len(self.outputs) < 2:
            return self.params
        choice = Choice(tuple(self.outputs))
        return (*self.params, Param("output", choice, "Which result to return.", choice.options[0]))

    def call(self, given: Mapping[str, Any]) -> "Call":
        """Check the arguments. A macro stored by an earlier release may pass fewer of them."""
        call = Call(self, Args(**{param.name: param.check(given.get(param.name)) for param in self.all_params}))
        self.check(call.args)
        if call.remote and call.adds_to_rows:
            raise DuckclustError(
                "with engine := 'dask' the rows stay on the workers. Pass output := 'model', and score with that."
            )
        return call


@dataclass(frozen=True, eq=False, kw_only=True)
class Generator(Function):
    """A table made from row numbers alone."""

    columns: tuple[Column, ...]
    make: Callable[..., Values]  # From the numbers 1 to n, a vector at a time, and the seed.


@dataclass(frozen=True, eq=False, kw_only=True)
class Scalar(Function):
    """A scalar function that returns text."""

    run: Callable[[Args], str]


@dataclass(frozen=True)
class Call:
    """A function with checked arguments."""

    function: Function
    args: Args

    @functools.cached_property
    def text(self) -> str:
        """The form in which a call travels through SQL."""
        return json.dumps([self.function.name, {k: v for k, v in vars(self.args).items() if v is not None}])

    @property
    def source(self) -> str:
        """The first parameter names the rows, whatever it is called."""
        return str(getattr(self.args, self.function.params[0].name))

    @property
    def output_name(self) -> str:
        return str(getattr(self.args, "output", next(iter(self.function.outputs))))

    @property
    def output(self) -> Output:
        return self.function.outputs[self.output_name]

    @property
    def adds_to_rows(self) -> bool:
        return isinstance(self.output, Scored | Labelled)

    @property
    def remote(self) -> bool:
        return getattr(self.args, "engine", None) == "dask"

    @functools.cached_property
    def columns(self) -> dict[str, tuple[Role, list[str]]]:
        """For each parameter that names columns: their role and their names."""
        roles = {p.name: p.role for p in self.function.params if p.role} | dict(self.function.roles(self.args))
        given = {param: value for param in roles if (value := getattr(self.args, param)) is not None}
        return {param: (roles[param], [value] if isinstance(value, str) else value) for param, value in given.items()}

    @functools.cached_property
    def named(self) -> Named:
        fixed = {fold(name): ("", name) for name in getattr(self.output, "needs", ())}
        return fixed | {fold(name): (param, name) for param, (_, names) in self.columns.items() for name in names}

    @functools.cached_property
    def feature_names(self) -> list[str]:
        return [name for role, names in self.columns.values() if role is Role.FEATURES for name in names]

    @functools.cached_property
    def default_features(self) -> bool:
        return not self.feature_names and any(p.role is Role.FEATURES for p in self.function.params)

    def is_default_feature(self, column: str) -> bool:
        """By name alone. A column that only orders the clusters may still be a feature."""
        param = self.named.get(fold(column), ("order_by",))[0]
        return self.default_features and param == "order_by" and not _NOT_A_FEATURE.fullmatch(fold(column))

    def may_use(self, column: str) -> bool:
        """A model's columns are not known until the query runs, so for one it is all of them."""
        wanted = isinstance(self.output, Applied) or column.lower() in getattr(self.output, "wants", ())
        return wanted or fold(column) in self.named or self.is_default_feature(column)

    def names(self, column: Column) -> list[str]:
        """What a declared column is called in this call's result."""
        given = getattr(self.args, "name", None) or ""
        name = column.name.format(name=given, name_=given and given + "_")
        return [f"{name}{i + 1}" for i in range(self.args.components)] if column.numbered else [name]

    def shown(self) -> list[tuple[int, Column]]:
        """The result's columns, with their places among `sent`. Groups bring their column and a note."""
        sent = list(enumerate(sent_columns(self.output)))
        if not isinstance(self.output, Table):
            return sent
        if getattr(self.args, "per", None) is None:
            return sent[1 : 1 + len(self.output.columns)]
        if any(fold(self.args.per) == fold(name) for _, column in sent[1:] for name in self.names(column)):
            raise DuckclustError(f"per is {self.args.per!r}, and so is a column of the result. Rename it in a CTE.")
        return sent


GROUP = Column("(per)", carried("per"), "The group.")


def sent_columns(output: Output) -> tuple[Column, ...]:
    """What travels back to DuckDB, whatever the arguments."""
    if not isinstance(output, Table):
        return output.columns
    return (GROUP, *output.columns, *([] if NOTE in output.columns else [NOTE]))


def changed(param: Param, **changes: Any) -> Param:
    return dataclasses.replace(param, **changes)
