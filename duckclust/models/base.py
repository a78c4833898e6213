"""What every stored model has, and the registry of their kinds.

A kind is a subclass marked with `@kind`. Its fields are its part of the stored format (docs/models.md).
"""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.design.design import Design
from duckclust.design.keys import Domain
from duckclust.design.summary import Summary, factors
from duckclust.design.terms import Base, Term
from duckclust.models.expressions import Expressions
from duckclust.sqltext import fold

FORMAT: Literal["duckclust"] = "duckclust"
VERSION = 2

KINDS: dict[str, type["Model"]] = {}

M = TypeVar("M", bound="Model")


class GroupValue(msgspec.Struct, frozen=True):
    column: str
    value: str
    domain: Domain


class Observed(NamedTuple):
    """What a row's class depends on beside its terms."""

    outcome: Term | None = None
    unit: str | None = None  # The column whose rows share a class.

    @property
    def columns(self) -> list[str]:
        return [*(self.outcome.columns if self.outcome else ()), *filter(None, [self.unit])]


class _Head(msgspec.Struct, frozen=True, dict=True):
    format: str
    version: int
    kind: str
    per: tuple[GroupValue, ...]
    features: tuple[Term, ...]
    unseen: tuple[int, ...]  # The columns of levels that this group had no rows of.


class Model(_Head, frozen=True, kw_only=True):
    training: Summary | None = None  # Stored last, after the kind's own fields.

    has_clusters: ClassVar[bool] = False  # If so, `label` gives them.

    def __post_init__(self) -> None:
        """Kernels trust shapes, so these checks are what keeps a damaged model from reading out of bounds."""
        need(0 < len({fold(term.label) for term in self.features}) == len(self.features), "its features must differ")
        self.check(self.design.width)
        need(all(0 <= j < self.design.width for j in self.unseen), "'unseen' must list columns of its features")
        for group in self.per:
            need(group.domain.value(group.value) is not None, f"its group {group.value!r} is not of its type")
        for category in filter(None, (factor.coded for term in self.features for factor in term.factors)):
            values = set(map(category.domain.value, category.levels)) - {None}
            need(
                0 < len(values) == category.width, f"the levels of {category.column!r} must differ, and be of its type"
            )
        need(not self.training or self._is_summarized_by(self.training), "'training' does not suit its features")

    def _is_summarized_by(self, rows: Summary) -> bool:
        terms = [(rows.terms[term.label], term) for term in factors(self.features) if term.label in rows.terms]
        clusters = not rows.clusters or (len(rows.clusters) == self.size and any(rows.clusters))
        return clusters and all(0 < own.n <= rows.n and own.suits(term) for own, term in terms)

    @classmethod
    def fitted(cls: type[M], design: Design, group: int, unseen: Flags, **fields: Any) -> M:
        values = zip(design.groups.keys, design.groups.texts(group), strict=True)
        per = tuple(GroupValue(key.column, text, key.domain) for key, text in values)
        [name] = (name for name, own in KINDS.items() if own is cls)
        return cls(FORMAT, VERSION, name, per, tuple(design.terms), tuple(np.flatnonzero(unseen).tolist()), **fields)

    @lazy
    def design(self) -> Design:
        return Design(list(self.features))

    @property
    def columns(self) -> list[str]:
        """Those that it needs of a source."""
        terms = [column for term in self.features for column in term.columns]
        return list(dict.fromkeys([*terms, *(own.column for own in self.per)]))

    @lazy
    def unseen_flags(self) -> Flags:
        flags = np.zeros(self.design.width, np.bool_)
        flags[list(self.unseen)] = True
        return flags

    def unseen_levels(self, category: Base) -> Flags:
        """The levels that this group had no rows of. One that is only in interactions counts as seen."""
        spans = dict(self.design.categories)
        return self.unseen_flags[spans[category.coded]] if category.coded in spans else np.zeros(category.width, bool)

    @property
    def size(self) -> int:
        """How many clusters or axes it has. The models of one call agree on it."""
        return 1

    @property
    def shape(self) -> Hashable:
        """All that they agree on, beside their kind and their columns."""
        return self.size

    @property
    def variant(self) -> str | None:
        """If one call makes several models for the same rows: the condition in SQL that picks this one."""
        return None

    @property
    def observed(self) -> Observed:
        return Observed()

    @property
    def json(self) -> str:
        return msgspec.json.encode(self).decode()

    def check(self, d: int) -> None:
        """Raise ValueError unless the kind's own fields suit d columns."""
        raise NotImplementedError

    def label(self, block: Block) -> Ints:
        """Each row's cluster, from 0."""
        raise NotImplementedError

    def hint(self, name: str) -> str:
        """What the fit itself shows of a column's training values: a clause to end a note with, or nothing."""
        return ""

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        """The added columns in DuckDB's SQL, by their names."""
        raise NotImplementedError


def kind(name: str) -> Callable[[type[M]], type[M]]:
    """Register a class as the models that the function `name` makes."""

    def register(cls: type[M]) -> type[M]:
        KINDS[name] = cls
        return cls

    return register


def kinds_of(family: type[M] | tuple[type[M], ...]) -> dict[str, type[M]]:
    return {name: cls for name, cls in KINDS.items() if issubclass(cls, family)}


def array(key: str, values: Any, *shape: int) -> Floats:
    """A field as an array of this shape, where -1 is any size."""
    lengths = {len(row) for row in values} if len(shape) > 1 else {len(values)}
    need(lengths == {shape[-1]} and shape[0] in (len(values), -1), f"{key!r} has the wrong shape for its features")
    found = np.array(values, np.float64)
    need(np.isfinite(found).all(), f"{key!r} must hold finite numbers")
    return found


def need(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
