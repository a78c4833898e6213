"""Migrates a model of format version 1 to version 2. The kinds' own fields are the same in both."""

import re
from typing import Literal

import msgspec

from duckclust.design.keys import Domain
from duckclust.design.terms import Categorical, Numeric, Term, Vector
from duckclust.models.base import GroupValue, Model

# Version 1 stored a group's timestamp as this text, with no type.
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d{4})?")


class _Per(msgspec.Struct):
    column: str
    type: Literal["number", "text"]
    value: str


class _Feature(msgspec.Struct):
    column: str
    type: Literal["number", "boolean", "vector", "category"]
    length: int = 0
    levels: tuple[str, ...] = ()
    unseen: frozenset[str] = frozenset()


class _Model(msgspec.Struct):
    per: _Per | None
    features: list[_Feature]


def migrate(text: str) -> bytes:
    """Its `version` stays 1, to say where it came from."""
    old = msgspec.json.decode(text, type=_Model)
    terms, unseen, start = [_term(feature) for feature in old.features], [], 0
    for feature, term in zip(old.features, terms, strict=True):
        unseen += [start + i for i, level in enumerate(feature.levels) if level in feature.unseen]
        start += term.width
    changes = {"per": [_group(old.per)] if old.per else [], "features": terms, "unseen": unseen}
    return msgspec.json.encode(msgspec.json.decode(text) | changes)


def _term(feature: _Feature) -> Term:
    if feature.type == "category":
        return Categorical(feature.column, feature.levels)
    return Vector(feature.column, feature.length) if feature.type == "vector" else Numeric(feature.column, feature.type)


def _group(per: _Per) -> GroupValue:
    return GroupValue(per.column, per.value, Domain(per.type))


def with_timestamps(models: list[Model]) -> list[Model]:
    """Migrated models, with their groups as timestamps if that is what every one of them spells."""
    groups = [own for model in models for own in model.per if own.domain.values == "text"]
    for domain in (Domain("timestamp"), Domain("timestamptz")):
        if groups and all(_TIMESTAMP.fullmatch(own.value) and domain.value(own.value) for own in groups):
            typed = [tuple(GroupValue(own.column, own.value, domain) for own in model.per) for model in models]
            return [msgspec.structs.replace(model, per=per) for model, per in zip(models, typed, strict=True)]
    return models
