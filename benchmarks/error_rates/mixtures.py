"""Simulates `regress_mixture` on synthetic wages: how often it finds regimes, and how often its intervals cover.

python -m benchmarks.error_rates.mixtures [WORDS] [--runs N]
"""

import argparse
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit

import duckclust
from benchmarks.error_rates.simulation import LEVEL

COVERAGE = 0.93, 0.97


@dataclass(frozen=True)
class Market:
    """`wage(rng, workers)` gives the log wages. `truth` has each class's intercept and slopes, the largest first."""

    name: str
    wage: Callable[..., np.ndarray]
    n: int = 2000
    options: str = ""
    waves: int = 1
    truth: tuple[tuple[float, ...], ...] = ()
    odds: tuple[float, ...] = ()  # The second class's class equation.

    def draw(self, rng) -> dict:
        people = self.n // self.waves
        person = np.arange(people).repeat(self.waves)
        workers = {
            "person": person,
            "education": np.clip(np.round(rng.normal(13.5, 2.6, people)), 6, 21)[person],
            "experience": rng.uniform(0, 40, len(person)),
            "urban": (rng.random(people) < 0.5)[person] * 1.0,
            "w": rng.lognormal(0, 0.6, people)[person],
        }
        return workers | {"y": self.wage(rng, workers)}

    def results(self, con, runs: int, seed: int, columns: str, options: str) -> np.ndarray:
        """Those of all runs, as (runs, rows, columns)."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        call = f"regress_mixture('t', 'y', ['education', 'experience']{self.options}{options})"
        found = []
        for _ in range(runs):
            con.register("t", pa.table(self.draw(rng)))
            found.append(con.execute(f"SELECT {columns} FROM {call}").fetchall())
        return np.array(found, float)


def _line(d):
    return 1 + 0.09 * d["education"] + 0.01 * d["experience"]


def _normal(rng, d):
    return rng.normal(0, 0.4, len(d["w"]))


def _fat(rng, d):
    return 0.3 * rng.standard_t(3, len(d["w"]))


def _skewed(rng, d):
    return 0.3 * rng.gamma(2, 1, len(d["w"]))


def _one(errors=_normal, mean=_line, spread=lambda d: 1.0):
    return lambda rng, d: mean(d) + spread(d) * errors(rng, d)


def _by_person(draws, d):
    return draws[d["person"]]


def _growing(d):
    return (d["education"] - 5) / 8


def _mincer(d):
    return 0.08 * d["education"] + 0.07 * d["experience"] - 0.0012 * d["experience"] ** 2


def _regimes(truth, shares=(0.6, 0.4), sigmas=(0.3, 0.3), errors=lambda rng, d: _normal(rng, d) / 0.4, odds=()):
    def wage(rng, d):
        uniform = _by_person(rng.random(len(d["w"])), d)
        own = 1 * (uniform < expit(odds[0] + odds[1] * d["urban"])) if odds else np.cumsum(shares).searchsorted(uniform)
        a, b, c = np.array(truth)[own].T
        return a + b * d["education"] + c * d["experience"] + np.array(sigmas)[own] * errors(rng, d)

    return wage


def _planted(name, truth, n=2000, options="", waves=1, **how):
    return Market(name, _regimes(truth, **how), n, options, waves, truth, how.get("odds", ()))


_PANEL = {"options": ", unit := 'person'", "waves": 5}
_WEIGHTED = ", weights := 'w'"
_APART, _CROSSING = ((1.0, 0.12, 0.01), (1.5, 0.0, 0.01)), ((1.0, 0.12, 0.01), (2.2, 0.0, 0.01))

ONE_EQUATION = [
    Market("Normal errors", _one()),
    Market("Normal errors, 200 rows", _one(), 200),
    Market("Normal errors, k forced to 2", _one(), 500, ", 2"),
    Market("Fat tails (t, 3 df)", _one(_fat)),
    Market("Fat tails, 300 rows", _one(_fat), 300),
    Market("Fat tails, weighted", _one(_fat), options=_WEIGHTED),
    Market("Skewed (gamma)", _one(_skewed)),
    Market("Skewed (lognormal)", _one(lambda rng, d: 0.3 * rng.lognormal(0, 0.8, len(d["w"])))),
    Market("Two levels, equal slopes", _regimes(((1.0, 0.09, 0.01), (2.0, 0.09, 0.01)))),
    Market("Spread grows with education", _one(spread=_growing)),
    Market("Spread in proportion to experience", _one(spread=lambda d: d["experience"] / 20)),
    Market("Spread grows from the middle", _one(spread=lambda d: 0.1 + np.abs(d["experience"] - 20) / 10)),
    Market("Spread differs by an omitted flag", _one(spread=lambda d: 0.5 + d["urban"])),
    Market("Skewed, and spread grows", _one(_skewed, spread=_growing)),
    Market("Fat tails, and spread grows", _one(_fat, spread=_growing)),
    Market(
        "Two levels, and spread grows",
        _one(lambda rng, d: 1.5 * (rng.random(len(d["w"])) < 0.4) + _growing(d) * _normal(rng, d)),
    ),
    Market("Wages in levels", lambda rng, d: np.exp(_one()(rng, d))),
    Market("A Mincer curve, fitted as a line", _one(mean=_mincer)),
    Market("A saturating curve", _one(mean=lambda d: _line(d) + 1.5 * (1 - np.exp(-d["experience"] / 4)))),
    Market("A step at 16 years of school", _one(mean=lambda d: _line(d) + 0.8 * (d["education"] >= 16))),
    Market("An interaction", _one(mean=lambda d: 0.004 * d["education"] * d["experience"])),
    Market("Wages in whole dollars", lambda rng, d: np.log(np.round(np.exp(_one()(rng, d))))),
    Market("A minimum wage", lambda rng, d: np.maximum(_one()(rng, d), 1.9)),
    Market("A top code", lambda rng, d: np.minimum(_one()(rng, d), 3.2)),
    Market("A panel with person effects", _one(lambda rng, d: _by_person(_normal(rng, d), d) + _fat(rng, d)), **_PANEL),
]

REGIMES = [
    _planted("Two markets", _APART),
    _planted("Two markets, 500 rows", _APART, 500),
    _planted("Two markets that cross", _CROSSING),
    _planted("Two markets, weighted", _APART, options=_WEIGHTED),
    _planted(
        "Two markets, uniform errors",
        ((1.0, 0.12, 0.01), (0.2, 0.0, 0.01)),
        errors=lambda rng, d: rng.uniform(-1.7, 1.7, len(d["w"])),
    ),
    _planted("Two markets in a panel", _CROSSING, **_PANEL),
    _planted("Two markets with a class equation", _APART, options=", membership := 'urban'", odds=(-1.5, 1.5)),
    _planted("Three markets", (*_APART, (3.0, 0.06, 0.03)), shares=(0.5, 0.3, 0.2), sigmas=(0.3, 0.25, 0.35)),
]


def found_regimes(con, market: Market, runs: int, seed: int = 0) -> tuple[float, float]:
    """The shares of runs with several classes, and with different slopes too."""
    k, p_value = market.results(con, runs, seed, "k, p_equal_slopes", ", output := 'model'")[:, 0].T
    return float(np.mean(k > 1)), float(np.mean(p_value < LEVEL))


def covered(con, market: Market, runs: int, seed: int = 0) -> np.ndarray:
    """For each coefficient, the share of runs whose 95% interval holds it."""
    shares = []
    for output, truth in {"terms": np.ravel(market.truth), "membership": np.array(market.odds)}.items():
        if len(truth):
            options = f", k := {len(market.truth)}, output := '{output}'"
            found = market.results(con, runs, seed, "conf_low, conf_high", options)
            shares += list(((found[..., 0] <= truth) & (truth <= found[..., 1])).mean(axis=0))
    return np.array(shares)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the markets whose names have all of these")
    parser.add_argument("--runs", type=int, default=100, help="with one equation")
    parser.add_argument("--power-runs", type=int, default=30)
    parser.add_argument("--coverage-runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    args, con, missed = parser.parse_args(), duckclust.connect(), False

    def chosen(markets: list[Market]) -> list[Market]:
        return [market for market in markets if all(word in market.name for word in args.words)]

    print("| One equation | k > 1 | And `p_equal_slopes` < 0.05 |\n|---|--:|--:|")
    for market in chosen(ONE_EQUATION) if args.runs else []:
        several, differ = found_regimes(con, market, args.runs, args.seed)
        missed |= differ > LEVEL
        print(f"| {market.name} | {several:.0%} | {differ:.1%} |", flush=True)
    print("\n| Regimes | Found | 95% intervals cover | Least and most, by term |\n|---|--:|--:|--:|")
    for market in chosen(REGIMES) if args.coverage_runs else []:
        power = found_regimes(con, market, args.power_runs, args.seed)[1]
        shares = covered(con, market, args.coverage_runs, args.seed)
        missed |= not COVERAGE[0] <= shares.mean() <= COVERAGE[1]
        print(
            f"| {market.name} | {power:.0%} | {shares.mean():.1%} | {shares.min():.1%}, {shares.max():.1%} |",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
