"""A file as people save it gives the clean file's result, as a SQL source and in the study."""

import gzip
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import statsmodels.formula.api as smf
from support import column, refused, rows

from duckclust.errors import DuckclustError

FEATURES = "--features", "school,sex,hired"
CALL = "regress('{}', 'wage', ['school', 'sex', 'hired'])"


def synthetic_staff(n=48):
    rng = np.random.default_rng(3)
    school = rng.integers(8, 19, n)
    return pd.DataFrame(
        {
            "name": rng.choice(["Kim", "José", "Lee"], n),
            "wage": (900 + 130 * school + rng.normal(0, 700, n)).round().astype(int) + 1000,
            "school": school,
            "sex": rng.choice(["female", "male"], n),
            "hired": pd.to_datetime(rng.integers(11000, 19000, n), unit="D").date,
        }
    )


STAFF = synthetic_staff()
SUMS = f"{STAFF.wage.sum()},{STAFF.school.sum()}"


def text(change=str, encoding="utf-8", **options):
    return lambda frame, path: Path(path).write_bytes(change(frame.to_csv(index=False, **options)).encode(encoding))


def spelled(name, spell, save=None):
    return lambda frame, path: (save or text())(frame.assign(**{name: frame[name].map(spell)}), path)


def lines(change):
    return text(lambda whole: "".join(change(whole.splitlines(keepends=True))))


def sheet(frame, path):
    frame.to_excel(path, index=False)


def report(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["wage and school"], "Year": [2024]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="pay", startrow=2, startcol=1, index=False)
        book.book["pay"]["A1"] = "Survey of wage by school"
        book.book["pay"].append([None, "Total", int(frame.wage.sum())])


def with_apostrophes(save):
    names = ["'t Hart", "#1 Kim", *["Lee"] * 20, "Jones'"]
    return lambda frame, path: save(frame.assign(name=(names * 3)[: len(frame)]), path)


def coded(write, **options):
    labels = {"sex": {1: "female", 2: "male"}, "school": {18: "18 and over", 8: "primary"}}

    def save(frame, path):
        write(frame.assign(sex=frame.sex.map({"female": 1, "male": 2})), path, variable_value_labels=labels, **options)

    return save


