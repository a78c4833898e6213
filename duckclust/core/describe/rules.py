"""A short rule for each cluster: conditions on a few features, all of which must hold.

A rule is judged by its F1, less a price for its length. It improves by coordinate ascent. Each pass weighs every
feature's bins among the rows that meet the conditions on the other features, and the best new condition is taken.
The first condition is chosen by F2, which favours recall: later ones can shed other rows, but win back none.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.describe import conditions
from duckclust.core.describe.binning import CLASS, Binned
from duckclust.core.kernels import exact
from duckclust.core.stats.tallies import tally

_PRICE = 0.004  # In F1, of each bound or level that a rule names.
_LEAST_GAIN = 0.001
_REVISIONS = 4  # Passes beyond the one for each feature of a rule.
_DIGITS = 11  # Scores that differ only by rounding are ties, which go to the first.


class Condition(NamedTuple):
    allowed: Flags
    length: int


@dataclass
class Rule:
    cluster: int  # Its class.
    most_features: int
    conditions: dict[int, Condition] = field(default_factory=dict)  # By feature.

    def may_use(self, feature: int) -> bool:
        return feature in self.conditions or len(self.conditions) < self.most_features


def weigh(data: Binned, rules: list[Rule]) -> list[list[Floats]]:
    """For each rule and feature that it may use, a table (bins, 2): the weight of other rows, and of the cluster's."""
    found = exact.value(data.rows.reduce(_weigh, rules, data.sizes, data.anchors), data.anchors)
    return [np.split(own.reshape(-1, 2), np.cumsum(data.sizes)[:-1]) for own in found]


def improve(data: Binned, rules: list[Rule], tables: list[list[Floats]]) -> None:
    """From empty rules, and their `tables`."""
    weights = exact.value(data.limbs, data.anchors)
    for rule, own in zip(rules, tables, strict=True):
        _step(data, rule, own, weights[rule.cluster], beta=2)
    for _ in range(rules[0].most_features + _REVISIONS):
        pairs = zip(rules, weigh(data, rules), strict=True)
        rules = [rule for rule, own in pairs if _step(data, rule, own, weights[rule.cluster], beta=1)]
        if not rules:
            return


def precision_and_recall(data: Binned, rules: list[Rule]) -> tuple[Floats, Floats]:
    selected = data.rows.reduce(_selected, rules, data.anchors)
    hits, members = exact.value(selected, data.anchors)[:, 1], data.limbs[[rule.cluster for rule in rules]]
    return hits / exact.value(selected.sum(axis=1), data.anchors), hits / exact.value(members, data.anchors)


def _step(data: Binned, rule: Rule, tables: list[Floats], members: float, beta: int) -> bool:
    """Add, change or drop the one condition that gains most. False if none does."""
    features = filter(rule.may_use, range(len(tables)))
    moves = {j: _best(tables[j], members, rule.conditions.get(j), data.is_number(j), beta) for j in features}
    feature = max(moves, key=lambda j: moves[j][0])
    gain, condition = moves[feature]
    if gain < _LEAST_GAIN:
        return False
    rule.conditions[feature] = condition
    if not condition.length:
        del rule.conditions[feature]
    return True


def _best(
    table: Floats, members: float, present: Condition | None, is_number: bool, beta: int
) -> tuple[float, Condition]:
    """The best condition on one feature, with its gain over the present one.

    The F score is a ratio, so the bins worth taking depend on the score reached so far (Dinkelbach, 1967).
    """
    hits, selected = (1 + beta**2) * table[:, 1] / members, table.sum(axis=1) / members

    def f_score(allowed: Flags) -> Floats:
        return (allowed * hits).sum(axis=-1) / (beta**2 + (allowed * selected).sum(axis=-1))

    best = present or Condition(np.ones(len(table), np.bool_), 0)
    level = float(f_score(best.allowed))
    start = score = round(level - _PRICE * best.length, _DIGITS)
    while True:
        choices = conditions.promising(np.round(hits - level * selected, _DIGITS), is_number)
        reached = f_score(choices.allowed)
        scores = np.where(reached > 0, np.round(reached - _PRICE * choices.length, _DIGITS), -np.inf)
        i = int(np.argmax(scores))
        if scores[i] > score:
            best, score = Condition(choices.allowed[i], int(choices.length[i])), float(scores[i])
        if reached.max() < level + _LEAST_GAIN / 10:
            return round(score - start, _DIGITS), best
        level = float(reached.max())


def _failures(block: Block, rule: Rule) -> tuple[dict[int, Flags], np.ndarray]:
    """The rows that fail each condition, and how many each row fails."""
    assert block.codes is not None
    failed = {j: (~own.allowed).take(block.codes[j]) for j, own in rule.conditions.items()}
    return failed, sum(failed.values(), np.zeros(block.n, np.uint8))


def _weigh(block: Block, rules: list[Rule], sizes: list[int], anchors: Floats) -> Ints:
    assert block.codes is not None
    tables, starts = np.zeros((len(rules), 2 * sum(sizes), 2), np.int64), 2 * np.cumsum([0, *sizes])
    for rule, table in zip(rules, tables, strict=True):
        failed, failures = _failures(block, rule)
        meeting = _rows(block, rule, failures == 0)
        for j in filter(rule.may_use, range(len(sizes))):
            rows, is_member, w = _rows(block, rule, failures == failed[j]) if j in failed else meeting
            cells = 2 * block.codes[j][rows] + is_member
            table[starts[j] : starts[j + 1]] = tally(cells, w, 2 * sizes[j], anchors)
    return tables


def _selected(block: Block, rules: list[Rule], anchors: Floats) -> Ints:
    chosen = (_rows(block, rule, _failures(block, rule)[1] == 0) for rule in rules)
    return np.array([tally(is_member, w, 2, anchors) for _, is_member, w in chosen])


def _rows(block: Block, rule: Rule, chosen: Flags) -> tuple[Ints | slice, Flags, Floats]:
    """Their places, whether each is in the rule's cluster, and their weights."""
    rows = slice(None) if chosen.all() else np.flatnonzero(chosen)
    return rows, (block.tags[CLASS] == rule.cluster)[rows], block.w[rows]
