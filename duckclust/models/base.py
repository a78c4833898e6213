"""What every stored model has, and the registry of their kinds.

A kind is a subclass marked with `@kind`. Its fields are its part of the stored format (docs/models.md).
"""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.design.design import Design
from duckclust.design.keys import Domain
from duckclust.design.summary import Summary, TermSummary, factors
from duckclust.design.terms import Base, Term
from duckclust.models.expressions import Expressions
from duckclust.sqltext import fold

FORMAT: Literal["duckclust"] = "duckclust"
VERSION = 2

KINDS: dict[str, type["Model"]] = {}

M = TypeVar("M", bound="Model")


class GroupValue(msgspec.Struct, frozen=True, gc=False):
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


class _Features:
    """What follows from a model's terms alone. The models of many groups share it."""

    def __init__(self, terms: tuple[Term, ...]) -> None:
        need(0 < len({fold(term.label) for term in terms}) == len(terms), "its features must differ")
        for category in filter(None, (factor.coded for factor in factors(terms))):
            values = set(map(category.domain.value, category.levels)) - {None}
            need(
                0 < len(values) == category.width, f"the levels of {category.column!r} must differ, and be of its type"
            )
        self.terms, self.design = terms, Design(list(terms))
        self.lengths = [(term.label, TermSummary.lengths(term)) for term in factors(terms)]

    def are_summarized_by(self, rows: Summary) -> bool:
        terms, n = rows.terms, rows.n
        return all(terms[label].suits(own, n) for label, own in self.lengths if label in terms)


_features = functools.lru_cache(4)(_Features)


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

    def verify(self) -> None:
        """Kernels trust shapes, so these checks are what keeps a damaged model from reading out of bounds."""
        features, rows = self._features, self.training
        msgspec.structs.force_setattr(self, "features", features.terms)  # One copy serves all groups.
        width = features.design.width
        self.check(width)
        need(
            not self.unseen or 0 <= min(self.unseen) <= max(self.unseen) < width,
            "'unseen' must list columns of its features",
        )
        for group in self.per:
            if group.domain.value(group.value) is None:
                raise ValueError(f"its group {group.value!r} is not of its type")
        if rows:
            clusters = not rows.clusters or (len(rows.clusters) == self.size and any(rows.clusters))
            need(clusters and features.are_summarized_by(rows), "'training' does not suit its features")

    @classmethod
    def fitted(cls: type[M], design: Design, group: int, unseen: Flags, **fields: Any) -> M:
        return next(cls.each_fitted(design, np.array([group]), unseen[None], [fields]))

    @classmethod
    def each_fitted(
        cls: type[M], design: Design, groups: Ints, unseen: Flags, fields: Iterable[dict[str, Any]]
    ) -> Iterator[M]:
        """The flags and the fields have an item for each of the groups."""
        [name] = (name for name, own in KINDS.items() if own is cls)
        terms, keys = tuple(design.terms), zip(design.groups.keys, design.groups.key_codes(groups), strict=True)
        values = [[GroupValue(key.column, key.texts[i], key.domain) for i in codes.tolist()] for key, codes in keys]
        pers = zip(*values, strict=True) if values else [()]
        absent, ends = np.nonzero(unseen)[1].tolist(), np.cumsum(unseen.sum(axis=1)).tolist()
        columns = (tuple(absent[start:stop]) for start, stop in itertools.pairwise([0, *ends]))
        for per, missing, own in zip(pers, columns, fields, strict=True):
            yield cls(FORMAT, VERSION, name, per, terms, missing, **own)

    @lazy
    def _features(self) -> _Features:
        return _features(self.features)

    @property
    def design(self) -> Design:
        return self._features.design

    @property
    def columns(self) -> list[str]:
        """Those that it needs of a source."""
        terms = [column for term in self.features for column in term.columns]
        return list(dict.fromkeys([*terms, *(own.column for own in self.per)]))

    @lazy
    def unseen_flags(self) -> Flags:
        flags = np.zeros(self.design.width, np.bool_)
        if self.unseen:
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


def need_shape(key: str, values: Any, *shape: int) -> None:
    """-1 is any size. A field's numbers are finite, since JSON has no others."""
    if shape[0] not in (len(values), -1) or (len(shape) > 1 and set(map(len, values)) != {shape[1]}):
        raise ValueError(f"{key!r} has the wrong shape for its features")


def array(key: str, values: Any, *shape: int) -> Floats:
    """A field as an array of this shape."""
    need_shape(key, values, *shape)
    return np.array(values, np.float64)


def stacked(models: Sequence[Model], key: str) -> Floats:
    """A field of all these models, with a leading axis."""
    return np.array(list(map(operator.attrgetter(key), models)), np.float64)


def need(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
