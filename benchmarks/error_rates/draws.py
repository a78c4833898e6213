"""Synthetic tables. Each maker takes a generator and the true effect, which is 0 under the null, and gives columns."""

import numpy as np
from scipy import special

import duckclust

ERRORS = {  # Each has mean 0 and variance 1.
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.exponential(size=n) - 1,
    "fat": lambda rng, n: rng.standard_t(3, n) / np.sqrt(3),
}


def unequal(rng, n: int, k: int, spread: float) -> np.ndarray:
    """Codes below k whose shares are log-normal. With a spread of 1, the sizes are like those of the US states."""
    shares = np.exp(spread * special.ndtri((np.arange(k) + 0.5) / k))
    return rng.choice(k, n, p=shares / shares.sum())


def named(prefix: str, codes: np.ndarray) -> np.ndarray:
    return np.char.add(prefix, codes.astype(str))


def job(rng, effect: float, women: int, men: int, errors="normal", spread=1.0, weights=0.0) -> dict:
    """Pay in one job. `spread` is the women's deviation over the men's, and `weights` that of the log weights."""
    n = women + men
    female, x = np.arange(n) < women, rng.normal(size=n)
    y = 0.5 * x + effect * female + ERRORS[errors](rng, n) * np.where(female, spread, 1.0)
    return {"y": y, "x": x, "female": female, "w": rng.lognormal(0, weights, n)}


def heaped(rng, effect: float) -> dict:
    """`job`, with pay rounded to a quarter of its deviation."""
    table = job(rng, effect, 200, 200)
    return table | {"y": np.round(4 * table["y"] + rng.random()) / 4}


def states(rng, effect: float, treated: int, k=30, n=600, spread=0.0) -> dict:
    """A policy in some states, each of which has a shock of its own."""
    state = np.r_[np.arange(k), unequal(rng, n - k, k, spread)]
    policy, x = rng.permutation(k)[state] < treated, rng.normal(size=n)
    y = 0.5 * x + effect * policy + 0.5 * rng.normal(size=k)[state] + rng.normal(size=n)
    return {"y": y, "x": x, "policy": policy, "female": rng.random(n) < 0.2 + 0.6 * rng.random(k)[state], "c": state}


def dominant(rng, effect: float, large, treated=10, shock=1.0, small=10, k=30) -> dict:
    """`states`, where the first few have these `large` numbers of rows. The policy is in the first `treated`."""
    state = np.repeat(np.arange(k), [*large, *[small] * (k - len(large))])
    policy, x = state < treated, rng.normal(size=len(state))
    y = 0.5 * x + effect * policy + shock * rng.normal(size=k)[state] + rng.normal(size=len(state))
    return {"y": y, "x": x, "policy": policy, "female": policy, "c": state, "w": np.where(state == 0, 30.0, 1.0)}


def reform(rng, effect: float, large) -> dict:
    """`dominant` in two years, with new shocks in each. The policy comes in the second."""
    table, year = _stacked([dominant(rng, 0.0, large), dominant(rng, effect, large)])
    return table | {"year": year, "policy": table["policy"] & (year == 1)}


def regions(rng, effect: float, large, shared=False, groups=2) -> dict:
    """Groups, each like `dominant`. They have the same states if those are `shared`, but other shocks."""
    table, g = _stacked([dominant(rng, effect * (g == 0), large) for g in range(groups)])
    return table | {"g": g, "c": table["c"] + (0 if shared else 100 * g)}


def _stacked(tables: list[dict]) -> tuple[dict, np.ndarray]:
    """As one table, and which of them each row is from."""
    whole = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
    return whole, np.repeat(np.arange(len(tables)), [len(table["y"]) for table in tables])


def industries(rng, effect: float, shock=1.0, tilt=0.0) -> dict:
    """Twelve industries, two with half of the rows. They differ in schooling x0, and by `tilt` in its return."""
    c = np.repeat(np.arange(12), [280, 220, 110, 90, 70, 60, 50, 40, 30, 25, 15, 10])
    (schooling, level, slope), (x0, x1, noise) = rng.normal(size=(3, 12))[:, c], rng.normal(size=(3, len(c)))
    x0 += schooling / 2
    return {"y": (effect + tilt * slope) * x0 + x1 + shock * level + noise, "x0": x0, "x1": x1, "c": c}


