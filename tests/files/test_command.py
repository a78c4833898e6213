"""Whole runs of duckclust study: from a file, and to one."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from duckclust.cli.main import main
from duckclust.files import writing

FEATURES = "--features", "educ,sex"


@pytest.fixture
def study(capsys):
    """Runs the command, and returns what it printed below its title, or its one line of error."""

    def run(*args, status=0):
        assert main(["study", *args]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        assert err.count("\n") == status
        return err if status else out.partition("\n")[2]

    return run


@pytest.fixture
def staff():
    """Synthetic."""
    rng = np.random.default_rng(0)
    educ, sex = rng.integers(8, 19, 120), rng.choice(["남성", "female"], 120)
    return pd.DataFrame(
        {"wage": np.exp(0.1 * educ + rng.normal(1, 0.3, 120)).round(2), "educ": educ, "age": 30, "sex": sex}
    )


@pytest.mark.parametrize("name", ["saved.csv.gz", "saved.csv.zst"])
def test_the_flags_give_the_study_of_the_clean_file(study, staff, name):
    clean = staff.assign(job=np.resize(["a", "b", "c"], len(staff)), wage=staff.wage.mask(staff.index < 3))
    clean.to_parquet("clean.parquet")
    saved = clean.assign(job=clean.job.map({"a": 7, "b": 8, "c": 9}), wage=clean.wage.fillna(999998))
    with pa.output_stream(name) as packed:
        packed.write(saved.to_csv(sep=";", decimal=",").encode("cp949"))
    flags = "--encoding", "cp949", "--missing", "999998", "--categories", "job"
    found = study(name, "--features", "educ,sex,job", *flags)
    for code, level in {"job=7": "job=a", "job=8": "job=b", "job=9": "job=c"}.items():
        found = found.replace(code, level)
    assert found == study("clean.parquet", "--features", "educ,sex,job")
    Path(name).write_bytes(Path(name).read_bytes()[:-20])
    assert f"{name} cannot be converted" in study(name, "--features", "educ,sex,job", *flags, status=1)


def test_a_row_of_totals_is_refused_in_any_format(study, staff):
    pd.concat([staff, staff[:1].assign(wage=staff.wage.sum())]).to_parquet("w.parquet")
    assert "row of totals" in study("w.parquet", *FEATURES, status=1)


def test_unused_columns_are_written_as_they_were(study, staff):
    unused = {"code": "10E1", "member": "yes", "zip": "007", "rate": "1.50", "day": "31/01/2020"}
    staff.assign(**unused).to_csv("w.csv", index=False)
    study("w.csv", *FEATURES, "--out", "o.csv")
    assert pd.read_csv("o.csv", dtype=str)[list(unused)].iloc[0].to_dict() == unused
    study("w.csv", *FEATURES, "--out", "o.parquet")
    assert pd.read_parquet("o.parquet")[["code", "member", "zip", "rate", "age"]].iloc[0].tolist() == [
        "10E1",
        "yes",
        "007",
        1.5,
        30,
    ]


def test_a_sheet_is_chosen_by_its_columns_or_by_name(study, load, con, staff):
    with pd.ExcelWriter("w.xlsx") as book:
        for name, rows in {"2023": 50, "2024": 70}.items():
            staff[:rows].to_excel(book, sheet_name=name, index=False)
    load("w.xlsx", *FEATURES, "--sheet", "2024")
    assert len(con.table("source")) == 70
    assert "'2023', '2024'; --sheet" in study("w.xlsx", "--wage", "pay", "--features", "years", status=1)


@pytest.mark.parametrize("name", ["w.xlsx", "w.dta", "w.parquet", "w.duckdb", "w.json", "w.csv.gz"])
def test_a_damaged_file_gets_one_line(study, tmp_path, name):
    (tmp_path / name).write_text("not what its name says\n" * 20)
    assert study(name, *FEATURES, status=1).startswith("duckclust: ")


def test_text_stays_text_and_own_columns_are_kept(study, staff):
    risky = ["=1+1", "@cmd", "-5", "+A1", "<script>"]
    staff = staff.assign(cluster="old", ld1=7, key=2**62 + staff.index, **{"=A1": risky * 24})
    staff.to_parquet("w.parquet")
    for out in ("o.csv", "o.xlsx", "o.parquet"):
        study("w.parquet", "--features", "educ,=A1", "--out", out)
    with open("o.csv", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header[4:] == ["cluster", "ld1", "key", "'=A1", "axis1", "axis2", "segment"]
    assert [row[7] for row in rows[:5]] == ["'=1+1", "'@cmd", "-5", "'+A1", "<script>"]
    sheet = openpyxl.load_workbook("o.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["H"][:6]] == [(value, "s") for value in ["=A1", *risky]]
    assert sheet["G3"].value == str(2**62 + 1)
    pd.testing.assert_frame_equal(pd.read_parquet("o.parquet")[staff.columns], staff)


def test_a_failed_write_leaves_the_old_file(study, tmp_path, monkeypatch):
    def fail(rows, path):
        path.write_text("half")
        raise OSError("No space left on device")

    (tmp_path / "o.parquet").write_text("old")
    monkeypatch.setattr(writing, "write_parquet", fail)
    assert "No space" in study("--out", "o.parquet", status=1)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("o.parquet", "old")]
