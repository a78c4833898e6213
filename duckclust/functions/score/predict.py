from collections.abc import Sequence

from duckclust.core.stats.linear import Linear
from duckclust.functions import common
from duckclust.functions.regression.regress import FITTED, PREFIX
from duckclust.models.linear import Predictor
from duckclust.spec import Applied, Args, Function, Scorer


def _scorer(model: Predictor, args: Args) -> Scorer:
    return lambda block: {FITTED.name: model.predict(block)}


def _direct(models: Sequence[Predictor], args: Args) -> Linear | None:
    return Predictor.fits(models) if models[0].is_linear else None


PREDICT = Function(
    "predict",
    "Reuse",
    "Gives each row its fitted value from a stored `regress`, `regress_quantile` or `regress_mixture` model.",
    "A row gets NULL if it has a missing regressor, or a level or a group that the fit did not see.",
    (common.SOURCE, common.MODEL_SOURCE, PREFIX.replace(doc="Call the added column `name_fitted`.")),
    """WITH fit AS (FROM regress('wages', 'log_wage', ['education', 'experience'], per := 'sex', output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT sex, education, experience, fitted FROM predict('hires', 'fit')""",
    {"rows": Applied("", (FITTED,), _scorer, Predictor, direct=_direct)},
    streams=True,
)
