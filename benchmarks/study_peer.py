"""The steps of `duckclust study`, with pandas, scikit-learn and statsmodels: study_peer.py FILE FEATURES."""

import sys

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import silhouette_score
from statsmodels.regression.linear_model import OLS

data, rng = pd.read_csv(sys.argv[1]), np.random.default_rng(0)
x = pd.get_dummies(data[sys.argv[2].split(",")], drop_first=True).to_numpy(float)
wage, n = data.wage.to_numpy(), len(data)
design, y, large = np.c_[np.ones(n), x], np.log(wage), n > 100_000


def segmenter(rows, wages):
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(x[rows], pd.qcut(wages, 3, labels=False))
    means = KMeans(3, n_init=10, random_state=0).fit(lda.transform(x[rows]))
    return lda.transform(x), means.predict(lda.transform(x))


axes, labels = segmenter(slice(None), wage)
print(silhouette_score(axes, labels, sample_size=min(n, 20_000), random_state=0))
print(data.groupby(labels).mean(numeric_only=True))
for rows in (*(labels == c for c in range(3)), slice(None)):
    fit = OLS(y[rows], design[rows]).fit(cov_type="HC1")
    print(fit.params, fit.bse)
side_by_side = np.hstack([design * (labels == c)[:, None] for c in range(3)])
contrasts = np.kron([[1, -1, 0], [1, 0, -1]], np.eye(design.shape[1])[1:])
print(OLS(y, side_by_side).fit(cov_type="HC1").wald_test(contrasts, scalar=True))
for _ in range(3 if large else 9):
    print(silhouette_score(*segmenter(slice(None), rng.permutation(wage)), sample_size=min(n, 5000), random_state=0))
for _ in range(20 if large else 50):
    rows = rng.integers(n, size=n)
    both = np.bincount((3 * labels + segmenter(rows, wage[rows])[1])[np.unique(rows)], minlength=9).reshape(3, 3)
    print((both / (both.sum(axis=0) + both.sum(axis=1)[:, None] - both)).max(axis=1))
train = rng.random(n) < 0.75
held_labels = segmenter(train, wage[train])[1]
for rows in (*(held_labels == c for c in range(3)), True):
    fit = OLS(y[rows & train], design[rows & train]).fit()
    print(((fit.predict(design[rows & ~train]) - y[rows & ~train]) ** 2).sum())
