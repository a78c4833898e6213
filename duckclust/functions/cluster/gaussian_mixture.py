import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.data.block import Block
from duckclust.core.mixture import gaussian
from duckclust.core.mixture.ellipsoids import FORMS
from duckclust.core.mixture.gaussian import Gaussian
from duckclust.errors import listing
from duckclust.functions import common, mixtures
from duckclust.functions.regression.term_notes import join_notes
from duckclust.models.mixture import GaussianMixture
from duckclust.spec import (
    DOUBLE,
    GROUP_NOTE,
    NOTE,
    OUTPUT,
    Args,
    Choice,
    Column,
    Function,
    Group,
    Param,
    Scored,
    Scorer,
    Table,
    Values,
)


def _fit(group: Group, args: Args) -> Gaussian:
    return gaussian.fit(group.rows, args.covariance, mixtures.settings(args), bool(args.order_by))


def _note(group: Group, found: Gaussian) -> str | None:
    floored, design = found.at_floor, group.design
    terms = [term.label for term, span in zip(design.terms, design.spans, strict=True) if floored[:, span].any()]
    classes = mixtures.classes(np.flatnonzero(floored.any(axis=1)).tolist())
    held = (
        terms and f"regularised: {classes} would collapse onto ties in {listing(terms)}, so a floor holds the variance"
    )
    return join_notes(*mixtures.notes(found), held)


def _sizes(group: Group, found: Gaussian) -> Ints:
    model = found.model
    return group.rows.reduce(lambda block: np.bincount(model.label(block), minlength=len(model.shares)))


def _scorer(group: Group, args: Args) -> Scorer:
    found = _fit(group, args)
    mixtures.require_converged(found, args)
    model = found.model

    def score(block: Block) -> Values:
        return mixtures.classified(model.score(block), mixtures.most_classes(args))

    return score


def _centers(group: Group, args: Args) -> Values:
    found = _fit(group, args)
    model = found.model
    deviations = model.spread_out(np.sqrt(np.diagonal(model.covariances, axis1=1, axis2=2))) * model.scaling.divisor
    return {
        **common.center_rows(group, model.scaling.undo(model.centers), _sizes(group, found)),
        "note": _note(group, found),
        "sd": deviations.ravel(),
        "share": np.repeat(model.shares, group.design.width),
    }


def _model(group: Group, args: Args) -> Values:
    found = _fit(group, args)
    stored = group.store(GaussianMixture, _sizes(group, found), **GaussianMixture.fields(found.model))
    return {**mixtures.statistics(found), "note": _note(group, found), "model": stored.json}


GAUSSIAN_MIXTURE = Function(
    "gaussian_mixture",
    "Cluster",
    "Gaussian mixture model: finds clusters that may overlap and differ in size and shape.",
    """A row's cluster is its likeliest. The search tries many starts on a sample, and accelerated EM finishes
    the best on all rows. The features' units do not matter, except that `spherical` means round in those units.

    A class cannot collapse onto tied values, such as whole years or a flag: its variance has a floor, set by
    the step between the values, and the `note` says when that held. docs/methods.md has the details.""",
    (
        common.SOURCE,
        mixtures.K,
        common.FEATURES,
        Param(
            "covariance",
            Choice(FORMS),
            "Each class's own, its own with no correlations, one for all, or its own single variance.",
            FORMS[0],
        ),
        mixtures.MAX_K.replace(default=10),
        *common.CLUSTERING,
        OUTPUT,
        *common.CODING,
        *mixtures.SEARCH,
    ),
    "FROM gaussian_mixture('wages', 2, ['experience', 'log_wage'], output := 'centers')",
    {
        "rows": Scored("", (common.CLUSTER, mixtures.MEMBERSHIP), _scorer),
        "centers": Table(
            "A row for each cluster and feature.",
            (
                *(NOTE if column is GROUP_NOTE else column for column in common.CENTER_COLUMNS),
                Column("sd", DOUBLE, "The feature's standard deviation in the class."),
                mixtures.SHARE,
            ),
            _centers,
        ),
        "model": Table("A row for each fit.", common.model_columns(*mixtures.STATISTICS), _model),
    },
    most_features=mixtures.MOST_COLUMNS,
    streams=True,
)
