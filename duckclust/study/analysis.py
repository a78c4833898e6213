"""The study's queries. Each result is kept as a table, so the log of statements can be run again."""

import dataclasses
import itertools
import re
import textwrap

import duckdb

from duckclust.errors import DuckclustError
from duckclust.sqltext import identifier, is_quantity, literal
from duckclust.study import findings, sections
from duckclust.study.records import Names, Row, Study, StudyDesign

MOST_K = 8
FEWEST_ROWS = 40
_LARGE = 100_000  # Above this many rows, fewer resamples say enough.
_LOGGED = re.compile(r"(?i)(log|ln)([_ .(]|wage)|lwage$")
_SAME_AS_WAGE = 0.995


def run(con: duckdb.DuckDBPyConnection, design: StudyDesign, title: str) -> Study:
    """Study the table `source`."""
    analysis = _Analysis(con, design, title)
    analysis.choose_rows()
    analysis.segment()
    analysis.regress()
    analysis.shuffle()
    analysis.resample()
    analysis.hold_out()
    if design.gap:
        analysis.decompose(design.gap)
    study = analysis.study
    study.sections, study.sentences = sections.build(study), findings.sentences(study)
    return study


def labelled_rows(study: Study) -> duckdb.DuckDBPyRelation:
    """Every row of the source, in order, with its axes and its cluster. Rows left out have NULL."""
    names, row = study.names, identifier(study.names.row)
    added = ", ".join(map(identifier, [*names.axes, names.cluster]))
    return study.con.sql(f"""
        SELECT * EXCLUDE ({row}) FROM (SELECT *, row_number() OVER () AS {row} FROM source)
        LEFT JOIN (SELECT {row}, {added} FROM segments) USING ({row}) ORDER BY {row}""")


