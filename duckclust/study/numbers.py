"""Numbers as a reader wants them."""

import math

MISSING = "-"


def number(value: float | None, digits: int = 3) -> str:
    """At least that many significant digits, and no exponent for everyday sizes."""
    if value is None:
        return MISSING
    if value == 0 or not 1e-6 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def estimate(value: float | None, error: float | None) -> str:
    """With its standard error, to the decimal place of that error's second digit."""
    if value is None or not error or not 1e-7 <= error < 1e12:
        return number(value) + (f" ({number(error, 2)})" if value is not None and error else "")
    places = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{places}f} ({error:,.{places}f})"


def p_value(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def in_words(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
