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
    """With its standard error in brackets, if it has one."""
    if value is None or not error:
        return number(value)
    return "{} ({})".format(*to_its_error(value, error))


def to_its_error(value: float, error: float) -> tuple[str, str]:
    """An estimate and its standard error, both to the decimal place of the error's second digit."""
    if not 1e-7 <= error < 1e12:
        return number(value), number(error, 2)
    places = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{places}f}", f"{error:,.{places}f}"


def p_value(p: float | None) -> str:
    return MISSING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return "p < 0.001" if p < 0.001 else "p > 0.999" if p > 0.999 else f"p = {p:.3f}"


def in_words(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def sentence(words: str) -> str:
    """`str.capitalize` would also lower the names in it."""
    return f"{words[0].upper()}{words[1:]}."


def plain(value: float, thousands: str = ",") -> str:
    """A value as the data has it, without a float's noise."""
    return f"{value:{thousands}.12g}" if value == round(value, 2) else number(value, 4)


def apart(values: list[float], places: int = 2, sign: str = "") -> list[str]:
    """To those decimal places, or to the next few if the ends would look alike, or the greatest like zero."""
    low, high = min(values), max(values)
    size = max(-low, high)
    places = max(places, -math.floor(math.log10(size)) + 1 if 1e-7 < size < 0.1 else 0)
    places = next((more for more in range(places, places + 4) if round(low, more) != round(high, more)), places)
    return [f"{value:{sign}z,.{places}f}" for value in values]


def span(values: list[float]) -> str:
    low, high = (f"{value:.2f}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def per_cent(share: float) -> str:
    """The size of a share. One that would round to zero is said to be small."""
    return "under 0.1%" if abs(share) < 0.001 else f"{abs(share):.1%}"


def growth(log_change: float) -> float:
    return math.expm1(min(log_change, 700))
