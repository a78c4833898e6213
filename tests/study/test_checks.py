"""The data check, on synthetic tables."""

import shlex

import numpy as np
import pytest
from support import frame

from duckclust.errors import DuckclustError
from duckclust.study import analysis
from duckclust.study.queries import Queries
from duckclust.study.records import Names, Study, StudyDesign

FEATURES = "education,experience"


@pytest.fixture
def workers(con):
    return frame(con, "FROM sample_wages(600)")


def prepared(con, table, features=FEATURES):
    con.from_df(table).create("source")
    names = Names("study", "log_wage", "cluster", "ld", ["ld1", "ld2"])
    study = Study(con, "", StudyDesign("wage", features.split(",")), names)
    analysis.prepare(Queries(study))
    return study


def test_codes_stop_the_study_and_the_advised_flags_settle_them(study, studied, workers):
    coded = workers.assign(wage=workers.wage.mask(workers.id <= 12, 999998))
    coded.loc[20:24, "education"], coded.loc[30:32, "education"] = 99, -9
    coded.to_csv("w.csv", index=False)
    said = study("w.csv", "--features", FEATURES, status=1)
    assert "'wage' has 12 rows of 999998" in said and "'education' has 3 rows of -9 and 5 rows of 99" in said
    missing, keep = (shlex.split(flags.rstrip(".\n")) for flags in said.split(" pass ")[1].split(". If they are real,"))
    clean = coded[(coded.wage < 999) & coded.education.between(0, 30)]
    assert studied(coded, FEATURES, *missing)["tables"]["pooled"] == studied(clean, FEATURES)["tables"]["pooled"]
    assert "-9 to 99" in studied(coded, FEATURES, *keep)["text"]


@pytest.mark.parametrize(
    ("values", "code", "rows"),
    [(range(46), -9, 4), (range(1, 3), 9, 30), (range(18, 65), 99, 2), (range(6, 21), 98, 1), (range(6, 21), -1, 200)],
)
def test_a_code_is_found(con, workers, values, code, rows):
    x = np.r_[np.full(rows, code), np.resize(values, len(workers) - rows)]
    with pytest.raises(DuckclustError, match=f"'x' has {rows} rows? of {code},"):
        prepared(con, workers.assign(x=x), "x")


@pytest.mark.parametrize(
    "values",
    [
        range(18, 100),
        range(-4, 5),
        [-1, 1],
        range(1, 10),
        [8, 8, *range(11, 16)],
        [-2, -1, -1, *range(40), 0, 0],
        [*range(90)] * 6 + [999, 2300],
    ],
)
def test_real_values_are_no_codes(con, workers, values):
    assert prepared(con, workers.assign(x=np.resize(values, len(workers))), "x").variables["x"].high == max(values)


def test_top_coding_and_coded_names_are_reported_and_give_no_slope(studied, workers):
    occupation = np.random.default_rng(0).integers(1, 10, len(workers))
    wage = np.exp(2 + 0.05 * workers.education + 0.1 * (occupation * 4 % 9) + np.log(workers.weight / 1000))
    table = workers.assign(wage=wage.clip(upper=40).round(2), occ_code=occupation)
    found = studied(table, "education,occ_code")
    top, codes = found["cautions"]
    assert f"{(table.wage == 40).sum()} rows" in top and "--categories occ_code" in codes and top in found["text"]
    assert found["verdicts"]["segments_differ"] is False and "unit of occ_code" not in found["text"]
    assert len(studied(table, "education,occ_code", "--categories", "occ_code")["cautions"]) == 1


def test_a_clean_table_has_no_doubts(con, workers):
    study = prepared(con, workers.assign(job_id=workers.id % 40 + workers.education), f"{FEATURES},tenure,firm_size")
    assert not study.cautions and not study.repeated


@pytest.mark.parametrize(("name", "found"), [("hhid", "hhid"), ("Employee ID", "Employee ID"), ("office", None)])
def test_a_repeated_id_is_known_by_its_name(con, workers, name, found):
    shared = np.random.default_rng(0).integers(250, size=len(workers))
    assert prepared(con, workers.assign(**{name: shared})).repeated == found


@pytest.mark.parametrize("name", ["lwage", "y"])
def test_a_log_is_refused_until_it_is_declared_and_keeps_its_negative_values(study, studied, workers, name):
    cheap = workers.assign(wage=workers.wage / 12)
    logged = cheap.assign(wage=np.log(cheap.wage)).rename(columns={"wage": name})
    found, plain = studied(logged, FEATURES, "--wage", name, "--logged"), studied(cheap, FEATURES)
    assert found["tables"]["row_counts"] == [{"reason": None, "n": 600}] and "--levels" not in found["text"]
    assert found["findings"][:2] == plain["findings"][:2]
    assert studied(logged, FEATURES, "--wage", name, "--levels")["text"] == found["text"]
    assert "Pass --logged" in study("w.csv", "--features", FEATURES, "--wage", name, status=1)
