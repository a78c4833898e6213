"""A valid call of every declared function and output, for the tests that hold for all of them."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from support import load, rows

from duckclust import sqltext
from duckclust.functions import FUNCTIONS
from duckclust.spec.function import Applied, Function, Labelled, Raw, Scored

# By parameter name. A new function needs an entry only for a new required parameter.
ARGUMENTS = {
    "source": "t",
    "k": 3,
    "max_k": 3,
    "features": ["x0", "x1"],
    "x": ["x0", "x1"],
    "y": "y",
    "target": "class",
    "label": "class",
    "a": "class",
    "b": "side",
    "split": "side",
    "id": "id",
    "min_cluster_size": 5,
    "resamples": 4,
    "merges": "t",
    "model": "t",
    "model_json": "{}",
    "table_name": "t",
}
OPTIONAL = {"k", "max_k", "features", "label", "id", "min_cluster_size", "resamples"}


@dataclass(frozen=True)
class Subject:
    function: Function
    output: str | None

    def __str__(self):
        return f"{self.function.name}-{self.output}"

    def takes(self, name):
        return any(param.name == name for param in self.function.params)

    @property
    def adds_to_rows(self):
        return isinstance(self.function.outputs[self.output], Scored | Labelled)

    def arguments(self, **changes):
        names = [p.name for p in self.function.params if p.required or p.name in OPTIONAL]
        given = {name: (ARGUMENTS | {"per": "part"})[name] for name in names}
        if len(self.function.outputs) > 1:
            given["output"] = self.output
        if self.output == "merges":
            del given["k"]
        return given | changes

    def call(self, **changes):
        listed = ", ".join(
            f"{sqltext.identifier(k)} := {sqltext.literal(v)}" for k, v in self.arguments(**changes).items()
        )
        return f"{self.function.name}({listed})"

    def run(self, con, **changes):
        """The result's rows as dicts; row results in order of id."""
        found = rows(con, f"FROM {self.call(**changes)}" + " ORDER BY 1" * self.adds_to_rows)
        return [dict(zip([d[0] for d in con.description], row, strict=True)) for row in found]


FITS = [Subject(f, name) for f in FUNCTIONS for name, out in f.outputs.items() if not isinstance(out, Applied | Raw)]


def each(subjects=FITS, taking=None):
    return pytest.mark.parametrize("subject", [s for s in subjects if not taking or s.takes(taking)], ids=str)


def fill(con, n=120, seed=0):
    """Three loose groups on a grid, so that there are ties and duplicates."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)
    x = np.rint(np.array([[10, 12], [25, 10], [18, 27]])[group] + rng.normal(0, 2.5, (n, 2)))
    others = {
        "y": np.rint(x @ [2, -1] + rng.normal(0, 4, n)),
        "class": np.array(["p", "q", "r"])[group],
        "side": rng.choice(["left", "right"], n),
        "part": rng.integers(2, size=n).astype(np.int16),
        "w": np.r_[1, rng.integers(1, 4, n - 1)],
    }
    load(con, x, id=np.arange(n), **others)
    con.execute("CREATE OR REPLACE TABLE t AS SELECT id, * EXCLUDE (id) FROM t")


def without(found, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in found]


def assert_close(found, expected, rel=1e-9):
    assert len(found) == len(expected)
    for row, other in zip(found, expected, strict=True):
        assert list(row) == list(other)
        for name, value in row.items():
            numeric = isinstance(value[0] if isinstance(value, list) else value, float) and other[name] is not None
            wanted = pytest.approx(other[name], rel=rel, abs=rel * 1e-2) if numeric else other[name]
            assert value == wanted, (name, row, other)


def has_nan(found):
    values = [item for row in found for v in row.values() for item in (v if isinstance(v, list) else [v])]
    return any(isinstance(value, float) and not math.isfinite(value) for value in values)
