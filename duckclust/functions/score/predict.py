from duckclust.core.stats.linear import Linear
from duckclust.functions import common
from duckclust.functions.regression.regress import FITTED, PREFIX
from duckclust.models.stored import Model
from duckclust.spec.function import Applied, Args, Function, Scorer, changed


def _scorer(model: Model, args: Args) -> Scorer:
    predict = model.scorer
    assert isinstance(predict, Linear)
    return lambda x: {FITTED.name: predict(x)[0]}


PREDICT = Function(
    "predict",
    "Reuse",
    "Gives each row its fitted value from a stored `regress` model.",
    "A row gets NULL if it has a missing regressor, or a level or a group that the fit did not see.",
    (common.SOURCE, common.MODEL_SOURCE, changed(PREFIX, doc="Call the added column `name_fitted`.")),
    """WITH fit AS (FROM regress('wages', 'log_wage', ['education', 'experience'], per := 'sex', output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT sex, education, experience, fitted FROM predict('hires', 'fit')""",
    {"rows": Applied("", (FITTED,), _scorer, ("regress",))},
    streams=True,
)
