"""Tables whose true groups are known: four that come with scikit-learn, and synthetic ones."""

import numpy as np
from sklearn import datasets


def blobs(rng, centers, sizes, sd=1.0):
    centers = np.asarray(centers, float)
    truth = np.repeat(np.arange(len(centers)), sizes)
    noise = rng.normal(size=(len(truth), centers.shape[1]))
    return centers[truth] + noise * np.broadcast_to(sd, len(centers))[truth, None], truth


def rings(rng, n=1000, sd=0.02):
    """Two interlocked unit rings."""
    truth, angle = np.arange(n) % 2, rng.uniform(0, 2 * np.pi, n)
    x = np.c_[np.cos(angle) + truth, np.sin(angle) * (1 - truth), np.sin(angle) * truth]
    return x + rng.normal(0, sd, x.shape), truth


def spirals(rng, n=1500):
    truth, turn = np.arange(n) % 3, np.sqrt(rng.uniform(4, 64, n))
    angle = turn + truth * 2 * np.pi / 3
    return np.c_[turn * np.cos(angle), turn * np.sin(angle)] + rng.normal(0, 0.1, (n, 2)), truth


def scattered(rng, table, n):
    """With n uniform rows, which are a group of their own."""
    x, truth = table
    return np.r_[x, rng.uniform(x.min(axis=0), x.max(axis=0), (n, x.shape[1]))], np.r_[truth, np.full(n, -1)]


def tables(seed: int) -> dict:
    rng = np.random.default_rng(seed)
    square, triangle = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), np.array([[0, 0], [2, 0], [1, 1.7]])
    grid = np.indices((5, 5)).reshape(2, -1).T
    unbalanced = [[0, 0], [10, 5], [12, -6], [70, 0], [90, 12], [90, -12], [112, 10], [112, -10]]
    sheared, sheared_truth = blobs(rng, 5 * triangle, 400)
    return {
        "rings": rings(rng),
        "unbalanced": blobs(rng, unbalanced, [2000] * 3 + [100] * 5, [0.8] * 3 + [2] * 5),
        "moons": datasets.make_moons(1000, noise=0.06, random_state=seed),
        "noisy moons": scattered(rng, datasets.make_moons(1500, noise=0.07, random_state=seed), 100),
        "circles": datasets.make_circles(1000, noise=0.04, factor=0.5, random_state=seed),
        "spirals": spirals(rng),
        "seven": blobs(rng, np.r_[np.zeros((1, 3)), np.eye(3), -np.eye(3)], 30, 0.08),
        "apart": blobs(rng, 12 * square, 300),
        "touching": blobs(rng, 5.5 * square, 500),
        "overlapping": blobs(rng, 2 * triangle, 700),
        "grid": blobs(rng, 8 * grid, 100),
        "varied": blobs(rng, 6 * triangle, 500, [0.5, 1, 2]),
        "sheared": (sheared @ [[0.6, -0.6], [-0.4, 0.8]], sheared_truth),
        "noisy blobs": scattered(rng, blobs(rng, rng.uniform(0, 80, (6, 2)), 300), 300),
        "strays": blobs(rng, [*5 * triangle, [40, 40]], [600] * 3 + [6]),
        "pairs": blobs(rng, [[0, 0], [9, 0], [40, 30], [40, 39]], 300),
        "8 features": blobs(rng, rng.uniform(-8, 8, (6, 8)), 200),
        "32 features": blobs(rng, rng.uniform(-4, 4, (10, 32)), 80),
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
        "breast cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
    }
