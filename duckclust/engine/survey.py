"""Reads a source as stored models would, and counts what they meet in it. `drift` reports on that."""

import functools
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import Block
from duckclust.design import arrow, infer, summary
from duckclust.design.design import Design
from duckclust.design.keys import Grouping, Key
from duckclust.design.reading import Shard
from duckclust.design.terms import Categorical
from duckclust.engine import scoring
from duckclust.models.base import Model
from duckclust.models.drift import Compared, Survey
from duckclust.spec.columns import ORDINAL, Column, Values
from duckclust.spec.outputs import GroupScorer

_CLUSTER = Column("cluster", ORDINAL, "")


def survey(source: infer.Source, models: list[Model]) -> Survey:
    design, matched = scoring.match(source, models)
    found = summary.summarize(source.shards, design)
    clusters = _cluster_sizes(source, design, matched) if models[0].has_clusters else {}
    unseen = dict(_unseen_levels(source, design, matched, found))
    labels = {own.label: stored.label for own, stored in _pairs(design, models[0])}
    compared = []
    summaries = found.of(np.array(list(matched), np.int64), summary.factors(design.terms))
    for (code, model), own in zip(matched.items(), summaries, strict=True):
        terms = {labels[label]: term for label, term in own.terms.items()}
        levels = {label: by_group.get(code, {}) for label, by_group in unseen.items()}
        compared.append(Compared(model, summary.Summary(own.n, terms, clusters.get(code, ())), levels))
    strangers = {tuple(design.groups.texts(g)): int(found.n[g]) for g in range(len(found.n)) if g not in matched}
    met = set(map(id, matched.values()))
    absent = [model for model in models if id(model) not in met]
    n = source.shards.reduce(operator.attrgetter("n"), operator.add)
    return Survey(models, n, compared, strangers, absent, ungrouped=n - int(found.n.sum()))


def _pairs(design: Design, model: Model) -> Iterator[tuple[summary.Base, summary.Base]]:
    """Each factor as the source is read for it, and as the model has it."""
    return zip(summary.factors(design.terms), summary.factors(model.features), strict=True)


def _groups(shard: Shard, groups: Grouping) -> Ints:
    return groups.read(shard.columns) if groups.keys else np.zeros(shard.n, np.int64)


def _cluster_sizes(source: infer.Source, design: Design, matched: dict[int, Model]) -> dict[int, tuple[int, ...]]:
    scorers = {code: GroupScorer(functools.partial(_label, own), own.unseen_flags) for code, own in matched.items()}
    width = 1 + max((model.size for model in matched.values()), default=0)  # The first place is for no cluster.

    def count(shard: Shard) -> Ints:
        cells = arrow.filled(scoring.score(shard, design, scorers, [_CLUSTER]).field(0), 0)
        if design.groups.keys:
            cells = cells + np.maximum(_groups(shard, design.groups), 0) * width
        return np.bincount(cells, minlength=max(design.groups.size, 1) * width).reshape(-1, width)

    sizes = source.shards.reduce(count, operator.add)
    return {code: tuple(sizes[code, 1 : 1 + model.size].tolist()) for code, model in matched.items()}


def _label(model: Model, block: Block) -> Values:
    return {_CLUSTER.name: model.label(block)}


def _unseen_levels(
    source: infer.Source, design: Design, matched: dict[int, Model], found: summary.Summaries
) -> Iterator[tuple[str, dict[int, dict[str, int]]]]:
    """For each category that has any, by group: the rows of each level that its model did not see."""
    for own, stored in _pairs(design, next(iter(matched.values()))) if matched else ():
        if not own.coded:
            continue
        unseen = np.zeros((design.groups.size, own.width + 1), np.bool_)  # The last is for no known level.
        for code, model in matched.items():
            unseen[code] = np.append(model.unseen_levels(stored), True)
        if not np.roll(found.levels[own][:, 1:], -1, axis=1)[unseen].any():
            continue
        key = infer.key(source, own.coded.column)
        by_group: dict[int, dict[str, int]] = {}
        cells = source.shards.reduce(_Unseen(design.groups, own.coded, key, unseen), operator.add)
        for cell, n in sorted(cells.items()):
            by_group.setdefault(cell // len(key), {})[key.texts[cell % len(key)]] = n
        yield stored.label, by_group


@dataclass(frozen=True)
class _Unseen:
    """Counts a shard's rows with an unseen level, by their group and their code of the key."""

    groups: Grouping
    category: Categorical
    key: Key
    unseen: Flags

    def __call__(self, shard: Shard) -> Counter[int]:
        groups, codes = _groups(shard, self.groups), self.key.read(shard.columns[self.key.column])
        chosen = self.unseen[groups, self.category.read(shard)[0]] & (groups >= 0) & (codes >= 0)
        cells, rows = np.unique(groups[chosen] * len(self.key) + codes[chosen], return_counts=True)
        return Counter(dict(zip(cells.tolist(), rows.tolist(), strict=True)))
