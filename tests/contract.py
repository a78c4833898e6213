"""A call of every declared function and output, with its own example's arguments, for the tests that hold for all."""

import json
import math
from dataclasses import dataclass
from unittest import mock

import pytest
from support import records

import duckclust
from duckclust import reference, sqltext
from duckclust.functions import FUNCTIONS
from duckclust.models.base import kinds_of
from duckclust.spec import Function, Role, Surveyed

BY_NAME = {function.name: function for function in FUNCTIONS}
NUMBERS = "wage", "log_wage", "education", "experience", "tenure"
COLUMNS = "id", *NUMBERS, "sex", "regular", "industry", "segment", "part", "w"


def _example_calls():
    """For each function, the calls that its example makes, with its own last."""
    seen, found, check = [], {}, Function.call
    with duckclust.connect() as con:
        con.execute(reference.SETUP.replace("sample_wages()", "sample_wages(99)"))
        with mock.patch.object(Function, "call", lambda *args: seen.append(args) or check(*args)):
            for function in FUNCTIONS:
                con.execute(function.example if function.scalar else f"DESCRIBE {function.example}").fetchall()
                calls = {called.name: check(called, given) for called, given in reversed(seen)}
                found[function.name] = [
                    *(c for c in calls.values() if c.function is not function),
                    calls[function.name],
                ]
                seen.clear()
    return found


def _given(call):
    """The arguments that are not defaults, on the table t. There the clusters are in `segment`."""
    params = call.function.all_params
    given = {p.name: value for p in params if (value := getattr(call.args, p.name)) != p.default or p.role}
    given = {name: "segment" if value in ("cluster", ["cluster"]) else value for name, value in given.items()}
    return {name: value for name, value in given.items() if value is not None}


EXAMPLES = _example_calls()


@dataclass(frozen=True)
class Subject:
    """A function that reads another's result is tested with that `producer`, which gets the changes to the call."""

    function: Function
    output: str | None
    producer: "Subject | None" = None

    def __str__(self):
        return f"{self.function.name}-{self.output}" + (f"-{self.producer.function.name}" if self.producer else "")

    @property
    def fit(self):
        return self.producer or self

    @property
    def adds_to_rows(self):
        return self.function.outputs[self.output].adds_to_rows

    @property
    def may_be_null(self):
        """The columns that an example need not fill."""
        return {"note", "reference", "part_of", "level", "cuts", "gap", "gap_se", "is_gap_choice", "per"}

    @property
    def reads_models(self):
        return self.function.outputs[self.output].reads_models

    def takes(self, name):
        return any(param.name == name for param in self.fit.function.params)

    @property
    def features_param(self):
        roles = Role.FEATURES, Role.REGRESSORS
        return next((param.name for param in self.fit.function.params if param.role in roles), None)

    @property
    def features(self):
        return self.fit.arguments().get(self.features_param, [])

    @property
    def first(self):
        """A numeric feature, or else a column of labels."""
        return next(name for name in self.features if name in NUMBERS) if self.features else "segment"

    def arguments(self, **changes):
        given = _given(EXAMPLES[self.function.name][-1])
        if self.takes("source") and not self.producer:
            given["source"] = "t"
        if len(self.function.outputs) > 1:
            given["output"] = self.output
        given |= self.function.output_examples.get(self.output, {})
        if self.output == "merges":
            given = without([given], "k")[0] | {"id": "id"}
        return given | changes

    def call(self, **changes):
        listed = (f"{sqltext.identifier(k)} := {sqltext.literal(v)}" for k, v in self.arguments(**changes).items())
        return f"{self.function.name}({', '.join(listed)})"

    def query(self, fitted_on=None, **changes):
        if not self.producer:
            return f"FROM {self.call(**changes)}"
        own, source = {name: changes.pop(name) for name in {"name"} & set(changes)}, changes.get("source", "t")
        if self.reads_models:
            own |= {"source": source, "model": "fit"}
            changes["source"] = fitted_on or source
        else:
            own |= {self.function.params[0].name: "fit", "per": changes.get("per")}
        return f"WITH fit AS (FROM {self.producer.call(**changes)}) FROM {self.call(**own)}"

    def run(self, con, **changes):
        """The result's rows as dicts; row results in order of id."""
        return records(con, self.query(**changes) + (" ORDER BY 1" if self.adds_to_rows else ""))

    @property
    def describes_fit(self):
        """`drift` describes the source's rows as they are: their gaps and units, and with no weights or groups."""
        return not isinstance(self.function.outputs[self.output], Surveyed)


def _subjects(function, name, output):
    if isinstance(output, Surveyed):
        return [Subject(function, name, Subject(BY_NAME[kind], "model")) for kind in ("kmeans", "regress")]
    if output.reads_models:
        return [Subject(function, name, Subject(BY_NAME[kind], "model")) for kind in kinds_of(output.family)]
    if output.fixed_columns:
        made = EXAMPLES[function.name][0]
        return [Subject(function, name, Subject(made.function, made.output_name))]
    return [Subject(function, name)] if output.reads_rows else []


SUBJECTS = [s for f in FUNCTIONS for name, output in f.outputs.items() for s in _subjects(f, name, output)]


def each(where=None, taking=None):
    """Every subject or, given a condition, those of fits that meet it."""
    fits = [subject for subject in SUBJECTS if subject.describes_fit and (not where or where(subject))]
    chosen = [subject for subject in fits if not taking or subject.takes(taking)] if where or taking else SUBJECTS
    return pytest.mark.parametrize("subject", chosen, ids=str)


def fill(con, n=150):
    """The columns of the examples' tables, as small whole numbers, so that there are ties and duplicates."""
    con.execute(f"""
        CREATE OR REPLACE TABLE t AS
        SELECT id - 1 AS id, round(least(wage, 99)) AS wage, round(10 * ln(wage)) AS log_wage,
               education::DOUBLE AS education, experience::DOUBLE AS experience, tenure::DOUBLE AS tenure,
               sex, regular, industry, if(education > 15, 'r', if(experience > 15, 'q', 'p')) AS segment,
               (id % 2)::SMALLINT AS part, 1 + id // 2 % 3 AS w
        FROM sample_wages({n})""")


def without_training(found):
    """Models less their record of the source's rows, which counts the skipped ones too."""
    return [
        row | {"model": json.loads(row["model"]) | {"training": None}} if row.get("model") else row for row in found
    ]


def without(found, *names):
    return [{name: value for name, value in row.items() if name not in names} for row in found]


def assert_close(found, expected, rel=1e-9):
    assert len(found) == len(expected)
    for row, other in zip(found, expected, strict=True):
        assert list(row) == list(other)
        for name, value in row.items():
            numeric = isinstance(value[0] if isinstance(value, list) else value, float) and other[name] is not None
            if value != other[name]:
                assert numeric and value == pytest.approx(other[name], rel=rel, abs=rel * 1e-2), (name, row, other)


def has_nan(found):
    values = [item for row in found for v in row.values() for item in (v if isinstance(v, list) else [v])]
    return any(isinstance(value, float) and not math.isfinite(value) for value in values)
