"""Tries the patterns of numbers and dates on a column's few forms, and not on each of its many texts.

A text's form has 1 for each digit, but for a 0 at either end of a run of digits: `$2,409.75` is `$1,111.11`. No
pattern that is used here may tell more of a digit than that.
"""

import collections
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Flags
from duckclust.design import arrow

_MOST_REMEMBERED = 2_000  # Forms, for each pattern.

# Arrow compiles a pattern at every call, which takes longer than reading a vector of rows.
_verdicts: dict[str, dict[str, bool]] = collections.defaultdict(dict)


class Texts(NamedTuple):
    values: pa.Array
    forms: pa.DictionaryArray

    @classmethod
    def of(cls, values: pa.Array) -> "Texts":
        return cls(values, pc.dictionary_encode(_forms(arrow.typed(values, arrow.TEXT))))

    def match(self, pattern: str) -> Flags:
        """False for NULL."""
        if not len(self.values):
            return np.zeros(0, np.bool_)
        return arrow.spread_over(self.forms, _match(self.forms.dictionary, pattern), False)

    def where(self, chosen: Flags) -> "Texts":
        if chosen.all():
            return self
        mask = arrow.from_flags(chosen)
        return Texts(self.values.filter(mask), self.forms.filter(mask))

    def partition(self, pattern: str) -> "tuple[Texts, Texts]":
        """Those that match, and the rest."""
        matches = self.match(pattern)
        return self.where(matches), self.where(~matches)

    def distinct_forms(self) -> pa.Array:
        return self.forms.dictionary.take(pc.unique(self.forms.indices).drop_null())


def _forms(texts: pa.LargeStringArray) -> pa.Array:
    if not len(texts):
        return texts
    bounds = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    data = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]
    bounds = bounds - bounds[0]
    is_digit = data - np.uint8(ord("0")) < 10
    joined = np.zeros(len(data) + 1, np.bool_)  # Whether each gap between bytes has digits of one text on both sides.
    joined[1:-1] = is_digit[:-1] & is_digit[1:]
    joined[bounds] = False
    becomes_one = is_digit & ((data != ord("0")) | (joined[:-1] & joined[1:]))
    blurred = data - (data - np.uint8(ord("1"))) * becomes_one
    valid = arrow.validity(arrow.flags(texts.is_valid()))
    return pa.Array.from_buffers(arrow.TEXT, len(texts), [valid, pa.py_buffer(bounds), pa.py_buffer(blurred)])


def _match(forms: pa.Array, pattern: str) -> Flags:
    if len(forms) > _MOST_REMEMBERED:
        return arrow.flags(pc.match_substring_regex(forms, pattern))
    known, listed = _verdicts[pattern], forms.to_pylist()
    if not all(form in known for form in listed):
        found = dict(zip(listed, pc.match_substring_regex(forms, pattern).to_pylist(), strict=True))
        known = _verdicts[pattern] = found | known if len(known) < _MOST_REMEMBERED else found
    return np.array([known[form] for form in listed], np.bool_)
