"""Scores a source's rows with stored models as they pass, a batch at a time. Nothing is kept of them."""

import dataclasses
import threading

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.data.parts import LocalParts
from duckclust.core.lazy import lazy
from duckclust.core.stacked import StackedFits
from duckclust.design import arrow, infer
from duckclust.design.conform import Conformer
from duckclust.design.cures import IN_A_TABLE
from duckclust.design.design import Design
from duckclust.design.forms import Texts
from duckclust.design.reading import Shard
from duckclust.design.terms import Term, Vector
from duckclust.design.text_numbers import Spelling
from duckclust.engine import scoring
from duckclust.engine.ingest import Ingest
from duckclust.models.base import Model
from duckclust.spec.applied import Applied
from duckclust.spec.function import Call
from duckclust.spec.outputs import GroupScorer


class Passing:
    """Several threads may use it at once."""

    def __init__(self, call: Call, models: list[Model], ingest: Ingest, first: pa.StructArray) -> None:
        """`ingest` has seen the `first` batch."""
        assert isinstance(call.output, Applied)
        self.call, self.output, self.models, self.ingest = call, call.output, models, ingest
        self.output.scorers({0: models[0]}, call.args)  # It may refuse the options.
        self._spellings: dict[str, Spelling] = {}  # Of the numbers that are text, so far.
        self._forms: dict[str, frozenset[str]] = {}  # Those that the spellings have met.
        self._lock = threading.Lock()
        source = self._source(ingest.shard([first]))
        self.matcher = scoring.Matcher(source, models)
        self.design = scoring.conformed(source, models[0], call.output.takes_gaps(call.args))
        if call.output.reads_outcome:
            self.design = scoring.observing(source, self.design, models[0])

    @lazy
    def stacked(self) -> StackedFits | None:
        """The models as compiled code takes them, if it can."""
        return self.output.stacked(self.models, self.call.args)

    @lazy
    def scorers(self) -> dict[int, GroupScorer]:
        return self.output.scorers(dict(enumerate(self.models)), self.call.args)

    def score(self, rows: pa.StructArray) -> pa.StructArray:
        shard = self.ingest.shard([rows])
        groups, members = self.matcher.groups(self._source(shard))
        scorers = {code: self.scorers[own] for code, own in enumerate(members.tolist()) if own >= 0}
        design = dataclasses.replace(self._design(shard), groups=groups) if groups.keys else self._design(shard)
        with np.errstate(all="ignore"):
            return scoring.score(shard, design, scorers, self.call.output.columns)

    def terms(self, shard: Shard) -> list[Term]:
        """As these rows must be read."""
        return self._design(shard).terms

    def members(self, shard: Shard) -> Ints:
        """Each row's model, or -1."""
        groups, members = self.matcher.groups(self._source(shard))
        return np.append(members, -1)[groups.read(shard.columns)]

    def _source(self, shard: Shard) -> infer.Source:
        return self.ingest.source(LocalParts.of([shard]), self.ingest.types)

    def _design(self, shard: Shard) -> Design:
        if not self._unsettled:
            return self.design
        source = self._source(shard)
        self._spell(shard, source)
        conformer, stored = Conformer(source), self.models[0]
        pairs = zip(stored.features, self.design.terms, strict=True)
        terms = [term.checked(conformer) if own in self._unsettled else own for term, own in pairs]
        outcome = stored.observed.outcome if self.design.outcome else None
        return dataclasses.replace(self.design, terms=terms, outcome=outcome and outcome.checked(conformer))

    @lazy
    def _unsettled(self) -> list[Term]:
        """The terms that are held against each batch's values: lists, and numbers that are text."""
        terms = filter(None, [*self.design.terms, self.design.outcome])
        return [term for term in terms if self._texts(term) or any(isinstance(own, Vector) for own in term.factors)]

    def _texts(self, term: Term) -> list[str]:
        numbers = [factor.columns[0] for factor in term.factors if not factor.coded]
        return [column for column in numbers if arrow.is_text(self.ingest.types[column])]

    def _spell(self, shard: Shard, source: infer.Source) -> None:
        """Judge the batch's texts together with the earlier ones, whose meaning must not change."""
        for column in {column for term in self._unsettled for column in self._texts(term)}:
            texts = Texts.of(arrow.encoded(shard.columns[column]).dictionary)
            forms = frozenset(texts.distinct_forms().to_pylist())
            with self._lock:
                if column in self._forms and forms <= self._forms[column]:  # Such texts can change nothing.
                    source.spellings[column] = self._spellings[column]
                    continue
            own = infer.spelling(source, column)
            with self._lock:
                before = self._spellings.get(column, own)
                both = self._spellings[column] = source.spellings[column] = before | own
                self._forms[column] = forms.union(self._forms.get(column, ()))
            guessed = before.doubtful_separator and column not in self._stored_marks
            if guessed and before.decimal_mark(column) != both.decimal_mark(column):
                raise before.ambiguity(column, IN_A_TABLE)

    @lazy
    def _stored_marks(self) -> set[str]:
        """The columns that were text in the fit too."""
        pairs = zip(self.models[0].features, self.design.terms, strict=True)
        factors = (pair for term, own in pairs for pair in zip(term.factors, own.factors, strict=True))
        return {own.columns[0] for old, own in factors if getattr(getattr(old, "of", old), "decimal_mark", None)}
