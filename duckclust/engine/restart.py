"""A fit that starts from stored models takes its terms from them, with any levels that the source adds."""

import dataclasses

from duckclust.design import infer
from duckclust.design.design import Design
from duckclust.design.formula import Columns, Formula, factor
from duckclust.design.terms import Categorical
from duckclust.engine import scoring
from duckclust.errors import DuckclustError, listing
from duckclust.models.base import Model
from duckclust.spec.function import Call
from duckclust.spec.roles import Role


def formula(call: Call, model: Model, names: list[str]) -> Formula:
    """The call's own, less its features, which can only repeat the model's."""
    found, columns = call.formula(names), Columns(names)
    labels, per = [term.label for term in model.features], [own.column for own in model.per]
    if found.features and {own for [own] in found.features} != {factor(label, columns) for label in labels}:
        raise DuckclustError(
            f"features is {listing(call.texts(Role.FEATURES))}, but the model of start_from has {listing(labels)}. "
            "Leave features out to take the model's."
        )
    if per and list(map(columns.spelled, per)) != found.groups:
        raise DuckclustError(f"the models of start_from are by group. Pass per := [{listing(per)}].")
    categories = {columns.spelled(term.label) for term in model.features if term.coded}
    for column in set(found.categorical).intersection(map(columns.spelled, labels)) - categories:
        raise DuckclustError(f"categorical names {column!r}, which the model of start_from reads as a number.")
    named = {columns.spelled(column): "the model" for term in model.features for column in term.columns}
    return dataclasses.replace(found, features=[], categorical=[], reference={}, named=named | found.named)


def design(source: infer.Source, asked: Formula, models: list[Model]) -> tuple[Design, dict[int, Model]]:
    """The design, and the model of each group that has one. A model without groups serves them all."""
    stored, starts = scoring.match(source, models)
    terms = [_with_new_levels(source, term.coded) if term.coded else term for term in stored.terms]
    found = dataclasses.replace(infer.design(source, asked), terms=terms)
    return found, starts if stored.groups.keys else dict.fromkeys(range(found.groups.size), models[0])


def _with_new_levels(source: infer.Source, category: Categorical) -> Categorical:
    """Each value once, in its first spelling. A text that is no value of the domain is left out."""
    texts = [*category.levels, *infer.key(source, category.column, infer.MOST_LEVELS).texts]
    first = {category.domain.value(text): text for text in reversed(texts)}
    levels = dict.fromkeys(first[value] for value in map(category.domain.value, texts) if value is not None)
    return Categorical(category.column, tuple(levels), category.domain)
