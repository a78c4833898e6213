from collections.abc import Sequence

from duckclust.core.stats.linear import Linear
from duckclust.errors import DuckclustError
from duckclust.functions import common
from duckclust.functions.prepare import axes
from duckclust.models.linear import Projection
from duckclust.spec import Applied, Args, Function, Scorer


def _scorer(model: Projection, args: Args) -> Scorer:
    return axes.projector(_leading(model.fit, args.components))


def _direct(models: Sequence[Projection], args: Args) -> Linear:
    return _leading(Projection.fits(models), args.components)


def _leading(fit: Linear, wanted: int) -> Linear:
    if wanted > fit.offset.shape[-1]:
        raise DuckclustError(f"components is {wanted}, but the model has {fit.offset.shape[-1]}.")
    return Linear(fit.center, fit.weights[..., :wanted, :], fit.offset[..., :wanted])


PROJECT = Function(
    "project",
    "Reuse",
    "Places each row on the axes of a stored `lda` or `pca` model.",
    "A row gets NULL if it has a missing value, or a level or a group that the fit did not see.",
    (
        common.SOURCE,
        common.MODEL_SOURCE,
        axes.COMPONENTS,
        common.NAME.replace(default=None, doc="What the axes are called. Left out: `ld` or `pc`, by the model."),
    ),
    """WITH fit AS (FROM lda('wages', 'wage', ['education', 'experience'], bins := 3, output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT education, experience, ld1, ld2 FROM project('hires', 'fit')""",
    {"rows": Applied("", (axes.AXES,), _scorer, Projection, direct=_direct)},
    streams=True,
)
