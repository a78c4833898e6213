import numpy as np

from duckclust.functions import common
from duckclust.models import drift
from duckclust.spec import BIGINT, BOOLEAN, DOUBLE, TEXT, Args, Column, Function, Surveyed, Values

_COLUMNS = (
    Column("kind", TEXT, "`'cluster'`, `'feature'`, `'unseen'` or `'missing'`."),
    Column("name", TEXT, "The cluster's number, a term, or `column=level`."),
    Column("before", DOUBLE, "In the training rows: a number's mean, or else a share of the rows."),
    Column("after", DOUBLE, "The same in the source."),
    Column("shift", DOUBLE, "`after` - `before`. For a mean, in standard deviations of the training rows."),
    Column("note", TEXT, "What drifted, in words, or why that cannot be told."),
    Column("is_drift", BOOLEAN, "Whether the change is large and beyond chance. NULL if that cannot be told."),
    Column("n", BIGINT, "The source's rows that `after` is a mean or a share of."),
    Column("per", TEXT, "For a model fitted with `per`: the group, as `column=value`."),
)


def _rows(survey: drift.Survey, args: Args) -> Values:
    found = [change._asdict() | {"per": group} for group, change in drift.changes(survey)]
    return {
        own.name: np.array(
            [own.type.blank if row[own.name] is None else row[own.name] for row in found], own.type.dtype
        )
        for own in _COLUMNS
    }


DRIFT = Function(
    "drift",
    "Reuse",
    "Data drift: shows how the rows differ from those that a stored model was fitted on.",
    f"""It takes any model. There is a row for each cluster's share, each number's mean and each level's share,
    for each level or group that the fit did not see, and for each term with missing values then or now.
    Each term uses all the rows that have it, unweighted.

    `is_drift` needs an effect of {drift.LEAST_EFFECT:g} (Cohen's d, or his h for a share) and {drift.LEAST_Z:g}
    standard errors. A column that seems to be in other units is drift too, and so is an unseen level.
    A model from release 0.1 has no record of its training rows, so `before` is NULL and the note says why.""",
    (common.SOURCE, common.MODEL_SOURCE),
    """WITH fit AS (FROM kmeans('wages', 3, ['wage', 'experience'], output := 'model')),
     cents AS (SELECT * REPLACE (100 * wage AS wage) FROM sample_wages(2000, seed := 1))
SELECT kind, name, before, after, note FROM drift('cents', 'fit')""",
    {"changes": Surveyed("A row for each thing compared.", _COLUMNS, _rows)},
    streams=True,
)
