"""A coefficient in words: the change in pay that goes with a change in its term."""

import math

from duckclust.study import terms
from duckclust.study.numbers import apart, growth, in_words
from duckclust.study.records import Study
from duckclust.study.variables import YEAR


def phrase(study: Study, term: str, estimates: list[float], reference: str | None = None) -> str:
    """As in `+4.5% and +8.2% for each unit of education`. Only a term that can move alone has a plain effect."""
    variable, in_logs = study.variables.get(term), not study.design.levels
    if not is_simple(study, term):
        return f"{in_words(apart(estimates, sign='+'))} as the coefficient of {term}"
    if term in _logs(study):
        step, cause = math.log(1.1), f"for 10% more {_logs(study)[term]}"
    elif is_date(study, term):
        step, cause = YEAR, f"for each year later of {term}"
    elif variable and variable.holds == "number" and not variable.is_indicator:
        step, cause = 1, f"for each unit of {term}"
    else:
        step, cause = 1, f"for {term}" + (f" against {reference}" if reference else "")
    if in_logs:
        shown = [f"{text}%" for text in apart([100 * growth(step * value) for value in estimates], 1, "+")]
    else:
        shown = apart([step * value for value in estimates], sign="+")
    return f"{in_words(shown)} {cause}"


def is_simple(study: Study, term: str) -> bool:
    """Whether the term is a column, its log or one of its levels, and that column is in no other term."""
    given = terms.parse(study.design.regressors, study.variables) or terms.plain(study.design.features)
    used = [factor.column for own in given for factor in own]
    alone = (own[0] for own in given if len(own) == 1 and own[0].power == 1 and used.count(own[0].column) == 1)
    return any(term == terms.label((own,)) or term.startswith(f"{own.column}=") for own in alone)


def is_date(study: Study, term: str) -> bool:
    return term in study.variables and study.variables[term].holds == "date"


def has_meaning(study: Study, term: str) -> bool:
    """The intercept is no slope, and a slope on codes is none either."""
    return term != "(intercept)" and not (term in study.variables and study.variables[term].looks_coded)


def _logs(study: Study) -> dict[str, str]:
    return {f"ln({name})": name for name in study.variables if f"ln({name})" not in study.variables}
