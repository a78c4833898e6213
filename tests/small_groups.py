"""A synthetic table of many small groups, with all that can go wrong in one."""

import numpy as np
import pandas as pd
from contract import assert_close
from support import records

from duckclust.engine import grouping


def small_groups(seed=0, groups=90):
    """Sizes run from 1 to past the most for a bundle. Rows are tied and repeated, and some levels are rare."""
    rng = np.random.default_rng(seed)
    sizes = np.append(np.exp(rng.uniform(0, 4.5, groups - 2)).astype(int), [300, 2100])
    g = rng.permutation(np.repeat(np.arange(groups), sizes))
    n = len(g)
    a, b = rng.normal(size=n) + 2000, rng.integers(8, 18, n).astype(float)
    b = np.where(g % 7 == 0, 12.0, np.where(g % 7 == 1, 2 * a, b))  # Constant, and collinear.
    a[(g % 7 == 2) & (rng.random(n) < 0.03)] += 300  # Rows of great leverage.
    job = rng.choice(["clerk", "cook", "judge"], n, p=[0.2, 0.75, 0.05])
    y = np.where(g % 11 == 0, 5.0, np.round(a - 2000 + 0.1 * b + rng.normal(size=n), 1))
    w = np.where(rng.random(n) < 0.03, 0.0, rng.lognormal(size=n))
    table = pd.DataFrame({"g": g, "a": a, "b": b, "job": job, "y": y, "w": w})
    table.loc[(rng.random(n) < 0.03) | (g == 5), "a"] = np.nan
    table.loc[rng.random(n) < 0.01, "g"] = np.nan
    return pd.concat([table, table[::9]], ignore_index=True).reset_index(names="id")


def assert_as_one_by_one(con, query, monkeypatch, rel=1e-7):
    """Bundles give what each group gives alone, and the same bits in any order of the rows of `t`."""
    read, made = grouping.Gathered.bundles, []
    monkeypatch.setattr(grouping.Gathered, "bundles", lambda *args: made.append(1) or read(*args))
    together = records(con, query)
    assert made
    con.execute("CREATE OR REPLACE TABLE t AS FROM t ORDER BY hash(id)")
    with monkeypatch.context() as patch:
        patch.setattr(grouping, "_BUNDLE_CELLS", 1)
        assert records(con, query) == together
        patch.setattr(grouping, "FEWEST_BUNDLED", np.inf)
        assert_close(together, records(con, query), rel)
    return together
