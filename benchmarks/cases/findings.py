"""The tests, the decomposition and the scoring functions."""

import numpy as np

from benchmarks.harness import Case, Data, Peer


def statsmodels_compare(peer: Peer):
    from scipy.linalg import block_diag
    from scipy.stats import chi2
    from statsmodels.api import OLS

    x, y, g = peer.fetch("y", "g")
    with peer.fitting():
        design = np.c_[np.ones(len(x)), x]
        fits = [OLS(y[g == group], design[g == group]).fit(cov_type="HC1") for group in np.unique(g)]
        estimates, covariance = np.concatenate([f.params for f in fits]), block_diag(*(f.cov_params() for f in fits))
        terms, statistics = np.eye(design.shape[1]), []
        for chosen in (*terms[:, None], terms[1:]):
            contrast = np.kron(np.diff(np.eye(len(fits)), axis=0), chosen)
            apart = contrast @ estimates
            statistics.append(apart @ np.linalg.solve(contrast @ covariance @ contrast.T, apart))
    peer.hand_back(per_row=False, statistic=statistics, p=chi2.sf(statistics, len(fits) - 1))
    return np.array(statistics)


def statsmodels_oaxaca(peer: Peer):
    from statsmodels.stats.oaxaca import OaxacaBlinder

    x, y, label = peer.fetch("y", "label")
    with peer.fitting():
        unexplained, explained, gap = OaxacaBlinder(y, np.c_[label, x], 0, hasconst=False).two_fold().params
    peer.hand_back(per_row=False, estimate=[gap, explained, unexplained])
    return np.array([gap, explained])


def numpy_inequality(peer: Peer):
    _, y = peer.fetch("y")
    with peer.fitting():
        amounts = np.sort(y * y)
        ratio, n = amounts / amounts.mean(), len(y)
        gini, log = (2 * np.arange(n) + 1 - n) @ ratio / n**2, np.log(ratio)
        tenth, ninetieth = np.quantile(amounts, [0.1, 0.9])
    peer.hand_back(per_row=False, found=[gini, ratio @ log / n, -log.mean(), ninetieth / tenth])
    return np.array([gini])


def same(column: str):
    def quality(ours, theirs) -> str:
        return f"differs by {np.abs(ours.fetchnumpy()[column][: len(theirs)] / theirs - 1).max():.0e}"

    return quality


def scorer(make, method: str):
    """A scikit-learn pipeline that was fitted beforehand."""
    fitted = {}

    def run(peer: Peer):
        x, y = peer.fetch("y") if peer.data not in fitted else (*peer.fetch(), None)
        if y is not None:
            fitted[peer.data] = make().fit(x[:5000], y[:5000])
        with peer.fitting():
            found = getattr(fitted[peer.data], method)(x).reshape(len(x), -1)
        peer.hand_back(**{f"c{j}": column for j, column in enumerate(found.T)})

    return run


def pipeline(kind: str):
    def make():
        from sklearn import cluster, decomposition, linear_model, preprocessing
        from sklearn.pipeline import make_pipeline

        last = {
            "assign": cluster.KMeans(8),
            "project": decomposition.PCA(2),
            "predict": linear_model.LinearRegression(),
        }
        return make_pipeline(*[preprocessing.StandardScaler()] * (kind != "predict"), last[kind])

    return scorer(make, "transform" if kind == "project" else "predict")


FITS = {
    "assign": "kmeans('t', 8, {features}",
    "project": "pca('t', 2, {features}",
    "predict": "regress('t', 'y', {features}",
}
SIZES = (1_000, 1), (100_000, 2), (1_000_000, 2)
CASES = [
    *(
        Case(
            "regress_compare",
            Data("wages", n, 8, 2, ("y", "g")),
            "regress_compare('t', 'y', {features}, 'g')",
            "statsmodels",
            statsmodels_compare,
            same("statistic"),
            target,
        )
        for n, target in SIZES
    ),
    *(
        Case(
            "oaxaca",
            Data("blobs", n, 8, 2, ("y", "label")),
            "oaxaca('t', 'y', {features}, 'label')",
            "statsmodels, no errors",
            statsmodels_oaxaca,
            same("estimate"),
            target,
        )
        for n, target in SIZES
    ),
    *(
        Case(
            "inequality",
            Data("blobs", n, 1, 2, ("y",)),
            "inequality('t', 'y^2')",
            "NumPy, no weights",
            numpy_inequality,
            same("gini"),
            target,
        )
        for n, target in SIZES
    ),
    *(
        Case(
            kind,
            data := Data("blobs", n, 8, 8, ("y",)),
            f"{kind}('t', 'fit')",
            "scikit-learn",
            pipeline(kind),
            target=target,
            setup=f"CREATE TABLE fit AS FROM {call}, output := 'model')".replace("{features}", str(data.features)),
        )
        for kind, call in FITS.items()
        for n, target in ((1_000, 1), (1_000_000, 5))
    ),
]
