"""A job that scores rows with stored models."""

from duckclust.core.data.parts import LocalParts
from duckclust.design import arrow
from duckclust.design.design import Layout, Shard
from duckclust.design.infer import Survey
from duckclust.design.terms import Field, Levels, wrong_type
from duckclust.engine import scoring
from duckclust.engine.job import Job, Settings
from duckclust.errors import DuckclustError, listing
from duckclust.models import stored
from duckclust.spec.function import Applied, Call
from duckclust.sqltext import fold
from duckclust.transport import binding


class ApplyingJob(Job):
    def __init__(self, call: Call, settings: Settings) -> None:
        output = call.output
        assert isinstance(output, Applied)
        self.models = stored.load_all(settings.models or [])
        self.model = first = self.models[0]
        if first.kind not in output.kinds:
            raise DuckclustError(
                f"the model is from {first.kind}, but must be from {listing(output.kinds)}. "
                "assign takes clusterings, project takes axes and predict takes regressions."
            )
        if settings.name:  # The columns were named while binding, from the look of the model's table.
            if settings.name != stored.AXIS_NAMES[first.kind]:
                raise DuckclustError(
                    f"pass name := {stored.AXIS_NAMES[first.kind]!r}, or all the columns of the model's row."
                )
            call = call.function.call(vars(call.args) | {"name": settings.name})
        columns = [f.column for f in (*first.features, first.per) if f]
        super().__init__(
            call,
            settings,
            {fold(name): ("the model", name) for name in columns},
            first.per.column if first.per else None,
        )
        self.scorers = {i: scoring.GroupScorer(output.run(m, call.args), m.unseen) for i, m in enumerate(self.models)}

    def run(self, shards: LocalParts[Shard]) -> None:
        binding.refuse_clashes(self.call, self.intake.received)
        survey, per = Survey(shards, self.intake.types, self.call.source), self.model.per
        groups = arrow.from_texts(model.group for model in self.models)
        group = Levels(survey.key(survey.resolve(per.column)).column, groups) if per else None
        self.layout = Layout([_field(survey, feature) for feature in self.model.features], group=group)
        self.keep_scores(shards, self.scorers)


def _field(survey: Survey, feature: stored.Feature) -> Field:
    column = survey.resolve(feature.column)
    if feature.levels:
        if not arrow.is_category(survey.types[column]):
            raise wrong_type(column, survey.types[column], "text, as it did for the model")
        return Levels(column, arrow.from_texts(feature.levels))
    return survey.vector(column, feature.width) if feature.type == "vector" else survey.number(column)
