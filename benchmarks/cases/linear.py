import numpy as np

from benchmarks.harness import Case, Data, Peer


def sklearn_lda(peer: Peer):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    x, labels = peer.fetch("label")
    with peer.fitting():
        axes = LinearDiscriminantAnalysis(solver="eigen", n_components=2).fit_transform(x, labels)
    peer.hand_back(ld1=axes[:, 0], ld2=axes[:, 1])
    return axes[:, 0]


def same_axis(name: str):
    return lambda ours, theirs: f"1 - r = {1 - abs(np.corrcoef(ours.fetchnumpy()[name], theirs)[0, 1]):.0e}"


def sklearn_scaler(peer: Peer):
    from sklearn.preprocessing import StandardScaler

    [x] = peer.fetch()
    with peer.fitting():
        z = StandardScaler(copy=False).fit_transform(x)
    peer.hand_back(per_row=False, **{name: z[:, j] for j, name in enumerate(peer.data.features)})
    return z[:, 0]


def pyfixest_regress(peer: Peer):
    import pyfixest

    frame, weights = peer.con.sql("FROM t").df(), "w" if "w" in peer.data.extras else None
    formula = f"y ~ {' + '.join(peer.data.features + ['job'] * ('job' in peer.data.extras))}"
    groups = [rows for _, rows in frame.groupby("g")] if "g" in peer.data.extras else [frame]
    with peer.fitting():
        options = {"vcov": "HC1", "weights": weights, "lean": True, "copy_data": False, "store_data": False}
        fits = [pyfixest.feols(formula, rows, **options) for rows in groups]
    peer.hand_back(
        per_row=False, estimate=np.concatenate([f.coef() for f in fits]), se=np.concatenate([f.se() for f in fits])
    )
    return np.concatenate([f.se() for f in fits])


def pyfixest_absorbing(peer: Peer):
    import pyfixest

    frame, formula = peer.con.sql("FROM t").df(), f"y ~ {' + '.join(peer.data.features)} | g"
    with peer.fitting():
        fit = pyfixest.feols(formula, frame, vcov="HC1", lean=True, copy_data=False, store_data=False)
    peer.hand_back(per_row=False, estimate=fit.coef().to_numpy(), se=fit.se().to_numpy())
    return fit.se().to_numpy()


def statsmodels_regress(peer: Peer):
    from statsmodels.api import OLS

    x, y = peer.fetch("y")
    with peer.fitting():
        fit = OLS(y, np.c_[np.ones(len(x)), x]).fit(cov_type="HC1", use_t=True)
        low, high = fit.conf_int().T
    peer.hand_back(per_row=False, estimate=fit.params, se=fit.bse, p=fit.pvalues, low=low, high=high)
    return fit.bse


def same_errors(ours, theirs) -> str:
    return f"errors differ by {np.abs(ours.fetchnumpy()['std_error'] / theirs - 1).max():.0e}"


def pandas_profile(peer: Peer):
    frame = peer.con.sql("FROM t").df()
    with peer.fitting():
        found = frame.groupby("label").agg(["mean", "std", "median"])
        overall = frame.agg(["mean", "std"])
    peer.hand_back(per_row=False, value=np.r_[found.to_numpy().ravel(), overall.to_numpy().ravel()])


def lda(kind: str, n: int, target: float) -> Case:
    data = Data(kind, n, 12, 3, ("label",))
    return Case("lda", data, "lda('t', 'label', {features})", "scikit-learn", sklearn_lda, same_axis("ld1"), target)


def regress(data: Data, options: str, target: float, x: str = "{features}") -> Case:
    job = "regress, hc1" if "hc1" in options else "regress"
    return Case(job, data, f"regress('t', 'y', {x}{options})", "pyfixest", pyfixest_regress, same_errors, target)


def many_levels(title: str, level: str) -> Case:
    return Case(
        f"regress, {title}",
        Data("wages", 1_000_000, 2, 8, ("y", "g")),
        "regress('t', 'y', ['x0', 'x1', 'g'], categorical := ['g'])",
        "pyfixest, absorbing them",
        pyfixest_absorbing,
        lambda ours, theirs: same_errors(ours.filter("term IN ('x0', 'x1')"), theirs),
        1,
        f"UPDATE t SET g = {level}",
    )


HC1 = ", se := 'hc1'"  # What the peers give. Our default does more, and its errors differ a little.
SIZES = ((1_000, 1), (100_000, 2), (1_000_000, 2))
CASES = [
    *(lda("blobs", n, target) for n, target in SIZES),
    lda("wages", 1_000_000, 2),
    *(
        regress(Data(kind, 5_000_000, 12, 8, ("y", "g")), f", per := 'g'{se}", target)
        for kind in ("blobs", "wages")
        for se, target in ((HC1, 6), ("", 3))
    ),
    regress(Data("wages", 100_000, 32, 8, ("y",)), HC1, 2),
    regress(Data("wages", 1_000_000, 2, 8, ("y", "w", "job")), f", weights := 'w'{HC1}", 2, "['x0', 'x1', 'job']"),
    many_levels("500 levels", "rowid % 500"),
    many_levels("400 unequal levels", "floor(401 ** (hash(rowid) / 2 ** 64))"),
    *(
        Case(
            "regress",
            Data("wages", n, 8, 8, ("y",)),
            "regress('t', 'y', {features})",
            "statsmodels",
            statsmodels_regress,
            same_errors,
            target,
        )
        for n, target in SIZES[:2]
    ),
    *(
        Case(
            "standardize",
            Data("blobs", n, 8),
            "standardize('t', {features})",
            "scikit-learn",
            sklearn_scaler,
            same_axis("x0"),
            target,
        )
        for n, target in (*SIZES[:2], (1_000_000, 2.5))
    ),
    *(
        Case(
            "cluster_profile",
            Data("wages", n, 8, 5, ("label",)),
            "cluster_profile('t', {features}, 'label')",
            "pandas",
            pandas_profile,
            target=target,
        )
        for n, target in SIZES
    ),
]
