"""What is done with the columns or terms that a parameter names."""

from enum import Enum, auto

from duckclust.design import formula
from duckclust.design.formula import Columns, Formula


class Role(Enum):
    FEATURES = auto()  # The design's terms.
    REGRESSORS = auto()  # The same, with interactions.
    OUTCOME = auto()
    WEIGHTS = auto()
    GROUP = auto()  # One fit for each combination of values.
    NUMBER = auto()  # A tag of doubles, under the parameter's name.
    ORDER = auto()  # The same, but a row may miss it, and its column may still be a feature by default.
    KEY = auto()  # A tag of codes that follow the values' sort order. Those of a list are tagged by `key_tag`.
    CATEGORICAL = auto()
    REFERENCE = auto()

    def assign(self, found: Formula, param: str, value: object, texts: list[str], columns: Columns) -> list[str]:
        """Enter a parameter's texts in the formula, and return the columns that they name."""
        if self in (Role.FEATURES, Role.REGRESSORS):
            terms = [term for text in texts for term in self._terms(text, columns)]
            found.features = formula.without_repeats([*found.features, *terms])
            return [factor.column for term in terms for factor in term]
        if self in (Role.OUTCOME, Role.NUMBER, Role.ORDER):
            factor = formula.factor(texts[0], columns)
            if self is Role.OUTCOME:
                found.outcome = factor
            else:
                found.numbers[param] = factor
            if self is Role.ORDER:
                found.optional.add(param)
            return [factor.column]
        names = [columns.spelled(text) for text in texts]
        match self:
            case Role.WEIGHTS:
                [found.weights] = names
            case Role.GROUP:
                found.groups = names
            case Role.KEY if isinstance(value, str):
                [found.keys[param]] = names
            case Role.KEY:
                found.keys |= {key_tag(param, i): name for i, name in enumerate(names)}
            case Role.CATEGORICAL:
                found.categorical = names
            case Role.REFERENCE if isinstance(value, dict):
                found.reference = dict(zip(names, value.values(), strict=True))
        return names

    def _terms(self, text: str, columns: Columns) -> list[formula.Product]:
        return formula.products(text, columns) if self is Role.REGRESSORS else [(formula.factor(text, columns),)]


def key_tag(param: str, i: int) -> str:
    return f"{param}[{i}]"
