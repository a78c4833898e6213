import numpy as np

from benchmarks.harness import Case, Data, Peer


def statsmodels_quantile(peer: Peer):
    from statsmodels.api import QuantReg

    grouped = "g" in peer.data.extras
    x, y, *groups = peer.fetch("y", *["g"] if grouped else [])
    with peer.fitting():
        x = np.c_[np.ones(len(x)), x]
        parts = [groups[0] == g for g in np.unique(groups[0])] if grouped else [slice(None)]
        fits = [QuantReg(y[own], x[own]).fit(0.5) for own in parts]
        results = np.hstack([[fit.params, fit.bse, fit.pvalues, *fit.conf_int().T] for fit in fits])
    peer.hand_back(per_row=False, **dict(zip(("estimate", "se", "p", "low", "high"), results, strict=True)))
    return results[:2]


def same_estimates(ours, theirs) -> str:
    """statsmodels stops near the minimum, not at it."""
    estimate, error = theirs
    return f"estimates differ by {np.abs((ours.fetchnumpy()['estimate'] - estimate) / error).max():.0e} errors"


def quantile(data: Data, target: float, groups: int = 0) -> Case:
    per = ", per := 'g'" if groups else ""
    setup = f"UPDATE t SET g = rowid % {groups}" if groups else ""
    call = f"regress_quantile('t', 'y', {{features}}{per})"
    job = f"regress_quantile, {groups} groups" if groups else "regress_quantile"
    return Case(job, data, call, "statsmodels", statsmodels_quantile, same_estimates, target, setup)


CASES = [
    *(quantile(Data(kind, 500_000, 8, 8, ("y",)), 12) for kind in ("blobs", "wages")),
    quantile(Data("wages", 1_000, 8, 8, ("y",)), 1),
    quantile(Data("wages", 50_000, 4, 8, ("y", "g")), 2, groups=500),
]
