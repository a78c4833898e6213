"""What the two mixtures share: their parameters, the columns of their models, and their notes."""

import numpy as np

from duckclust.core.mixture.scoring import Scores
from duckclust.core.mixture.search import Settings
from duckclust.core.mixture.selection import Found
from duckclust.errors import NotEstimable, count, listing
from duckclust.functions import common
from duckclust.spec import BOOLEAN, DOUBLE, INTEGER, RAGGED, Args, Column, Integer, Param, Real, Values

MOST_K = 100
MOST_COLUMNS = 200  # Each class of each start holds their square.

_DEFAULTS = Settings()

K = common.K.replace(
    constraint=Integer(1, MOST_K), required=False, doc="The number of classes. Left out: that with the best BIC."
)
MAX_K = Param("max_k", Integer(1, MOST_K), "With `k` left out, the most classes to try.", _DEFAULTS.max_k)
SEARCH = (
    Param("starts", Integer(1, 1_000), "Make this many starts and keep the best, with no other search."),
    common.MAX_ITER.replace(default=_DEFAULTS.max_iter, doc="The most EM steps on all rows."),
    Param(
        "tol",
        Real(0, inclusive=True),
        "Stop when three steps add less than this to the log-likelihood. Left out: 1e-7 for each row, up to 0.1. "
        "At 0, take just `max_iter` steps.",
    ),
)

MEMBERSHIP = Column("{name}_membership", RAGGED, "The probability of each class, by number. It sums to 1.")
SHARE = Column("share", DOUBLE, "The class's share of the population.")
STATISTICS = (
    Column("log_likelihood", DOUBLE, "In the original units, with weights scaled to a mean of 1."),
    Column("bic", DOUBLE, "Schwarz's criterion. Lower is better."),
    Column("iterations", INTEGER, "EM steps on all rows, after the search."),
    Column("converged", BOOLEAN, "Whether it met `tol` before `max_iter`."),
)


def settings(args: Args) -> Settings:
    return Settings(args.k, args.max_k, args.starts, args.max_iter, args.tol, args.seed)


def most_classes(args: Args) -> int:
    """In any of the call's fits, if it makes several."""
    return (args.k or args.max_k) if args.per else 0


def classified(scores: Scores, most: int) -> Values:
    """Each row's cluster and memberships. Groups may differ in k, so the lists are filled up to the `most`."""
    shares = scores.memberships
    if most > shares.shape[1]:
        shares = np.pad(shares, ((0, 0), (0, most - shares.shape[1])), constant_values=np.nan)
    return {common.CLUSTER.name: scores.cluster, MEMBERSHIP.name: shares}


def statistics(found: Found) -> Values:
    """The values of `STATISTICS`, and k."""
    return {
        "k": found.mixture.k,
        "log_likelihood": found.log_likelihood,
        "bic": found.bic,
        "iterations": found.mixture.iterations,
        "converged": found.mixture.converged,
    }


def notes(found: Found) -> list[str]:
    """Those that hold for the whole fit."""
    mixture, own = found.mixture, list(found.notes)
    if not mixture.converged:
        own.append(_unconverged(found))
    if mixture.k > 1 and not found.beats_one:
        own.append("one class has a better BIC, so these may be chance")
    if found.has_twins:
        own.append(f"two classes coincide, so the rows hold fewer than {mixture.k}")
    if mixture.k > 1 and (thin := (found.search.em.family.is_thin(mixture.rows)).nonzero()[0].tolist()):
        own.append(f"too few rows to trust in {classes(thin)}")
    return own


def classes(numbers: list[int]) -> str:
    return f"class{'es' if len(numbers) > 1 else ''} {listing([c + 1 for c in numbers])}"


def require_converged(found: Found, args: Args) -> None:
    """For results that have no column for a note."""
    if args.tol != 0 and not found.mixture.converged:
        raise NotEstimable(f"{_unconverged(found)}, or pass tol := 0 to take the fit as it stands.")


def _unconverged(found: Found) -> str:
    return f"EM did not converge in {count(found.mixture.iterations, 'step')}. Raise max_iter or lower k"
