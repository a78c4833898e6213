"""The study's steps, in order."""

import itertools

import duckdb

from duckclust.study import checks, findings, held_out, regimes, rows, sections, segments, separation, slopes, units
from duckclust.study.queries import Queries, listed
from duckclust.study.records import Names, Separation, Study, StudyDesign


def run(con: duckdb.DuckDBPyConnection, design: StudyDesign, title: str) -> Study:
    """Study the table `source`. Some steps run on cursors, so no transaction may be open."""
    study = Study(con, title, design, _names(design, con.table("source").columns))
    q = Queries(study)
    prepare(q)
    segments.find(q)
    segments.describe(q)
    segments.regress(q)
    if not study.repeated:
        _judge(q)
    if design.gap:
        segments.decompose(q, design.gap)
    study.sections = sections.build(study)
    study.answer, study.evidence = findings.answer(study), findings.evidence(study)
    return study


def labelled_rows(study: Study) -> duckdb.DuckDBPyRelation:
    """Every row of the source, in order, with its axes and its cluster. Rows left out have NULL."""
    names, row = study.names, study.names.own("row")
    return study.con.sql(f"""
        SELECT * EXCLUDE ({row}) FROM (SELECT *, row_number() OVER () AS {row} FROM source)
        LEFT JOIN (SELECT {row}, {listed([*names.axes, names.cluster])} FROM segments) USING ({row}) ORDER BY {row}""")


def prepare(q: Queries) -> None:
    """Checks the data, and chooses the rows."""
    rows.check_columns(q)
    rows.settle_scale(q)
    checks.refuse_codes(q)
    rows.choose(q)
    rows.absorb_wide_categories(q)
    q.study.cautions = list(checks.cautions(q))
    q.study.repeated = None if q.design.unit else units.repeated_id(q)


def _judge(q: Queries) -> None:
    found, contest = q.study.conclusions, None
    segments.sample(q)
    separation.match_levels(q)
    separated = q.aside(_judge_separation)
    if held_out.is_possible(q):
        held_out.split(q)
        contest = held_out.compete(q, "held_out", in_logs=not q.design.levels)
        contest = contest if contest.is_valid else None
    found.separation = separated()
    mixed = q.aside(lambda own: regimes.judge(own, contest))
    found.slopes = slopes.judge(q, contest)
    found.regimes = mixed()


def _judge_separation(q: Queries) -> Separation:
    segments.resample(q)
    return separation.judge(q)


def _names(design: StudyDesign, columns: list[str]) -> Names:
    taken = [name.lower() for name in columns]

    def free(*wishes: str) -> str:
        """No column may even start with it, since functions add suffixes."""
        spares = (f"{wishes[-1]}_{i}" for i in itertools.count(2))
        return next(w for w in itertools.chain(wishes, spares) if not any(t.startswith(w.lower()) for t in taken))

    axis, outcome = free("ld", "axis"), design.wage if design.levels or design.logged else free(f"log_{design.wage}")
    return Names(free("study"), outcome, free("cluster", "segment"), axis, [f"{axis}1", f"{axis}2"])
