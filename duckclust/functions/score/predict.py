from duckclust.core.data.block import Block
from duckclust.functions import common
from duckclust.functions.regression.regress import FITTED, PREFIX
from duckclust.models.linear import Predictor
from duckclust.spec import Applied, Args, Direct, Function, Scorer, Values


def _scorer(model: Predictor, args: Args) -> Scorer:
    def score(block: Block) -> Values:
        return {FITTED.name: model.predict(block)}

    return Direct(model.fit, score) if model.is_linear else score


PREDICT = Function(
    "predict",
    "Reuse",
    "Gives each row its fitted value from a stored `regress`, `regress_quantile` or `regress_mixture` model.",
    "A row gets NULL if it has a missing regressor, or a level or a group that the fit did not see.",
    (common.SOURCE, common.MODEL_SOURCE, PREFIX.replace(doc="Call the added column `name_fitted`.")),
    """WITH fit AS (FROM regress('wages', 'log_wage', ['education', 'experience'], per := 'sex', output := 'model')),
     hires AS (FROM sample_wages(3, seed := 1))
SELECT sex, education, experience, fitted FROM predict('hires', 'fit')""",
    {"rows": Applied("", (FITTED,), _scorer, Predictor)},
    streams=True,
)
