from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from duckclust.core.cluster import fuzzy
from duckclust.core.cluster.centers import Centers
from duckclust.core.data.block import Block
from duckclust.core.mixture.scoring import Scores
from duckclust.errors import DuckclustError
from duckclust.functions import common, mixtures
from duckclust.functions.cluster.kmeans import nearest_center
from duckclust.functions.score import partial
from duckclust.models.centers import Clustering, FuzzyCMeans
from duckclust.models.mixture import GaussianMixture, RegressMixture
from duckclust.spec import OUTPUT, Args, Assigned, Company, Flag, Function, Param, Scorer, Values

MEMBERSHIP = replace(mixtures.MEMBERSHIP, doc="The row's membership of each cluster.")

_MIXTURES = GaussianMixture, RegressMixture
_NAMES = common.CLUSTER.name, common.DISTANCE.name


def _scores(model: GaussianMixture | RegressMixture, company: Company) -> Callable[[Block], Scores]:
    if isinstance(model, GaussianMixture):
        return model.fit.score
    units = model.regimes.units(company.rows) if company.rows else None
    return lambda block: model.regimes.score(block, units)


def _complete(model: Clustering | GaussianMixture | RegressMixture, company: Company) -> Scorer:
    if isinstance(model, Clustering):
        return nearest_center(model.fit)
    scores = _scores(model, company)
    return lambda block: dict(zip(_NAMES, scores(block)[:2], strict=True))


def _nearest(model: Clustering | GaussianMixture | RegressMixture, args: Args, company: Company) -> Scorer:
    nearest = _complete(model, company)
    if not args.partial:
        return lambda block: {**nearest(block), partial.NOTE.name: None}
    if isinstance(model, RegressMixture):
        raise DuckclustError("a model from regress_mixture needs all its terms, so leave partial out.")
    return partial.scorer(model, nearest, lambda *rows: dict(zip(_NAMES, model.assign_partly(*rows), strict=True)))


def _direct(models: Sequence[Any], args: Args) -> Centers | None:
    return Clustering.fits(models) if isinstance(models[0], Clustering) and not args.partial else None


def _memberships(model: FuzzyCMeans | GaussianMixture | RegressMixture, args: Args, company: Company) -> Scorer:
    if isinstance(model, FuzzyCMeans):
        nearest = nearest_center(model.fit)
        return lambda block: {**nearest(block), MEMBERSHIP.name: fuzzy.memberships(model.fit, model.m, block)}
    scores = _scores(model, company)

    def score(block: Block) -> Values:
        found = scores(block)
        return {**mixtures.classified(found, company.most_classes), common.DISTANCE.name: found.distance}

    return score


def _check(args: Args) -> None:
    if args.partial and args.output == "memberships":
        raise DuckclustError("partial gives a row's cluster, and not its memberships. Leave out one of the two.")


ASSIGN = Function(
    "assign",
    "Reuse",
    "Gives each row its cluster from a stored `kmeans`, `fuzzy_cmeans`, `kmedoids` or mixture model.",
    """A row gets NULL if it has a missing value, or a level or a group that the fit did not see.

    A mixture gives the likeliest class, and the distance from it in its own standard deviations. For
    `regress_mixture` the source needs the outcome too. If the fit had a `unit`, pass `by_unit := true`.

    With `partial := true` a row is scored on the features that it has, and a note names the others. Its distance
    is scaled up to all the features, as in scikit-learn's `nan_euclidean_distances`. If the features that are
    left cannot tell the clusters apart, the row still gets NULL, and the note says so.""",
    (
        common.SOURCE,
        common.MODEL_SOURCE,
        common.NAME,
        OUTPUT,
        Param("partial", Flag(), "Also score rows with missing values or unseen levels.", False),
        Param(
            "by_unit",
            Flag(),
            "For a `regress_mixture` with a `unit`: read all rows first, to score each unit's together.",
            False,
        ),
    ),
    """WITH fit AS (FROM kmeans('wages', 3, ['education', 'experience'], output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT education, experience, cluster FROM assign('hires', 'fit')""",
    {
        "rows": Assigned(
            "", (common.CLUSTER, common.DISTANCE, partial.NOTE), _nearest, (Clustering, *_MIXTURES), direct=_direct
        ),
        "memberships": Assigned(
            "For a fuzzy model or a mixture.",
            (common.CLUSTER, common.DISTANCE, MEMBERSHIP),
            _memberships,
            (FuzzyCMeans, *_MIXTURES),
            "Only those have memberships, so leave output out.",
        ),
    },
    check=_check,
    streams=True,
)
