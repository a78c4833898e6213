"""EM (Dempster, Laird and Rubin, 1977) for several mixtures at once, accelerated by SQUAREM.

Parameters are an array (mixtures, classes, width) that may take any values. A class's first entries are its
coefficients in the class equation, which is just its log share if that has no terms. The rest are its family's.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.mixture import kernels
from duckclust.core.mixture.table import Batch, Table

LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)

_LEAST_SHARE = 1e-15
_ROUNDING = 1e-11  # In the log-likelihood of one row.
_CELLS_AT_ONCE = 1 << 16  # Mixtures pass in groups, so that their shares stay in the cache.


class Densities(NamedTuple):
    """The arguments of `kernels.log_densities`, with leading axes (mixtures, classes)."""

    maps: Floats
    spans: Ints
    constants: Floats


class Family(Protocol):
    """A kind of class. Its methods see only its own parameters, and batches of working columns."""

    @property
    def diagonal(self) -> bool:
        """Whether the M-step needs no products of different columns."""

    def parameters(self, k: int) -> int:
        """How many are free in k classes."""

    def least_rows(self, k: int) -> int:
        """With fewer, some class has no variance to estimate."""

    def densities(self, own: Floats) -> Densities: ...

    def centers(self, own: Floats) -> Floats:
        """The point about which each class's moments are taken. Its first column is 0."""

    def m_step(self, own: Floats, moments: Floats) -> Floats: ...

    def starts(self, sample: Batch, k: int, count: int, seed: int) -> tuple[Floats, Floats]:
        """Their shares and parameters."""

    def split(self, own: Floats, seed: int) -> Floats:
        """Two classes in place of each of these: (classes, 2, width)."""

    def newcomers(self, sample: Batch, count: int, seed: int) -> Floats:
        """Small classes around single rows, which no split of a broad class would lead to. There may be none."""

    def is_thin(self, rows: Floats) -> Flags:
        """Whether classes of these sizes could owe their sharpness to chance."""

    def on_heap(self, own: Floats, rows: Floats) -> Flags:
        """The classes that owe it to ties."""


class Expected(NamedTuple):
    """What an E-step gives for each mixture."""

    log_likelihood: Floats
    moments: Floats  # (mixtures, classes, columns, columns)
    posterior_z: Floats  # The same for the class equation's terms, over units.
    prior_z: Floats  # And again, with the shares that it predicts.


@dataclass(frozen=True)
class Run:
    """Mixtures after some steps, each with what its last E-step found."""

    theta: Floats
    log_likelihood: Floats
    rows: Floats  # By class.
    steps: int
    converged: bool


@dataclass(frozen=True)
class Em:
    family: Family
    gates: int = 1  # The terms of the class equation, with its constant.

    def parameters(self, k: int) -> int:
        return self.family.parameters(k) + (k - 1) * self.gates

    def own(self, theta: Floats) -> Floats:
        return theta[..., self.gates :]

    def joined(self, shares: Floats, own: Floats) -> Floats:
        slopes = np.zeros((*shares.shape, self.gates - 1))
        return np.concatenate([np.log(shares)[..., None], slopes, own], axis=-1)

    def e_step(self, table: Table, theta: Floats) -> Expected:
        own = self.own(theta)
        given = theta[..., : self.gates], self.family.densities(own), self.family.centers(own), self.family.diagonal
        return Expected(*table.sum(_expected, *given))

    def m_step(self, theta: Floats, expected: Expected) -> Floats:
        gate = _gate_step(theta[..., : self.gates], expected.posterior_z, expected.prior_z)
        return np.concatenate([gate, self.family.m_step(self.own(theta), expected.moments)], axis=-1)

    def iterate(self, table: Table, theta: Floats, most: int, gain: float = -np.inf, still: float = 0.0) -> Run:
        """Up to `most` steps. A mixture stops sooner when a cycle of three adds less than `gain` to its
        log-likelihood, or a step moves no parameter by `still`.

        A cycle takes two steps, extrapolates along them, and takes a third from there unless that point is worse
        (Varadhan and Roland, 2008, scheme 3).
        """
        last, log_likelihood, rows = theta.copy(), np.full(len(theta), -np.inf), np.empty(theta.shape[:2])
        going, longest, steps = np.arange(len(theta)), np.full(len(theta), 4.0), 0
        before = log_likelihood.copy()
        while True:
            found = self.e_step(table, theta)
            last[going], log_likelihood[going], rows[going] = theta, found.log_likelihood, found.moments[..., 0, 0]
            first = self.m_step(theta, found)
            moved = (np.abs(first - theta) / (1 + np.abs(theta))).max(axis=(1, 2))
            unsettled = ~((moved < still) | (found.log_likelihood - before[going] < gain))
            if not unsettled.any() or steps >= most:
                return Run(last, log_likelihood, rows, steps, converged=not unsettled.any())
            going, theta, first, longest = (own[unsettled] for own in (going, theta, first, longest))
            if steps + 3 > most:
                theta, steps = first, steps + 1
                continue
            theta, longest = self._accelerate(table, theta, first, longest)
            before, steps = log_likelihood.copy(), steps + 3

    def _accelerate(self, table: Table, theta: Floats, first: Floats, longest: Floats) -> tuple[Floats, Floats]:
        """The end of a cycle, and the next one's limit on the length of its leap."""
        plain = self.e_step(table, first)
        second = self.m_step(first, plain)
        step, bend = first - theta, second - 2 * first + theta
        ratio = (step**2).sum(axis=(1, 2)) / ((bend**2).sum(axis=(1, 2)) + 1e-300)
        length = np.clip(np.sqrt(ratio), 1.0, longest)
        leap = theta + length[:, None, None] * (2 * step + length[:, None, None] * bend)
        wild = ~(np.abs(leap - second) < 8 * (1 + np.abs(second))).all(axis=(1, 2))
        leap[wild] = second[wild]
        there = self.e_step(table, leap)
        better = there.log_likelihood >= plain.log_likelihood - _ROUNDING * table.n
        if not better.all():  # Those that fell take the plain step, and their moments may not even be finite.
            leap[~better] = first[~better]
            for own, safe in zip(there, plain, strict=True):
                own[~better] = safe[~better]
        grown = np.where(length == longest, 4 * longest, longest)
        return self.m_step(leap, there), np.where(better & ~wild, grown, np.maximum(length / 4, 2.0))


