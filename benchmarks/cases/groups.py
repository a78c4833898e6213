"""Many small groups, of equal or of skewed sizes."""

import numpy as np

from benchmarks.harness import Case, Data, Peer

EVEN = "UPDATE t SET g = rowid * 7919 % 50000"
SKEWED = "UPDATE t SET g = if(rowid < 400000, rowid % 50000, floor(50000 ** (hash(rowid) / 2 ** 64)))"
DATA = Data("blobs", 1_000_000, 4, 8, ("y", "g"))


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


def same_slopes(ours, theirs) -> str:
    slopes = ours.fetchnumpy()["estimate"].reshape(theirs.shape)[:, 1:]
    return f"slopes differ by {np.abs(slopes - theirs[:, :-1]).max():.0e}"


def same_fitted(ours, theirs) -> str:
    return f"differs by {np.abs(ours.fetchnumpy()['fitted'] - theirs).max():.0e}"


TERMS = "regress('t', 'y', {features}, per := 'g')"
ROWS = "regress('t', 'y', {features}, per := 'g', output := 'rows')"
CASES = [
    Case("regress, 50,000 groups", DATA, TERMS, "polars-ols", polars_terms, same_slopes, 10, EVEN),
    Case("regress, 50,000 skewed groups", DATA, TERMS, "polars-ols", polars_terms, same_slopes, setup=SKEWED),
    Case("regress, rows of 50,000 groups", DATA, ROWS, "polars-ols", polars_rows, same_fitted, setup=EVEN),
]