SAVED = {
    "clean.csv": text(),
    "apostrophes.csv": with_apostrophes(text()),
    "apostrophes.xlsx": with_apostrophes(sheet),
    "mark and CRLF.csv": text(encoding="utf-8-sig", lineterminator="\r\n"),
    "mixed endings.csv": lines(lambda all: [line[:-1] + ["\r\n", "\n", "\r"][i % 3] for i, line in enumerate(all)]),
    "space after comma.csv": text(lambda whole: whole.replace(",", ", ")),
    "tabs.tsv": text(sep="\t"),
    "dollars.csv": spelled("wage", "${:,.2f}".format),
    "euros.csv": spelled("wage", lambda wage: f"{wage:,} €".replace(",", "."), text(sep=";")),
    "comma thousands.csv": spelled("wage", "{:,}".format),
    "space thousands.csv": spelled("wage", lambda wage: f"{wage:,}".replace(",", " "), text(sep=";")),
    "point thousands.csv": lambda frame, path: spelled(
        "wage", lambda wage: f"{wage:,}".replace(",", "."), text(sep=";", decimal=",")
    )(frame.assign(hours=38.5), path),
    "day first.csv": spelled("hired", "{:%d/%m/%Y}".format),
    "month first.csv": spelled("hired", lambda day: f"{day.month}/{day.day}/{day:%y} 12:00 AM"),
    "month names.xlsx": spelled("hired", "{:%B %d, %Y}".format, sheet),
    "title.csv": text("Hourly wage by school, sex and hired\n\n{}".format),
    "wide title.CSV": text('"Pay,\nin full",,,,\r\n\r\n\r\nRows:,48,,,\r\n{}'.format, lineterminator="\r\n"),
    "units.csv": lines(lambda all: [all[0], ",EUR,years,,\n", *all[1:]]),
    "blank rows.csv": lines(lambda all: [*all[:9], ",,,,\n  \n\n", *all[9:], "Source: payroll, 2024\n"]),
    "joined.csv": lines(lambda all: [*all[:20], all[0], *all[20:]]),
    "total.csv": text(lambda whole: f"{whole}Total,{SUMS},,\nAverage,{STAFF.wage.mean():.0f},,,\n"),
    "capitals.csv": text(lambda whole: whole.replace("wage,school", "WAGE , School")),
    "trailing commas.csv": text(lambda whole: whole.replace("\n", ",\n")),
    "packed.csv.gz": lambda frame, path: Path(path).write_bytes(gzip.compress(frame.to_csv().encode())),
    "report.xlsx": report,
    "rows.json": lambda frame, path: frame.astype({"hired": str}).to_json(path, orient="records"),
    "sex=1/school=2/a.parquet": pd.DataFrame.to_parquet,
    "sex=1/a.csv": text(),
    "labels.dta": coded(pyreadstat.write_dta),
    "labels.sav": coded(pyreadstat.write_sav),
    "transport.xpt": pyreadstat.write_xport,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_gives_the_clean_result(con, load, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    SAVED[name](STAFF, name)
    days = pd.to_datetime(STAFF.hired).astype("datetime64[s]").astype(int) / 86400
    expected = smf.ols("wage ~ school + sex + days", STAFF.assign(days=days)).fit().params
    load(name, *FEATURES)
    for source in (name, "source"):
        terms, estimates, n, skipped = zip(
            *rows(con, f"SELECT term, estimate, n, n_skipped FROM {CALL.format(source)}"), strict=True
        )
        assert [term.lower() for term in terms[1:]] == ["school", "sex=male", "hired"]
        assert estimates == pytest.approx(expected[["Intercept", "school", "sex[T.male]", "days"]].tolist())
        assert (n[0], skipped[0]) == (len(STAFF), 0)


def once(old, new):
    return text(lambda whole: whole.replace(old, new, 1))


DOUBTFUL = {
    "dots": (
        spelled("wage", lambda wage: f"{wage:,}".replace(",", "."), text(sep=";")),
        "thousands separator",
        "decimal_separator := ','",
        ["--decimal", ","],
    ),
    "dots by commas": (
        lambda frame, path: spelled("wage", lambda wage: f"{wage:,}".replace(",", "."))(
            frame.assign(wage=[900, 1100, *frame.wage[2:]]), path
        ),
        "thousands separator",
        "decimal_separator := ','",
        ["--decimal", ","],
    ),
    "word": (
        lines(lambda all: [*all, "Kim,2000,refused,male,2020-01-01\n"]),
        "'refused'",
        "TRY_CAST",
        ["--missing", "refused"],
    ),
    "days": (spelled("hired", "{0:%m}/03/{0:%Y}".format), "'01/03/", "strptime", ["--dates", "dmy"]),
    "case": (once("female", "Female"), "both 'Female' and 'female'", "read_csv", ["--categories", "sex"]),
    "grades": (
        spelled("school", lambda n: f"1.{n - 7}"),
        "'1.1' and '1.10'",
        "categorical",
        ["--categories", "school"],
    ),
    "latin": (text(encoding="cp1252"), "not UTF-8", "encoding :=", ["--encoding", "cp1252"]),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubt_names_a_cure_that_its_user_can_apply(con, load, case):
    save, cause, in_sql, flags = DOUBTFUL[case]
    save(STAFF, "f.csv")
    assert "--" not in refused(con, f"FROM {CALL.format('f.csv')}", cause, in_sql)
    with pytest.raises(DuckclustError, match=f"{re.escape(cause)}.*{flags[0]}") as caught:
        load("f.csv", *FEATURES)
    assert ":=" not in str(caught.value)
    load("f.csv", *FEATURES, *flags)
    assert column(con, f"SELECT DISTINCT n FROM {CALL.format('source')}") == [len(STAFF)]
    assert column(con, "SELECT max(wage) FROM source") == [STAFF.wage.max()]


def test_the_cure_for_dots_works_in_sql(con):
    DOUBTFUL["dots"][0](STAFF, "f.csv")
    cured = "WITH f AS (FROM read_csv('f.csv', decimal_separator := ',', thousands := '.'))"
    assert column(con, f"{cured} SELECT max(wage) FROM standardize('f', ['wage'], scale := 'none')") == [
        STAFF.wage.max()
    ]


BROKEN = {
    "bare total": (text(lambda whole: f"{whole},{SUMS},,\n"), "row of totals"),
    "stale total": (text(lambda whole: f"{whole}Total,{STAFF.wage.sum() - 900},,,\n"), "does not add up"),
    "subtotals": (text(lambda whole: f"{whole}Sales Total,{SUMS},,\nGrand Total,{SUMS},,\n"), "subtotals"),
    "open quote": (once("Lee", '"Lee'), "unterminated quote"),
    "extra field": (lines(lambda all: [*all, "Lee,2,000,12,male,2020-01-01\n"]), "Line: 50"),
    "two wages": (once("name", "wage"), "two columns are called 'wage'"),
    "nothing": (text(lambda whole: "\n"), "is empty"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_refused_alike(con, load, case):
    save, cause = BROKEN[case]
    save(STAFF, "f.csv")
    refused(con, f"FROM {CALL.format('f.csv')}", cause)
    with pytest.raises(DuckclustError, match=cause):
        load("f.csv", *FEATURES)


def test_rows_that_only_look_like_totals_and_notes_stay(con):
    Path("f.csv").write_text("firm,x,y\nShell,1,5\nTotal,3,4\nBP,2,9\nAverage,7,1\n#4,2,\nEni,,\n")
    assert column(con, "SELECT firm FROM kmeans('f.csv', 1, ['x'])") == ["Shell", "Total", "BP", "Average", "#4", "Eni"]


@pytest.mark.parametrize(("others", "groups"), [(["EU", "Asia"], 3), (["Europe", "Asia"], 3), (["female", "male"], 2)])
def test_na_is_a_place_only_among_places(con, load, others, groups):
    Path("f.csv").write_text("wage,g\n" + "".join(f"{i},{g}\n" for i, g in enumerate([*others, "NA"] * 2)))
    load("f.csv", "--features", "g")
    for source in ("f.csv", "source"):
        assert len(rows(con, f"FROM kmeans('{source}', 1, ['wage'], per := 'g', output := 'model')")) == groups


def test_missing_codes_and_categories(con, load):
    Path("f.csv").write_text('wage,job,age,other\n"$999,998",9,99,99\n$5,10,-9.0,-9\n$6,99,DK,DK\n$7,9,30,1\n')
    flags = "--missing", "-9,dk,999998", "--missing", "JOB=99", "--categories", "job"
    assert load("f.csv", "--features", "job,age", *flags).categories == ("job",)
    assert rows(con, "FROM source") == [
        (None, "9", 99, "99"),
        (5, "10", None, "-9"),
        (6, None, None, "DK"),
        (7, "9", 30, "1"),
    ]
    assert column(con, "SELECT DISTINCT typeof(job) FROM source") == ["ENUM('9', '10')"]
    with pytest.raises(DuckclustError, match="the study has no column 'other'"):
        load("f.csv", "--features", "job", "--categories", "other")


def test_flags_apply_to_files_that_have_types(con, load):
    with duckdb.connect("hr.duckdb") as database:
        database.execute("CREATE TABLE t AS FROM (VALUES ('1,5', 10.0::DOUBLE, 99), ('NA', 9, 30)) t(wage, job, age)")
    load("hr.duckdb", "--features", "job,age", "--categories", "job", "--missing", "99")
    assert rows(con, "FROM source") == [(1.5, "10", None), (None, "9", 30)]