def priors(batch: Batch, gate: Floats) -> tuple[Floats, Floats]:
    """The shares that the class equation gives, and their logs. With no terms, the last axis has one item."""
    if gate.shape[-1] == 1:
        odds = gate - gate.max(axis=1, keepdims=True)
        logs = odds - np.log(np.exp(odds).sum(axis=1, keepdims=True))
        return np.exp(logs), logs
    odds = gate @ batch.z
    shares = odds.copy()
    return shares, odds - normalize(shares)[:, None]


def posteriors(batch: Batch, log_priors: Floats, densities: Densities) -> tuple[Floats, Floats]:
    """Each unit's probability of each class, and its log-likelihood."""
    if batch.sizes is None and log_priors.shape[-1] == 1:
        shares = log_densities(batch.x, densities._replace(constants=densities.constants + log_priors[..., 0]))
    else:
        shares = batch.by_unit(log_densities(batch.x, densities)) + log_priors
    return shares, normalize(shares)


def log_densities(x: Floats, densities: Densities) -> Floats:
    maps, spans, constants = densities
    out = kernels.aligned(constants.size, x.shape[1])
    kernels.log_densities(x, maps.reshape(-1, *maps.shape[-2:]), spans, constants.ravel(), out)
    return out.reshape(*constants.shape, -1)


def normalize(logs: Floats) -> Floats:
    """Turn logs (mixtures, classes, units) into shares in place, and return the logs of their totals."""
    tops, sums = np.empty((2, len(logs), logs.shape[2]))
    kernels.softmax(logs, tops, sums)
    tops += np.log(sums, out=sums)
    return tops


def moments(batch: Batch, shares: Floats, centers: Floats, diagonal: bool) -> Floats:
    """The cross-products of a batch's columns, from the shares of its rows."""
    if batch.coding is None:
        return _products(batch.x, batch.row_w, shares, centers, diagonal)
    sums = batch.coding.products(batch.coded, batch.row_w, _by_class(shares), _by_class(centers))
    return sums.reshape(*centers.shape, -1)


def _expected(batch: Batch, gate: Floats, densities: Densities, centers: Floats, diagonal: bool) -> tuple[Floats, ...]:
    size, (maps, spans, constants) = max(_CELLS_AT_ONCE // (gate.shape[1] * batch.n), 1), densities
    groups = [slice(start, start + size) for start in range(0, len(gate), size)]
    found = [_sums(batch, gate[s], Densities(maps[s], spans, constants[s]), centers[s], diagonal) for s in groups]
    return found[0] if len(found) == 1 else tuple(map(np.concatenate, zip(*found, strict=True)))


def _sums(batch: Batch, gate: Floats, densities: Densities, centers: Floats, diagonal: bool) -> tuple[Floats, ...]:
    prior, log_prior = priors(batch, gate)
    shares, log_likelihood = posteriors(batch, log_prior, densities)
    sums = moments(batch, batch.by_row(shares), centers, diagonal)
    if gate.shape[-1] == 1:
        units = sums[..., :1, :1].copy() if batch.sizes is None else (shares @ batch.w)[..., None, None]
        return log_likelihood @ batch.w, sums, units, units
    by_unit = (_products(batch.z, batch.w, own, np.zeros(gate.shape), False) for own in (shares, prior))
    return log_likelihood @ batch.w, sums, *by_unit


def _products(x: Floats, w: Floats, shares: Floats, centers: Floats, diagonal: bool) -> Floats:
    return kernels.cross_products(x, w, _by_class(shares), _by_class(centers), diagonal).reshape(*centers.shape, -1)


def _by_class(values: Floats) -> Floats:
    """With the axes of the mixtures and their classes as one."""
    return values.reshape(-1, values.shape[-1])


def _gate_step(gate: Floats, posterior: Floats, prior: Floats) -> Floats:
    """The log shares or, with terms, one damped Newton step of the multinomial logit for each class.

    Its curvature is the mean of those at the predicted and the posterior shares, which bounds the step.
    """
    weight = posterior[..., :1, 0].sum(axis=1, keepdims=True)
    if gate.shape[-1] == 1:
        return np.log(np.maximum(posterior[..., 0] / weight, _LEAST_SHARE))
    curvature = (posterior + prior) / 2 + 1e-12 * weight[..., None] * np.eye(gate.shape[-1])
    moved = gate + np.linalg.solve(curvature, (posterior - prior)[..., :1])[..., 0]
    return moved - moved.mean(axis=1, keepdims=True)
