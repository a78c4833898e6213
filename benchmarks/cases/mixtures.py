import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Case, Data, Peer

_REGIMES = """UPDATE t SET y = CASE hash(rowid) % 3 WHEN 0 THEN x0 + x1 WHEN 1 THEN 4 - x0 + x2 ELSE x3 - 5 END
              + sqrt(-2 * ln(1 - hash(rowid, 1) / 2 ** 64)) * cos(2 * pi() * (hash(x0) / 2 ** 64)) * 6"""

_FLEXMIX = """
suppressMessages(library(flexmix))
d <- as.data.frame(matrix(readBin("rows", "double", {cells}), ncol = {width}))
set.seed(0)
control <- list(iter.max = {steps}, tolerance = 0, minprior = 0)
seconds <- system.time(fit <- flexmix(V1 ~ ., d, k = {k}, control = control))[["elapsed"]]
cat(seconds, format(fit@logLik, digits = 15), fit@iter)
"""


def sklearn_mixture(**options):
    def run(peer: Peer):
        from sklearn.mixture import GaussianMixture

        [x] = peer.fetch()
        with peer.fitting():
            fit = GaussianMixture(peer.data.k, random_state=0, **options)
            labels = fit.fit_predict(x)
        peer.hand_back(cluster=labels)
        return lambda: fit.score(x) * len(x)

    return run


def flexmix(k: int, steps: int):
    """Only R's own time for the fit counts, as if the rows were in R already."""

    def run(peer: Peer):
        start = time.perf_counter()
        x, y = peer.fetch("y")
        with tempfile.TemporaryDirectory() as folder:
            np.vstack([y, x.T]).tofile(Path(folder) / "rows")
            code = _FLEXMIX.format(cells=y.size + x.size, width=x.shape[1] + 1, k=k, steps=steps)
            said = subprocess.run(["Rscript", "-e", code], cwd=folder, capture_output=True, text=True, check=True)
        seconds, log_likelihood, iterations = map(float, said.stdout.split())
        assert iterations == steps
        peer.core, peer.excused = seconds, time.perf_counter() - start - seconds
        return lambda: log_likelihood

    return run


def likelihood(call: str):
    def compare(ours, theirs) -> str:
        [(own,)] = ours.query("unused", f"SELECT log_likelihood FROM {call}, output := 'model')").fetchall()
        return f"log-likelihood {own - theirs():+,.1f}"

    return compare


def gaussian(job: str, data: Data, ours: str, target: float, **theirs) -> Case:
    call = f"gaussian_mixture('t', {data.k}, {data.features}{ours}"
    return Case(job, data, f"{call})", "scikit-learn", sklearn_mixture(**theirs), likelihood(call), target)


def regimes(data: Data, k: int, steps: int, target: float) -> Case:
    call = f"regress_mixture('t', 'y', {data.features}, {k}, starts := 1, max_iter := {steps}, tol := 0"
    job = f"regress_mixture, {steps} steps"
    return Case(job, data, f"{call})", "flexmix", flexmix(k, steps), likelihood(call), target, _REGIMES)


_BLOBS = Data("blobs", 500_000, 8, 5)

CASES = [
    gaussian("gaussian_mixture, 20 steps", _BLOBS, ", starts := 1, max_iter := 20, tol := 0", 10, max_iter=20, tol=0),
    gaussian("gaussian_mixture", _BLOBS, "", 2),
    gaussian("gaussian_mixture, against ten starts", Data("blobs", 5_000, 8, 5), "", 2, n_init=10),
    regimes(Data("blobs", 100_000, 4, 3, ("y",)), 3, 50, 20),
]
