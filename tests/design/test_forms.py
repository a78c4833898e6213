import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from duckclust.design import forms, text_numbers
from duckclust.design import number_grammar as grammar

PATTERNS = {
    **text_numbers._STYLES,
    "missing": grammar.MISSING,
    "negative": grammar.NEGATIVE,
    "date": grammar.DATE,
    "measure": text_numbers._MEASURE,
}
PARTS = ["0", "00", "000", "7", "10", "05", "305", "990", "2024", ".", ".", ",", ",", "-", "/", " ", "€", "e", "k", ""]


@pytest.mark.parametrize("remembered", [10, 10**6])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_form_matches_just_what_its_text_does(monkeypatch, name, remembered):
    monkeypatch.setattr(forms, "_MOST_REMEMBERED", remembered)
    rng = np.random.default_rng(0)
    made = ["".join(rng.choice(PARTS, size)) for size in rng.integers(1, 7, 3000)]
    texts = pa.array([*made, None, "#DIV/0!", "#DIV/5!", "2024-01-31", "1" + "0" * 18])
    for some in (texts[5:], texts[:5], texts[100:200], texts[:0]):
        found, expected = forms.Texts.of(some).match(PATTERNS[name]), pc.match_substring_regex(some, PATTERNS[name])
        assert found.tolist() == expected.fill_null(False).to_pylist()


def test_many_numbers_have_few_forms():
    texts = forms.Texts.of(pa.array([f"${cents / 100:,.2f}" for cents in range(100_000, 999_999, 7)]))
    assert "$1,111.11" in texts.distinct_forms().to_pylist() and len(texts.distinct_forms()) == 16
