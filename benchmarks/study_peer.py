"""The steps of `duckclust study`, with pandas, scikit-learn and statsmodels: study_peer.py FILE FEATURES.

It leaves out the data check, the valleys and the test of the mixture's slopes, which those packages do not have.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import PolynomialFeatures, scale
from sklearn.tree import DecisionTreeClassifier, export_text
from statsmodels.regression.linear_model import OLS

data, rng = pd.read_csv(sys.argv[1]), np.random.default_rng(0)
x = pd.get_dummies(data[sys.argv[2].split(",")], drop_first=True).to_numpy(float)
wage, n = data.wage.to_numpy(), len(data)
design = np.c_[np.ones(n), x]


def cut(points):
    return KMeans(3, n_init=10, random_state=0).fit(points)


def segmenter(rows, scored):
    lda = LinearDiscriminantAnalysis(solver="eigen").fit(x[rows], pd.qcut(wage[rows], 3, labels=False))
    axes = lda.transform(x[scored])
    return axes, cut(lda.transform(x[rows])).predict(axes)


def by_cluster(columns, labels):
    return np.hstack([columns * (labels == c)[:, None] for c in range(3)])


def compare(y, labels):
    contrasts = np.kron([[1, -1, 0], [1, 0, -1]], np.eye(design.shape[1])[1:])
    print(OLS(y, by_cluster(design, labels)).fit(cov_type="HC2").wald_test(contrasts, scalar=True))


def held_out_errors(rows, folds, y):
    """Of each equation: straight, curved, stepped, by cluster, and by cluster on the curve."""
    z, values = scale(x[rows]), [len(np.unique(column)) for column in x[rows].T]
    powers = np.hstack([z[:, np.greater(values, power)] ** power for power in (2, 3)])
    curved = np.c_[PolynomialFeatures(interaction_only=True).fit_transform(z), powers]
    steps = [pd.get_dummies(column) for column, own in zip(z.T, values, strict=True) if 4 < own <= 25]
    errors = np.empty((5, len(rows)))
    for held, labels in folds:
        own = by_cluster(design[rows], labels)
        for i, columns in enumerate((z, curved, np.hstack([z, powers, *steps]), own, np.c_[curved, own])):
            errors[i, held] = y[held] - LinearRegression().fit(columns[~held], y[~held]).predict(columns[held])
    gains = errors[:3, None] ** 2 - errors[3:] ** 2
    print(gains.mean(axis=2), gains.std(axis=2) / np.sqrt(len(rows)))
    return errors[np.argmin((errors**2).mean(axis=1))]


def mixture(columns, y):
    """The log-likelihood of two regressions, by EM from a random start."""
    shares, last = rng.dirichlet([1, 1], len(y)).T, -np.inf
    for _ in range(200):
        coefs = [np.linalg.solve(columns.T * own @ columns, columns.T @ (own * y)) for own in shares]
        squares = (y - np.array(coefs) @ columns.T) ** 2
        sizes = shares.sum(axis=1, keepdims=True)
        variances = (shares * squares).sum(axis=1, keepdims=True) / sizes
        logs = np.log(sizes / len(y) / np.sqrt(2 * np.pi * variances)) - squares / (2 * variances)
        totals = logsumexp(logs, axis=0)
        shares, gain, last = np.exp(logs - totals), totals.sum() - last, totals.sum()
        if gain < 1e-6 * len(y):
            break
    return last


everyone = slice(None)
axes, labels = segmenter(everyone, everyone)
print(data.groupby(labels).mean(numeric_only=True), data.describe())
print(export_text(DecisionTreeClassifier(max_depth=3, random_state=0).fit(x, labels)))
for rows in (*(labels == c for c in range(3)), everyone):
    fit = OLS(np.log(wage[rows]), design[rows]).fit(cov_type="HC2")
    print(fit.params, fit.bse, fit.rsquared)
compare(np.log(wage), labels)
compare(wage, labels)

print(silhouette_score(axes, labels, sample_size=min(n, 20_000), random_state=0))
for cloud in rng.multivariate_normal([0, 0], np.cov(axes.T), (5, min(n, 2000))):
    print(silhouette_score(cloud, cut(cloud).labels_))
for _ in range(20 if n > 100_000 else 50):
    drawn = rng.integers(n, size=n)
    rows = np.unique(drawn)
    both = np.bincount(3 * labels[rows] + segmenter(drawn, rows)[1], minlength=9).reshape(3, 3)
    print((both / (both.sum(axis=0) + both.sum(axis=1)[:, None] - both)).max(axis=1))

sample = rng.permutation(n)[:50_000]
folds = [(held, segmenter(sample[~held], sample)[1]) for held in np.arange(len(sample)) % 4 == np.arange(4)[:, None]]
errors = held_out_errors(sample, folds, np.log(wage[sample]))
held_out_errors(sample, folds, wage[sample])
print(max(mixture(design[sample[:10_000]], errors[:10_000]) for _ in range(10)))