def gendered(rng, effect: float, **options) -> dict:
    """`states` with no policy, and a gap between the sexes."""
    table = states(rng, 0.0, 0, **options)
    return table | {"y": table["y"] + effect * table["female"]}


def plants(rng, effect: float) -> dict:
    plant, x = np.arange(200) % 10, rng.normal(size=200)
    y = 0.5 * x + effect * (plant == 1) + rng.normal(size=200)
    return {"y": y, "x": x, "plant": named("p", plant), "c": plant}


def slopes(rng, effect: float, sizes, p=3, errors="normal", fan=False, noisy=1.0, weights=0.0) -> dict:
    """Groups with one equation, but for the slope of x0 in every third from the first, whose noise is `noisy` times
    the others'.

    With `fan`, the regressors are log-normal and the noise grows with x0.
    """
    g = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.lognormal(0, 0.5, (p, len(g))) if fan else rng.normal(size=(p, len(g)))
    noise = ERRORS[errors](rng, len(g)) * np.where(g % 3 == 0, noisy, 1.0) * (x[0] if fan else 1.0)
    y = g + 0.3 * x.sum(axis=0) + effect * x[0] * (g % 3 == 0) + noise
    return {"y": y, "g": g, "w": rng.lognormal(0, weights, len(g))} | {f"x{j}": x[j] for j in range(p)}


def levels(rng, effect: float, k: int, rarity=0.0, **options) -> dict:
    """`slopes`, with an occupation of k levels. `c` makes each row a cluster."""
    table = slopes(rng, effect, p=1, **options)
    level = unequal(rng, len(table["y"]), k, rarity)
    return table | {"y": table["y"] + level / k, "job": named("j", level), "c": np.arange(len(level))}


def rare(rng, effect: float, rows: int, noisy: float) -> dict:
    """`slopes`, with a flag that half of one group has, and a few noisy rows of the other."""
    table, place = slopes(rng, effect, [100, 100], p=1), np.arange(200)
    few = place < rows
    return table | {"y": table["y"] + noisy * few * rng.normal(size=200), "x1": few | (place >= 150)}


def clustered(rng, effect: float, k: int, spread=0.0, nested=False, **options) -> dict:
    """`slopes` in k clusters, which shift the regressors, the outcome and the last slope. Groups share them unless
    they are `nested`."""
    table = slopes(rng, 0.0, **options)
    g, names = table["g"], [name for name in table if name.startswith("x")]
    c = unequal(rng, len(g), k, spread) + (k * g if nested else 0)
    shifts = 0.5 * rng.normal(size=(len(names), c.max() + 1))[:, c]
    table |= {name: table[name] + shift for name, shift in zip(names, shifts, strict=True)}
    common, own, tilt = 0.4 * rng.normal(size=(3, c.max() + 1, g.max() + 1))
    shocks = common[c, 0] + own[c, g] + 0.5 * tilt[c, g] * table[names[-1]]
    return table | {"y": table["y"] + 0.3 * shifts.sum(axis=0) + shocks + effect * table["x0"] * (g == 0), "c": c}


def survey(rng, effect: float, n=6000) -> dict:
    """Like a labour force survey: 51 unequal states, minorities that live mostly in a few, and weights by state."""
    state = unequal(rng, n, 51, 0.7)
    odds = (np.array([0.68, 0.14, 0.1, 0.08]) * rng.lognormal(0, [0, 1.1, 1.1, 0.9], (51, 4)))[state]
    g = (rng.random((n, 1)) * odds.sum(axis=1, keepdims=True) > odds.cumsum(axis=1)).sum(axis=1)
    education, female = rng.choice(5, n, p=[0.08, 0.27, 0.27, 0.24, 0.14]), rng.random(n) < 0.49
    level, tilt = rng.normal(0, [[0.1], [0.02]], (2, 51))[:, state]
    noise = ERRORS["fat"](rng, n) * (0.4 + 0.05 * education)
    y = level + (0.2 + tilt) * education - female * (0.2 + effect * (g == 1)) + noise
    w = np.exp(0.7 * special.ndtri((state + 0.5) / 51)) * rng.lognormal(0, 0.3, n)
    return {"y": y, "g": g, "education": named("e", education), "female": female, "w": w, "c": state}


