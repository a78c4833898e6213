"""What a SQL function declares. Its macro, checks, reference page and contract tests follow from it."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from duckclust.core.lazy import lazy
from duckclust.design import formula
from duckclust.design.formula import Columns, Formula
from duckclust.errors import DuckclustError, listing, suggest
from duckclust.models.base import Model
from duckclust.spec.columns import Column
from duckclust.spec.group import Group
from duckclust.spec.outputs import Args, Output
from duckclust.spec.params import Choice, Param
from duckclust.spec.roles import Role
from duckclust.sqltext import fold

# Where `output` stands among the parameters. Left out, it is the last of a function that has several results.
OUTPUT = Param("output", Choice(()), "Which result to return.")

_NOT_A_FEATURE = re.compile(rb"id|.*_id|cluster|cluster_.*", re.DOTALL)
_GRAMMAR = f" A term is a column, ln(column), or one of those to a power up to {formula.MOST_POWER}, as in column^2."


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    section: Literal["Cluster", "Judge", "Prepare", "Explain", "Reuse"]
    summary: str
    details: str
    params: tuple[Param, ...]
    example: str
    outputs: Mapping[str, Output] = field(default_factory=dict)  # The first is the default.
    scalar: Callable[[Args], str] | None = None  # For a scalar function, in place of outputs.
    check: Callable[[Args], None] = lambda args: None  # For rules that span parameters.
    roles: Callable[[Args], Mapping[str, Role]] = lambda args: {}  # For roles that depend on them.
    select: Callable[[Group, Args], Group] = lambda group, args: group  # For leaving out rows before the fit.
    resume: Callable[[Model, Args], Mapping[str, Any]] = lambda model, args: {}  # Arguments that `start_from` sets.
    output_examples: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # Arguments that an output needs.
    most_features: int = 4_096  # Counting each level of a category.
    streams: bool = False  # Whether it works on rows that do not fit in memory.
    keeps_gaps: bool = False  # Whether each feature uses its own rows, by `Group.by_feature`.
    writes_rules: bool = False  # Whether it needs `Design.subjects`, plain columns, and the rows that miss a key (-1).

    @lazy
    def all_params(self) -> tuple[Param, ...]:
        if len(self.outputs) < 2:
            return self.params
        names = tuple(self.outputs)
        output = OUTPUT.replace(constraint=Choice(names), default=names[0])
        return tuple(output if param is OUTPUT else param for param in dict.fromkeys((*self.params, OUTPUT)))

    def call(self, given: Mapping[str, Any]) -> "Call":
        """Check the arguments. A macro stored by an earlier release may pass fewer of them."""
        call = Call(self, Args(**{param.name: param.check(given.get(param.name)) for param in self.all_params}))
        self.check(call.args)
        if call.remote and call.output.adds_to_rows:
            raise DuckclustError(
                "with engine := 'dask' the rows stay on the workers. Pass output := 'model', and score with that."
            )
        return call


@dataclass(frozen=True)
class Call:
    """A function with checked arguments."""

    function: Function
    args: Args

    @lazy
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
    def remote(self) -> bool:
        return getattr(self.args, "engine", None) == "dask"

    @property
    def model_source(self) -> str:
        """The name of the stored models that it scores with or starts from, if any."""
        return str(self.args.model if self.output.reads_models else getattr(self.args, "start_from", None) or "")

    @property
    def model_names_columns(self) -> bool:
        """Whether the columns to read are not known until the query runs."""
        return bool(self.model_source) and not self.texts(Role.FEATURES)

    @property
    def per(self) -> list[str]:
        """The columns that a table by group starts with."""
        return getattr(self.args, "per", None) or [] if self.output.by_group else []

    @lazy
    def mentioned(self) -> dict[str, tuple[Role, list[str]]]:
        """For each parameter that names columns or terms: its role, and their texts."""
        roles = {p.name: p.role for p in self.function.params if p.role} | dict(self.function.roles(self.args))
        given = {param: value for param in roles if (value := getattr(self.args, param)) is not None}
        return {
            name: (roles[name], [value] if isinstance(value, str) else list(value)) for name, value in given.items()
        }

    def texts(self, *roles: Role) -> list[str]:
        return [text for role, own in self.mentioned.values() if role in roles for text in own]

    @lazy
    def default_features(self) -> bool:
        named = self.texts(Role.FEATURES) or self.model_source
        return not named and any(param.role is Role.FEATURES for param in self.function.params)

    def may_use(self, column: str) -> bool:
        """By the name alone. A model's columns are not known until the query runs, so for one it is all of them."""
        if self.model_names_columns or column.lower() in self.output.fixed_columns:
            return True
        named = any(formula.mentions(text, column) for _, texts in self.mentioned.values() for text in texts)
        return named or (self.default_features and not _NOT_A_FEATURE.fullmatch(fold(column)))

    def formula(self, names: Iterable[str]) -> Formula:
        """What the call asks of a source with these columns. `require` says whether that can be had."""
        return self._formulas(tuple(names))

    @lazy
    def _formulas(self) -> Callable[[tuple[str, ...]], Formula]:
        return functools.lru_cache(4)(self._formula)

    def _formula(self, names: tuple[str, ...]) -> Formula:
        columns, found = Columns(names), Formula(takes_categories=not (self.default_features or self.output.replaces))
        found.for_rules = self.function.writes_rules
        for param, (role, texts) in self.mentioned.items():
            for column in role.assign(found, param, getattr(self.args, param), texts, columns):
                found.named.setdefault(column, param)
        for name, required in self.output.fixed_columns.items():
            if required or name in columns:
                found.named.setdefault(columns.spelled(name), "")
        if self.default_features:
            taken = found.in_roles()
            free = [name for name in columns.names if name not in taken]
            found.candidates = [n for n in free if n in found.categorical or not _NOT_A_FEATURE.fullmatch(fold(n))]
        return found

    def require(self, found: Formula, names: list[str]) -> None:
        require_columns(self.source, found.named, names)
        if found.candidates == []:
            raise DuckclustError(
                f"features is left out, and none of {listing(names)} is a feature by default. Name the features."
            )
        found.check()

    def names(self, column: Column) -> list[str]:
        """What a declared column is called in this call's result."""
        given = getattr(self.args, "name", None) or ""
        is_default = any(param.name == "name" and param.default == given for param in self.function.params)
        name = column.name.format(name=given, name_=f"{given}_" if given and not is_default else "")
        return [f"{name}{i + 1}" for i in range(self.args.components)] if column.numbered else [name]

    @lazy
    def shown(self) -> list[Column]:
        """The result's own columns."""
        shown = [column for column in self.output.columns if column.shown(self.args)]
        taken = {fold(name) for column in shown for name in self.names(column)}
        for name in self.per:
            if fold(name) in taken:
                raise DuckclustError(f"per is {name!r}, and so is a column of the result. Rename it in a CTE.")
        return shown

    def refuse_clashes(self, names: Iterable[str]) -> None:
        """DuckDB would rename the new column, and users would go on reading the old one."""
        if not self.output.adds_to_rows or self.output.replaces:
            return
        added = {fold(name) for column in self.shown for name in self.names(column)}
        for name in names:
            if fold(name) in added:
                raise DuckclustError(
                    f"{self.source!r} already has a column {name!r}. "
                    "Pass name := '...' to call the new ones something else."
                )

    def replace(self, **changes: Any) -> "Call":
        return dataclasses.replace(self, args=Args(**vars(self.args) | changes))


def require_columns(source: str, named: Mapping[str, str], names: list[str]) -> None:
    """`named` says who names each column, if anyone."""
    if named.keys() <= set(names):
        return
    present = Columns(names)
    for name, asker in named.items():
        if name not in present:
            hint = suggest(name, names) or f" Its columns are {listing(names)}."
            asks = f"{asker} names" if asker else "it needs"
            grammar = _GRAMMAR if formula.is_compound(name) else ""
            raise DuckclustError(f"{asks} the column {name!r}, which {source!r} does not have.{hint}{grammar}")