class _Analysis:
    def __init__(self, con: duckdb.DuckDBPyConnection, design: StudyDesign, title: str) -> None:
        self.types = {name: kind for name, kind, *_ in con.execute("DESCRIBE source").fetchall()}
        self.design, self.study = design, Study(con, title, design, _names(design, list(self.types)))
        self.wage, self.features = identifier(design.wage), literal(design.features)
        self.coding = f", categorical := {literal(design.categories)}" if design.categories else ""
        self.weight = identifier(design.weights) if design.weights else "1"
        self.weights = f", weights := {literal(design.weights)}" if design.weights else ""
        self.seeded = self.weights + (f", seed := {design.seed}" if design.seed else "")
        self.k, self.n = design.k or 0, 0

    @property
    def names(self) -> Names:
        return self.study.names

    def make(self, table: str, purpose: str, query: str) -> None:
        statement = f"CREATE TABLE {table} AS\n{textwrap.dedent(query).strip()}"
        self.study.con.execute(statement).fetchall()
        self.study.sql.append(f"-- {purpose}\n{statement};")

    def result(self, table: str, purpose: str, query: str) -> list[Row]:
        self.make(table, purpose, query)
        found = self.study.con.execute(f"FROM {table}")
        columns = ["cluster" if d[0] == self.names.cluster else d[0] for d in found.description]
        self.study.results[table] = [dict(zip(columns, row, strict=True)) for row in found.fetchall()]
        return self.study.results[table]

    def choose_rows(self) -> None:
        design, names = self.design, self.names
        for name in filter(None, (design.wage, design.weights)):
            self._require_numbers(name)
        if _LOGGED.match(design.wage) and not design.levels:
            raise DuckclustError(
                f"{design.wage!r} looks like a log already. Pass the wage itself, or --levels to use it as it is."
            )
        reasons = [(self._missing(name), f"{name} is missing") for name in design.columns]
        reasons.insert(1, (f"{self.wage} <= 0", f"{design.wage} is zero or negative"))
        reasons += [(f"{self.weight} = 0", f"{design.weights} is zero")] if design.weights else []
        indent = "\n" + " " * 16
        reason = "CASE" + "".join(f"{indent}WHEN {test} THEN {literal(text)}" for test, text in reasons) + " END"
        counts = self.result("row_counts", "The rows left out, each under its first reason.", f"""
            SELECT {reason} AS reason, count(*) AS n
            FROM source GROUP BY 1 ORDER BY 2, 1""")  # fmt: skip
        self.n = sum(row["n"] for row in counts if row["reason"] is None)
        if self.n < FEWEST_ROWS:
            causes = "".join(f"; {row['reason']} in {row['n']:,}" for row in counts if row["reason"])
            raise DuckclustError(f"a study needs {FEWEST_ROWS} rows, and {self.n} can be used{causes}.")
        outcome = "" if design.levels else f", ln({self.wage}) AS {identifier(names.outcome)}"
        self.make("workers", "The rows used.", f"""
            SELECT {", ".join(map(identifier, [names.row, *design.columns]))}{outcome}
            FROM (SELECT *, row_number() OVER () AS {identifier(names.row)} FROM source)
            WHERE {reason} IS NULL""")  # fmt: skip
        self._refuse_the_wage_as_a_feature()

    def segment(self) -> None:
        if not self._has_two_axes():
            self.study.names = dataclasses.replace(self.names, axes=self.names.axes[:1])
        self.make("axes", "The axes that best separate three equal bands of the wage.", f"FROM {self._lda('workers')})")
        axes = ", ".join(map(identifier, self.names.axes))
        [(kinds,)] = self.study.con.execute(f"SELECT count(*) FROM (SELECT DISTINCT {axes} FROM axes)").fetchall()
        if kinds < self.k:
            raise DuckclustError(f"the features tell only {kinds} kinds of worker apart. Add features, or lower --k.")
        if not self.k:
            call = f"choose_k('axes', {MOST_K}, {literal(self.names.axes)}, scale := 'none'{self.seeded})"
            tried = self.result("choices", "The candidates for k.", f"FROM {call}")
            self.k = max(tried[1:], key=lambda row: row["silhouette"] or -1)["k"]
        self.make(
            "segments", "k-means on the axes. The wage only numbers the clusters.", f"FROM {self._kmeans('axes')})"
        )
        self.result("quality", "The silhouette.", f"FROM {self._quality('segments', 20_000)})")
        described = literal([self.design.wage, *self.design.features])
        call = f"cluster_profile('segments', {described}, {literal(self.names.cluster)}{self.weights}{self.coding})"
        self.result("profile", "Who is in each cluster.", f"FROM {call}")

    def regress(self) -> None:
        per = f", per := {literal(self.names.cluster)}"
        self.result("by_cluster", "A regression in each cluster.", f"FROM regress({self._model('segments')}{per})")
        self.result("pooled", "One regression over all rows.", f"FROM regress({self._model('segments')})")
        self.result("tests", "Are the coefficients equal?", f"FROM regress_compare({self._model('segments')}{per})")

    def shuffle(self) -> None:
        row, draw = identifier(self.names.row), identifier(self.names.row + "_draw")
        columns = ", ".join(map(identifier, self.design.columns))
        self.make("ranked", "The rows, numbered in an order that does not depend on the file's.", f"""
            SELECT * REPLACE (row_number() OVER (ORDER BY {columns}) AS {row})
            FROM workers""")  # fmt: skip
        per, shuffles = f", per := {literal(self.names.row + '_draw')}", 3 if self.n > _LARGE else 9
        self.result("shuffled", "The silhouette again, with the wages dealt out at random.", f"""
            WITH copies AS (FROM ranked, range({shuffles}) AS draws({draw})),
                 dealt AS (
                     SELECT {draw}, {self.wage}, row_number() OVER (
                         PARTITION BY {draw} ORDER BY hash(hash({row}), {draw}, {self.design.seed})) AS {row}
                     FROM copies),
                 mixed AS (FROM (SELECT * EXCLUDE ({self.wage}) FROM copies) JOIN dealt USING ({draw}, {row})),
                 mixed_axes AS (FROM {self._lda("mixed")}{per})),
                 mixed_segments AS (FROM {self._kmeans("mixed_axes")}{per}))
            FROM {self._quality("mixed_segments", 5000)}{per})""")  # fmt: skip

    def resample(self) -> None:
        options = f"target := {literal(self.design.wage)}, bins := 3, components := {len(self.names.axes)}"
        options += f", order_by := {literal(self.design.wage)}, resamples := {20 if self.n > _LARGE else 50}"
        call = f"stability('workers', {self.k}, {self.features}, {options}{self.seeded}{self.coding})"
        self.result("stabilities", "The bootstrap, with the bands and axes fitted again each time.", f"FROM {call}")

    def hold_out(self) -> None:
        names, outcome = self.names, identifier(self.names.outcome)
        held = f"hash({identifier(names.row)}, {self.design.seed}) % 4 = 0"
        cluster, model = literal(names.cluster), ", output := 'model')"
        own, one = (f"{names.row}_{part}" for part in ("own", "one"))
        self.result("held_out", "Every step fitted on three quarters of the rows, and judged on the rest.", f"""
            WITH train AS (FROM ranked WHERE NOT {held}),
                 test AS (FROM ranked WHERE {held}),
                 axes_fit AS (FROM {self._lda("train")}{model}),
                 train_axes AS (FROM project('train', 'axes_fit', {len(names.axes)}, name := {literal(names.axis)})),
                 test_axes AS (FROM project('test', 'axes_fit', {len(names.axes)}, name := {literal(names.axis)})),
                 cluster_fit AS (FROM {self._kmeans("train_axes")}{model}),
                 train_segments AS (FROM assign('train_axes', 'cluster_fit', name := {cluster})),
                 test_segments AS (FROM assign('test_axes', 'cluster_fit', name := {cluster})),
                 own_fit AS (FROM regress({self._model("train_segments")}, per := {cluster}{model}),
                 one_fit AS (FROM regress({self._model("train")}{model}),
                 own AS (FROM predict('test_segments', 'own_fit', name := {literal(own)})),
                 "both" AS (FROM predict('own', 'one_fit', name := {literal(one)})),
                 errors AS (
                     SELECT {self.weight}::DOUBLE AS w, ({outcome} - {identifier(own + "_fitted")}) ** 2 AS own,
                            ({outcome} - {identifier(one + "_fitted")}) ** 2 AS one
                     FROM "both"),
                 gains AS (
                     SELECT *, sum(w * (one - own)) OVER () / sum(w) OVER () AS gain
                     FROM errors WHERE own + one NOT NULL)
            SELECT count(*) AS n, sqrt(weighted_avg(own, w)) AS by_cluster, sqrt(weighted_avg(one, w)) AS pooled,
                   any_value(gain) AS gain, sqrt(sum((w * (one - own - gain)) ** 2)) / sum(w) AS gain_error
            FROM gains""")  # fmt: skip

    def decompose(self, split: str) -> None:
        x = [name for name in self.design.features if name != split]
        if not x:
            raise DuckclustError(f"--gap needs a feature other than {split!r}.")
        call = f"oaxaca('segments', {literal(self.names.outcome)}, {literal(x)}, {literal(split)}"
        call += self.weights + self.coding
        self.result("gap", "The gap over all rows.", f"FROM {call})")
        self.result("gap_by_cluster", "The gap in each cluster, turned to the same direction.", f"""
            SELECT {identifier(self.names.cluster)}, component, term, std_error,
                   if(group_b = (SELECT any_value(group_b) FROM gap), estimate, -estimate) AS estimate
            FROM {call}, per := {literal(self.names.cluster)})""")  # fmt: skip

    def _has_two_axes(self) -> bool:
        """As one group of `per`, rows that cannot give them return NULL, where alone they would be an error."""
        everyone = f"WITH everyone AS (SELECT * REPLACE (0 AS {identifier(self.names.row)}) FROM workers)"
        call = f"{self._lda('everyone')}, per := {literal(self.names.row)}, output := 'model')"
        return self.study.con.execute(f"{everyone} SELECT components FROM {call}").fetchall() == [(2,)]

    def _lda(self, source: str) -> str:
        """This and the next two leave the call's bracket open."""
        options = f"bins := 3, components := {len(self.names.axes)}, name := {literal(self.names.axis)}{self.weights}"
        return f"lda('{source}', {literal(self.design.wage)}, {self.features}, {options}{self.coding}"

    def _kmeans(self, source: str) -> str:
        options = f"scale := 'none', order_by := {literal(self.design.wage)}, name := {literal(self.names.cluster)}"
        return f"kmeans('{source}', {self.k}, {literal(self.names.axes)}, {options}{self.seeded}"

    def _quality(self, source: str, sample: int) -> str:
        options = f"{literal(self.names.cluster)}, scale := 'none', sample := {sample}{self.seeded}"
        return f"cluster_quality('{source}', {literal(self.names.axes)}, {options}"

    def _model(self, source: str) -> str:
        return f"'{source}', {literal(self.names.outcome)}, {self.features}{self.weights}{self.coding}"

    def _missing(self, name: str) -> str:
        column = identifier(name)
        return f"{column} IS NULL" + (f" OR NOT isfinite({column})" if self.types[name] in ("DOUBLE", "FLOAT") else "")

    def _is_number(self, name: str) -> bool:
        return is_quantity(self.types[name])

    def _require_numbers(self, name: str) -> None:
        if not self._is_number(name):
            [(example,)] = self.study.con.execute(f"SELECT min({identifier(name)})::VARCHAR FROM source").fetchall()
            found = f"values such as {example!r}" if example else "no values"
            raise DuckclustError(f"column {name!r} must hold numbers, but has {found}.")

    def _refuse_the_wage_as_a_feature(self) -> None:
        for name in filter(self._is_number, self.design.features):
            column = f"{identifier(name)}::DOUBLE"
            query = f"SELECT corr({column}, {self.wage}), corr({column}, ln({self.wage})) FROM workers"
            if any(abs(r or 0) > _SAME_AS_WAGE for r in self.study.con.execute(query).fetchall()[0]):
                raise DuckclustError(
                    f"the feature {name!r} is the wage, or the wage in other units. Clustering on the wage "
                    "flattens every slope within the clusters, so leave it out."
                )


def _names(design: StudyDesign, columns: list[str]) -> Names:
    taken = [name.lower() for name in columns]

    def free(*wishes: str) -> str:
        """No column may even start with it, since functions add suffixes."""
        spares = (f"{wishes[-1]}_{i}" for i in itertools.count(2))
        return next(w for w in itertools.chain(wishes, spares) if not any(t.startswith(w.lower()) for t in taken))

    axis, outcome = free("ld", "axis"), design.wage if design.levels else free(f"log_{design.wage}")
    return Names(free("row_number"), outcome, free("cluster", "segment"), axis, [f"{axis}1", f"{axis}2"])
