"""Synthetic workers in firms, and their robust variances by brute force."""

import numpy as np
import pandas as pd
from support import frame

X = ["a", "b", "job"]


def workers(n, clusters, seed=0, levels=3):
    """Synthetic rows with unequal clusters, variances and weights."""
    rng = np.random.default_rng(seed)
    firm = (clusters * rng.random(n) ** 2).astype(int)
    data = pd.DataFrame({"a": rng.lognormal(size=n), "b": rng.integers(0, 4, n) + firm % 3, "firm": firm})
    data["job"] = [f"j{level:02}" for level in rng.permutation(n) % levels]
    data["y"] = data.b + rng.normal(size=clusters)[firm] + rng.normal(size=n) * np.sqrt(data.a)
    data["w"] = rng.lognormal(5, 0.8, n)
    return data


def matrix(data, x):
    columns = [pd.get_dummies(data[c], drop_first=True) if isinstance(data[c].iloc[0], str) else data[c] for c in x]
    return np.column_stack([np.ones(len(data)), *columns]).astype(float)


def spreads(data, x, weights=None, cluster=None):
    """The maps from the outcome to the estimates, and to each cluster's influences in CR2."""
    design, n = matrix(data, x), len(data)
    w = data[weights].to_numpy() if weights else np.ones(n)
    lever = np.linalg.pinv(design * np.sqrt(w)[:, None]) * np.sqrt(w)
    maker, found = np.eye(n) - design @ lever, []
    for own in data.groupby(cluster or np.arange(n)).indices.values():
        values, vectors = np.linalg.eigh(maker[own] @ maker[own].T)
        spread = lever[:, own] @ vectors / np.sqrt(np.where(values > 1e-11, values, np.inf)) @ vectors.T @ maker[own]
        found.append(spread)
    return lever, np.array(found)


def brute_force(data, x, weights=None, cluster=None):
    """The covariance and the degrees of freedom, from n by n matrices."""
    _, by_cluster = spreads(data, x, weights, cluster)
    influences, products = by_cluster @ data.y.to_numpy(), [own @ own.T for own in by_cluster.transpose(1, 0, 2)]
    return influences.T @ influences, np.array([own.trace() ** 2 / (own**2).sum() for own in products])


def regress(con, data, x, weights=None, cluster=None, more=""):
    con.register("t", data)
    options = (f", weights := '{weights}'" if weights else "") + (f", se_cluster := {cluster!r}" if cluster else "")
    return frame(con, f"FROM regress('t', 'y', {x}{options}{more})")
