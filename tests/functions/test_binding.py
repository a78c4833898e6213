"""The rules that hold for every function while its query is bound."""

import pytest
from contract import Subject, each
from support import column, refused, rows

from duckclust.engine.job import Job
from duckclust.functions import FUNCTIONS
from duckclust.spec import Role


@each()
def test_binding_never_fits(filled, subject, monkeypatch):
    fits = []
    monkeypatch.setattr(Job, "fit", lambda *args: fits.append(args))
    for prefix in ("DESCRIBE", "EXPLAIN", "CREATE OR REPLACE VIEW v AS"):
        rows(filled, f"{prefix} {subject.query()}")
    assert fits == []


@each(lambda subject: subject.adds_to_rows and not subject.function.outputs[subject.output].replaces)
def test_an_added_column_never_hides_behind_an_old_one(filled, subject):
    filled.execute(f"CREATE OR REPLACE TABLE u AS {subject.query()}")
    refused(filled, subject.query(source="u"), subject.function.name, "already has a column", "name :=")
    before, after = (column(filled, f"DESCRIBE {query}") for query in ("u", subject.query(source="u", name="again")))
    assert after[: len(before)] == before
    assert all(name.startswith("again") for name in after[len(before) :])


@each(lambda subject: not subject.producer)
def test_a_misspelt_column_is_named_with_its_near_match(filled, subject):
    for param in subject.function.params:
        if param.role:
            wrong = {"educaton": 12} if param.role is Role.REFERENCE else "educaton"
            query = f"DESCRIBE {subject.query(**{param.name: wrong})}"
            refused(filled, query, f"{subject.function.name}: {param.name} names", "Did you mean 'education'")


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_every_parameter_refuses_bad_values(filled, function):
    subject, prefix = (
        Subject(function, next(iter(function.outputs), None)),
        "SELECT" if function.scalar else "DESCRIBE FROM",
    )
    for param in function.all_params:
        for value in param.constraint.wrong + [None] * param.required:
            words = f"{function.name}: {param.name} ", param.constraint.allowed
            refused(filled, f"{prefix} {subject.call(**{param.name: value})}", *words)
