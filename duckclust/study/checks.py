"""The data check: codes for missing values stop the study, and lesser doubts are reported with its findings."""

import shlex
from collections.abc import Iterator

from duckclust.errors import DuckclustError, count
from duckclust.sqltext import identifier, is_quantity
from duckclust.study.numbers import in_words, per_cent, plain
from duckclust.study.queries import Queries
from duckclust.study.variables import Variable

_NINES = [10**digits - less for digits in range(2, 13) for less in (1, 2, 3, 4)]  # 99, 98, ..., 999998.
_REPEATS = [int(digit * length) for digit in "78" for length in range(2, 10)]
_CENTS = [round(10**digits - less, 2) for digits in range(2, 10) for less in (0.01, 0.02, 0.1)]
_HIGH = [8, 9, *_NINES, *_REPEATS, *_CENTS]
_CODES = f"[{', '.join(map(str, [*_HIGH, *range(-7, 0), *(-code for code in _HIGH)]))}]::DOUBLE[]"

_FEWEST_AT_TOP, _LEAST_SHARE_AT_TOP = 5, 0.0005
_MANY_VALUES = 30


def refuse_codes(q: Queries) -> None:
    design, problems, flags = q.design, [], []
    for name in (design.wage, *q.predictors):
        if not is_quantity(q.types[name]) or name in design.categories:
            continue
        spikes, low, high = _spikes(q, name)
        if spikes:
            rows = in_words([f"{count(n, 'row')} of {plain(code, '')}" for code, n in spikes.items()])
            problems.append(f"{name!r} has {rows}, far from most of its values ({plain(low)} to {plain(high)})")
            flags.append(shlex.quote(f"{name}={','.join(plain(code, '') for code in spikes)}"))
    if problems:
        missing, keep = (" ".join(f"{flag} {given}" for given in flags) for flag in ("--missing", "--keep"))
        raise DuckclustError(
            f"{'; '.join(problems)}. If such values are codes for no answer, pass {missing}. If they are real, {keep}."
        )


def cautions(q: Queries) -> Iterator[str]:
    for variable in q.study.variables.values():
        if variable.looks_coded and variable.name != q.design.wage:
            yield (
                f"{variable.name} holds {variable.distinct} whole numbers that look like codes, so its slope has no "
                f"meaning. To give each code its own effect, pass --categories {shlex.quote(variable.name)}."
            )
        elif variable.holds == "number" and (n := _top_coded(q, variable)):
            harm = "flattens the slopes among the best paid" if variable.name == q.design.wage else "can bend its slope"
            heap = f"{n:,} rows ({per_cent(n / q.n)}) have its highest value, {plain(variable.high)}"
            yield f"{variable.name} looks top-coded: {heap}. That {harm}."
    wage = q.study.variables[q.design.wage]
    if not q.design.logged and _may_be_a_log(wage):
        yield f"{wage.name} only runs from {plain(wage.low)} to {plain(wage.high)}. If it is a log, pass --logged."


def _spikes(q: Queries, name: str) -> tuple[dict[float, int], float, float]:
    """The codes that stand apart, with their counts; and the first and last percentile of the other values."""
    dropped = " AND value > 0" if name == q.design.wage and not q.design.logged else ""
    values = f"""(SELECT *, round(value, 2) IN (SELECT unnest({_CODES})) AS coded
                  FROM (SELECT {identifier(name)}::DOUBLE AS value FROM source) WHERE isfinite(value){dropped})"""
    codes = dict(q.fetch(f"SELECT round(value, 2), count(*) FROM {values} WHERE coded GROUP BY 1 ORDER BY 1"))
    if not codes:
        return {}, 0, 0
    [(least, most, ends)] = q.fetch(
        f"SELECT min(value), max(value), quantile_disc(value, [0.01, 0.99]) FROM {values} WHERE NOT coded"
    )
    if least == most:  # With one other value, as in -1 and 1, nothing is far.
        return {}, 0, 0
    low, high = ends
    reach = max((high - low) / 4, 1)
    near = max(reach / 2, 1)
    spikes: dict[float, int] = {}
    real = {value for column, value in q.design.keep if column in (None, name)}
    for code in sorted(codes, key=abs):  # Outwards, so that a run of real values such as -1, -2, -3 holds together.
        is_far = code > high + reach if code > 0 else least >= 0 or code < low - reach
        if is_far and code not in real and (codes[code] > 1 or abs(code) > 2 * most or code < 0 <= least):
            [(neighbours,)] = q.fetch(
                f"SELECT count(*) FROM {values} WHERE NOT coded AND abs(value - {code}) <= {near}"
            )
            neighbours += sum(n for own, n in codes.items() if own in real and abs(own - code) <= near)
            if codes[code] > 2 * neighbours:
                spikes[code] = codes[code]
                continue
        real.add(code)
    return dict(sorted(spikes.items())), low, high


def _top_coded(q: Queries, variable: Variable) -> int:
    """The rows at the highest value, if they are far more than at any of the next few."""
    if variable.distinct < _MANY_VALUES:
        return 0
    column = identifier(variable.name)
    top, *below = (
        n for (n,) in q.fetch(f"SELECT count(*) FROM workers GROUP BY {column} ORDER BY {column} DESC LIMIT 6")
    )
    return top if top >= max(_FEWEST_AT_TOP, _LEAST_SHARE_AT_TOP * q.n) and top > 3 * max(below) else 0


def _may_be_a_log(wage: Variable) -> bool:
    """Wages are skewed to the right, and their logs are small and about symmetric."""
    return wage.high < 20 and not wage.whole and wage.high - wage.median < 1.5 * (wage.median - wage.low)
