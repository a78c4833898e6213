"""Many small groups, of equal or of skewed sizes."""

import numpy as np

from benchmarks.harness import Case, Data, Peer

EVEN = "UPDATE t SET g = rowid * 7919 % 50000"
SKEWED = "UPDATE t SET g = if(rowid < 400000, rowid % 50000, floor(50000 ** (hash(rowid) / 2 ** 64)))"
DATA = Data("blobs", 1_000_000, 4, 8, ("y", "g"))
AMOUNTS = Data("blobs", 1_000_000, 1, 8, ("w", "g"))


def least_squares(peer: Peer, mode: str):
    import polars as pl
    import polars_ols  # noqa: F401  It adds the namespace.

    return pl.col("y").least_squares.ols(*peer.data.features, add_intercept=True, mode=mode)


def polars_terms(peer: Peer):
    frame, columns = peer.con.sql("FROM t").pl(), ["coefficients", "standard_errors", "t_values", "p_values"]
    with peer.fitting():
        found = frame.group_by("g").agg(least_squares(peer, "statistics")).unnest("statistics").sort("g")
        found = found.select("g", *columns).explode(columns)
    peer.hand_back(per_row=False, **{name: found[name].to_arrow() for name in found.columns})
    return found["coefficients"].to_numpy().reshape(-1, peer.data.d + 1)


def polars_rows(peer: Peer):
    frame = peer.con.sql("FROM t").pl()
    with peer.fitting():
        fitted = frame.select(least_squares(peer, "predictions").over("g")).to_series().to_numpy()
    peer.hand_back(fitted=fitted, residual=frame["y"].to_numpy() - fitted)
    return fitted


def pandas_standardized(peer: Peer):
    frame, features = peer.con.sql(f"SELECT g, {', '.join(peer.data.features)} FROM t").df(), peer.data.features
    with peer.fitting():
        groups = frame.groupby("g", sort=False)[features]
        found = (frame[features] - groups.transform("mean")) / groups.transform("std", ddof=0)
    peer.hand_back(**{f"z{name}": found[name].to_numpy() for name in features})
    return found["x0"].to_numpy()


def polars_profile(peer: Peer):
    import polars as pl

    frame, features = peer.con.sql(f"SELECT g, {', '.join(peer.data.features)} FROM t").pl(), peer.data.features
    with peer.fitting():
        kinds = "count", "mean", "std", "median"
        wide = frame.group_by("g").agg(getattr(pl.col(features), kind)().name.suffix(kind) for kind in kinds).sort("g")
        found = pl.concat(
            wide.select(
                "g",
                *(pl.col(name + kind).alias(kind) for kind in kinds),
                feature=pl.lit(name),
                std_diff=(pl.col(name + "mean") - frame[name].mean()) / frame[name].std(0),
            )
            for name in features
        ).sort("g", maintain_order=True)
    peer.hand_back(per_row=False, **{name: found[name].to_arrow() for name in found.columns})
    return found["median"].to_numpy()


def polars_inequality(peer: Peer):
    import polars as pl

    frame, y = peer.con.sql("SELECT g, w FROM t").pl(), pl.col("w")
    with peer.fitting():
        ranked = frame.sort("w").with_columns(log=y.log(), rank=pl.int_range(pl.len()).over("g") + 0.5)
        ranked = ranked.with_columns(by_log=y * pl.col("log"), by_rank=y * pl.col("rank"))
        means = pl.col("w", "log", "by_log", "by_rank").mean()
        sums = ranked.group_by("g").agg(pl.len(), means, p90_p10=y.quantile(0.9, "linear") / y.quantile(0.1, "linear"))
        gini = 2 * pl.col("by_rank") / y / pl.col("len") - 1
        theil, mld = pl.col("by_log") / y - y.log(), y.log() - pl.col("log")
        found = sums.select("g", "p90_p10", gini=gini, theil=theil, mld=mld).sort("g")
    peer.hand_back(per_row=False, **{name: found[name].to_arrow() for name in found.columns})
    return found["gini"].to_numpy()


def polars_models(peer: Peer):
    frame = peer.con.sql("FROM t").pl()
    with peer.fitting():
        found = frame.group_by("g").agg(least_squares(peer, "statistics")).unnest("statistics").sort("g")
    peer.hand_back(per_row=False, **{name: found[name].to_arrow() for name in ("g", "r2", "mse", "coefficients")})
    return found["r2"].to_numpy()


def numpy_pca(peer: Peer):
    x, g = peer.fetch("g")
    with peer.fitting():
        n, columns = np.bincount(g)[:, None], np.ascontiguousarray(x.T)
        mean = np.column_stack([np.bincount(g, own) for own in columns]) / n
        covariance = np.empty((len(n), peer.data.d, peer.data.d))
        for a, b in zip(*np.tril_indices(peer.data.d), strict=True):
            covariance[:, a, b] = np.bincount(g, columns[a] * columns[b]) / n[:, 0] - mean[:, a] * mean[:, b]
        sd = np.sqrt(np.einsum("gii->gi", covariance))[..., None]
        axes = np.linalg.eigh(covariance / sd / sd.mT)[1][..., :-3:-1] / sd
        found = np.einsum("ni,nij->jn", x - mean[g], axes[g])
    peer.hand_back(pc1=found[0], pc2=found[1])
    return found[0]


def same_size(column: str):
    """An axis has no sign."""
    return lambda ours, theirs: f"differs by {np.abs(np.abs(ours.fetchnumpy()[column]) - np.abs(theirs)).max():.0e}"


def same_slopes(ours, theirs) -> str:
    slopes = ours.fetchnumpy()["estimate"].reshape(theirs.shape)[:, 1:]
    return f"slopes differ by {np.abs(slopes - theirs[:, :-1]).max():.0e}"


def same_fitted(ours, theirs) -> str:
    return f"differs by {np.abs(ours.fetchnumpy()['fitted'] - theirs).max():.0e}"


TERMS = "regress('t', 'y', {features}, per := 'g')"
ROWS = "regress('t', 'y', {features}, per := 'g', output := 'rows')"
MODELS = "regress('t', 'y', {features}, per := 'g', output := 'model')"
SCALED = "standardize('t', {features}, per := 'g')"
PROFILE = "cluster_profile('t', {features}, 'g')"
INEQUALITY = "inequality('t', 'w', per := 'g')"
PCA = "pca('t', 2, {features}, per := 'g')"
CASES = [
    Case("regress, 50,000 groups", DATA, TERMS, "polars-ols", polars_terms, same_slopes, 10, EVEN),
    Case("regress, 50,000 skewed groups", DATA, TERMS, "polars-ols", polars_terms, same_slopes, setup=SKEWED),
    Case("regress, rows of 50,000 groups", DATA, ROWS, "polars-ols", polars_rows, same_fitted, setup=EVEN),
    Case(
        "regress, models of 50,000 groups",
        DATA,
        MODELS,
        "polars-ols",
        polars_models,
        same_size("r_squared"),
        setup=EVEN,
    ),
    Case("standardize, 50,000 groups", DATA, SCALED, "pandas", pandas_standardized, same_size("x0"), setup=EVEN),
    Case("cluster_profile, 50,000 labels", DATA, PROFILE, "Polars", polars_profile, same_size("median"), setup=EVEN),
    Case(
        "inequality, 50,000 skewed groups",
        AMOUNTS,
        INEQUALITY,
        "Polars",
        polars_inequality,
        same_size("gini"),
        setup=SKEWED,
    ),
    Case("pca, 50,000 groups", DATA, PCA, "NumPy", numpy_pca, same_size("pc1"), setup=EVEN),
]
