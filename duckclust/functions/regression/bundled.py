"""Least squares in many small groups at once. Contrasts and notes are worked out once for groups that are alike."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.regression import ols
from duckclust.core.regression.variance import SMALL_SAMPLE, Variance, variance_of_each
from duckclust.design.contrasts import Contrasts, treatment
from duckclust.design.design import Design
from duckclust.functions import alike
from duckclust.functions.regression import equation, term_notes
from duckclust.spec import AnyOrder, Args, Bundle, Coded, Members, Together, Values


class Fits(NamedTuple):
    """Of the groups of a bundle that can be fitted."""

    members: Members
    bundle: Bundle
    solution: ols.Solution


class Regressions:
    def __init__(self, design: Design, args: Args) -> None:
        self.design, self.args = design, args
        self.contrasts = functools.cache(self._contrasts)
        self.notes = functools.cache(self._notes)
        self.shown = np.append(args.intercept, self.contrasts(bytes(design.width)).shown)
        self.names = equation.term_names(design)[self.shown]

    def fit(self, members: Members, bundle: Bundle, result: "Result") -> Iterator[tuple[Ints, Any]]:
        first, kind = alike.kinds(members.unseen)
        wanted = np.array([self.contrasts(own.tobytes()).wanted for own in members.unseen[first]])[kind]
        wanted &= ~members.unseen
        intercept, places, n = self.args.intercept, np.arange(len(bundle.n)), bundle.n
        too_few = n < equation.fewest_rows(wanted, bundle.extent, intercept)
        is_zero = (bundle.extent.low == 0) & (bundle.extent.high == 0)
        all_zero = ~too_few & (is_zero | ~wanted).all(axis=1) & (not intercept)
        yield from alike.problems(equation.too_few_rows, too_few, n, wanted.sum(axis=1) + intercept)
        yield from alike.problems(ols.all_zero, all_zero, n)
        if (refused := too_few | all_zero).any():
            places = places[~refused]
            members, bundle, wanted = members.take(places), bundle.take(places), wanted[places]
        if len(places):
            rows, found = result(self, Fits(members, bundle, ols.fit_each(bundle, wanted, intercept)))
            yield places.repeat(rows), found

    def terms(self, fits: Fits) -> tuple[int, Values]:
        """The values of `TERM_COLUMNS`, with the rows that each group has."""
        found, errors, shown, m = fits.solution, self._variance(fits), self.shown, len(self.names)
        numbers = equation.tested(found, errors, self.args.level)
        doubts = term_notes.doubts(found, errors, numbers["std_error"], self.args)[:, shown].ravel()
        states = term_notes.State(fits.members.unseen, fits.bundle.extent.constant, found.kept, found.aliased)
        first, kind = alike.kinds(np.hstack(states))
        said = [self.notes(*(flags[i].tobytes() for flags in states)) for i in first.tolist()]
        notes, references = (np.concatenate(own) for own in zip(*said, strict=True))
        cells = (kind[:, None] * m + np.arange(m)).ravel()
        return m, {name: own[:, shown].ravel() for name, own in numbers.items()} | {
            "term": Coded(self.names, cells % m),
            "reference": _few(references, cells),
            "note": self._with_doubts(_few(notes, cells), doubts),
        }

    def covariances(self, fits: Fits) -> tuple[int, Values]:
        """The same for `VCOV_COLUMNS`."""
        covariance, m = equation.known_covariances(fits.solution, self._variance(fits), self.shown), len(self.names)
        a, b = np.divmod(np.arange(len(covariance)) % m**2, m)
        return m**2, {"term_a": Coded(self.names, a), "term_b": Coded(self.names, b), "covariance": covariance}

    def _variance(self, fits: Fits) -> Variance:
        weighted, clusters = self.design.weights is not None, equation.cluster_tags(self.args)
        return variance_of_each(fits.solution, fits.bundle, self.args.se, weighted, clusters)

    def _contrasts(self, unseen: bytes) -> Contrasts:
        return treatment(self.design, np.frombuffer(unseen, np.bool_), self.args.intercept)

    def _notes(self, *flags: bytes) -> tuple[np.ndarray, np.ndarray]:
        """The notes and the reference levels of the shown terms, from the fields of a `State`."""
        state, contrasts = term_notes.State(*(np.frombuffer(own, np.bool_) for own in flags)), self.contrasts(flags[0])
        notes = term_notes.on_estimates(self.design, contrasts, state)
        return notes[self.shown], equation.references(contrasts)[self.shown]

    def _with_doubts(self, notes: Coded, doubts: Ints) -> Coded:
        if not doubts.any():
            return notes
        first, kind = alike.kinds(np.column_stack([notes.codes, doubts]))
        pairs = zip(notes.codes[first].tolist(), doubts[first].tolist(), strict=True)
        return Coded(
            [term_notes.join_notes(notes.texts[i], term_notes.doubt(own, self.args)) for i, own in pairs], kind
        )


Result = Callable[[Regressions, Fits], tuple[int, Any]]  # The rows that each group has in a result, and the result.


def giving(result: Result, variances: bool = True) -> Callable[[Design, Args], Together]:
    """Only variances and diagnostics have plain sums, which need the rows in order."""

    def prepare(design: Design, args: Args) -> Together:
        clusters = equation.cluster_tags(args) if variances else ()
        if args.absorb or len(clusters) > 1 or (clusters and args.se in SMALL_SAMPLE):
            return None
        fit = functools.partial(Regressions(design, args).fit, result=result)
        return fit if variances or args.diagnostics else AnyOrder(fit)

    return prepare


def _few(texts: np.ndarray, cells: Ints) -> Coded:
    places = {text: i for i, text in enumerate(dict.fromkeys(texts.tolist()))}
    return Coded(list(places), np.fromiter(map(places.__getitem__, texts), np.int64)[cells])