def workers(rng, effect: float, n=5000) -> dict:
    """One log-wage equation, with noise that grows with education. `effect` adds to the return past 14 years."""
    education = np.clip(np.rint(rng.normal(13.5, 2.5, n)), 6, 21)
    experience = np.clip(np.rint(rng.gamma(3, 6, n)), 0, 48)
    tenure = np.rint(experience * rng.beta(1.5, 2.5, n))
    male, regular = rng.random(n) < 0.52, rng.random(n) < 0.7
    y = 1.2 + 0.1 * education + 0.012 * experience + 0.005 * tenure + 0.2 * male + 0.1 * regular
    y += effect * np.maximum(education - 14, 0) + rng.normal(0, 0.3 + 0.015 * education)
    table = {"y": y, "wage": np.exp(y), "education": education, "experience": experience, "tenure": tenure}
    return table | {"sex": np.where(male, "male", "female"), "regular": regular, "w": rng.lognormal(7, 0.5, n)}


def panel(rng, effect: float, units: int, years: int, seen=1.0, treated=0, shocks=0.0, groups=1) -> dict:
    """Units `c` with effects of their own, each `seen` in that share of the years. The noise grows with x0.

    If some are `treated`, x0 is a policy that they have from the middle year. `shocks` scales a random walk for each.
    """
    c, year = np.nonzero(rng.random((units * groups, years)) < seen)
    own, (x0, x1), g = rng.normal(size=units * groups)[c], rng.normal(size=(2, len(c))), c // units
    x0 = 1.0 * ((c % units < treated) & (year >= years // 2)) if treated else x0 + own / 2
    walk = shocks * rng.normal(size=(units * groups, years)).cumsum(axis=1)[c, year]
    y = own + year / 2 + x1 + effect * x0 * (g == 0) + walk + rng.normal(size=len(c)) * np.sqrt(1 + x0**2)
    return {"y": y, "x0": x0, "x1": x1, "c": c, "year": year, "g": g}


def fanned(rng, effect: float, units: int, years: int, seen=1.0, groups=1, weights=0.0) -> dict:
    """`panel`, with errors in proportion to a log-normal x0."""
    c, year = np.nonzero(rng.random((units * groups, years)) < seen)
    x0, x1, g = rng.lognormal(size=len(c)), rng.normal(size=len(c)), c // units
    y = rng.normal(size=units * groups)[c] + x1 + effect * x0 * (g == 0) + x0 * rng.normal(size=len(c))
    return {"y": y, "x0": x0, "x1": x1, "c": c, "year": year, "g": g, "w": rng.lognormal(0, weights, len(c))}


def movers(rng, effect: float, workers=250, firms=30, years=4) -> dict:
    """Each year a fifth of the workers move. x0 belongs to the firm `c`, so only their moves show its effect."""
    worker, year = np.divmod(np.arange(workers * years), years)
    spell = np.cumsum((year == 0) | (rng.random(len(year)) < 0.2))
    c = unequal(rng, spell[-1] + 1, firms, 0.5)[spell]
    x0, premium = rng.normal(size=(2, firms))[:, c]
    y = effect * x0 + 0.1 * premium + rng.normal(size=workers)[worker] + rng.normal(size=len(c))
    return {"y": y, "x0": x0, "worker": worker, "c": c}


def in_levels(rng, effect: float) -> dict:
    """`workers`. With an effect the outcome is the wage itself, whose slopes do differ between rich and poor."""
    table = workers(rng, 0.0)
    return table | {"y": table["wage"]} if effect else table


def three_segments(rng, effect: float, n=1000) -> dict:
    """`workers` or, with an effect, `sample_wages`."""
    if not effect:
        return workers(rng, 0.0, n)
    with duckclust.connect() as con:
        return con.sql(f"SELECT *, ln(wage) AS y FROM sample_wages({n}, {rng.integers(1 << 31)})").fetchnumpy()
