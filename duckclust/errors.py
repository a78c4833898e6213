"""The errors that users see, and the wording they share."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any


class DuckclustError(ValueError):
    """A mistake in a call or its data. The message names the cause."""


class NotEstimable(DuckclustError):
    """These rows are too few or too degenerate to fit. Under `per` it becomes the group's note."""

    def __init__(self, message: str, values: Mapping[str, Any] | None = None) -> None:
        """`values` are the columns that the group's row still has."""
        super().__init__(message)
        self.values = values or {}


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence with the near matches for a misspelt word, or nothing."""
    spelled = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), spelled, n=3)
    return f" Did you mean {' or '.join(repr(spelled[name]) for name in near)}?" if near else ""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quoted names for a message, cut short when there are many."""
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def count(n: int, noun: str) -> str:
    """`1 row`, `2,000 rows`."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")
