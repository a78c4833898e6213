"""CSV as a SQL source: every row and value arrives, in the type that it should have."""

import csv
import gzip
import random
from pathlib import Path

import duckdb
import fsspec
import pytest
from support import column, refused, rows

import duckclust


def test_a_file_wins_over_a_schema_and_a_frame_of_its_name(con):
    Path("pay.csv").write_text("x\n1\n2\n9\n")
    csv = con.sql("SELECT 5 AS x").df()  # noqa: F841
    for source in ("pay.csv", "*.csv"):
        assert rows(con, f"SELECT x, cluster FROM kmeans('{source}', 2)") == [(1, 1), (2, 1), (9, 2)]


@pytest.mark.parametrize(("late", "value"), [("0.5", 0.5), ('"1,200.5"', 1200.5), ("NA", None)])
def test_a_late_value_is_exact(con, late, value):
    Path("f.csv").write_text("x,y\n" + "3,1\n" * 30_000 + f"{late},{late}\n")
    query = "SELECT x, y::VARCHAR FROM standardize('f.csv', ['x'], scale := 'none') OFFSET 30000"
    assert rows(con, query) == [(value, late.strip('"'))]


@pytest.mark.parametrize(
    ("late", "value"), [("9.400 €", 9400), ("9 400,5 €", 9400.5), ("(9,5 €)", -9.5), ("n.a.", None), ("inf", None)]
)
def test_a_late_spelling_among_many_decimal_commas_is_read(con, late, value):
    Path("f.csv").write_text("i;x\n" + "".join(f"{i};1{i % 9},{i:04d} €\n" for i in range(2000)) + f"0;{late}\n")
    found = column(con, "SELECT x FROM pca('f.csv', 1, ['x', 'i'])")
    assert found == [float(f"1{i % 9}.{i:04d}") for i in range(2000)] + [value]


@pytest.mark.parametrize("seed", range(12))
def test_awkward_text_arrives_as_pythons_csv_wrote_it(con, seed):
    rng = random.Random(seed)
    pieces = ["a", "b c", "'", '"', ",", ";", "\t", "|", "#", "\\", "\n", "\r\n", "é"]
    header = ["x", rng.choice(["text", "two\nlines", "it's"]), "more"]
    table = [(i % 7, *("w" + "".join(rng.choices(pieces, k=3)) for _ in range(2))) for i in range(300)]
    with open("f.csv", "w", newline="", encoding="utf-8") as file:
        style = {"delimiter": rng.choice(",;\t|"), "lineterminator": rng.choice(["\n", "\r\n"])}
        csv.writer(file, **style).writerows([["A title"], []] * rng.randrange(3) + [header, *table])
    assert [row[:3] for row in rows(con, "FROM kmeans('f.csv', 1, ['x'])")] == table


def test_columns_pass_through_in_duckdbs_types_unless_that_loses_something(con):
    kept = {
        "x": ["1", "2"],
        "id": ["9007199254740993123", "-4"],
        "rate": ["1.50", "2e-3"],
        "flag": ["TRUE", "false"],
        "local": ["31/01/2020", "01/02/2020"],
        "at": ["2020-01-31 10:00:00", "2020-01-31 10:00:00.5"],
        "hour": ["10:30:00", "23:00:00"],
        "zip": ["01234", "99999"],
        "note": [" NA", "NA"],
    }
    lossy = {"code": ["10E1", "2E3"], "union": ["yes", "no"], "grade": ["1.1", "1.10"], "key": ["1" * 25, "2"]}
    with open("f.csv", "w", newline="") as file:
        csv.writer(file).writerows([[*kept, *lossy], *zip(*kept.values(), *lossy.values(), strict=True)])
    ours, theirs = con.sql("FROM kmeans('f.csv', 1, ['x'])"), con.sql("FROM 'f.csv'")
    assert ours.types[: len(kept)] == theirs.types[: len(kept)]
    assert [row[: len(kept)] for row in ours.fetchall()] == [row[: len(kept)] for row in theirs.fetchall()]
    assert [list(values) for values in zip(*ours.fetchall(), strict=True)][len(kept) : -2] == list(lossy.values())


@pytest.mark.parametrize(
    ("content", "features", "first"),
    [
        ("1,2\n3,4\n", ["column0", "column1"], (1, 2)),
        ("wage\n12,5\n13,5\n", ["wage"], (12.5,)),
        ("Pay, by age\n\npay,age\n$5,30\n$6,NA\n$6,31\n", ["pay", "age"], (5, 30)),
        ("'name','pay'\n'Kim, J',5\n'Lee',6\n", ["pay"], ("Kim, J", 5)),
        ('name,pay\n"a \\"b\\"",5\nc,6\n', ["pay"], ('a "b"', 5)),
        ("who,pay,more\nKim ,5,yes\nkim,6,no\nNA,7,no\n", ["pay", "more"], ("Kim ", 5, True)),
    ],
)
def test_a_table_is_found_without_names_to_look_for(con, content, features, first):
    Path("f.csv").write_text(content)
    assert column(con, "SELECT features FROM kmeans('f.csv', 1, output := 'model')") == [features]
    assert rows(con, "FROM kmeans('f.csv', 1)")[0][:-2] == first


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("source", ["3.csv", "*.csv", "f.csv.gz"])
def test_an_open_quotation_never_swallows_rows(threads, source):
    for i in range(12):
        Path(f"{i}.csv").write_text('x,s\n1,a\n2,"b\n3,c\n' if i == 3 else "x,s\n1,a\n")
    Path("f.csv.gz").write_bytes(gzip.compress(Path("3.csv").read_bytes()))
    with duckclust.connect(config={"threads": threads}) as con:
        refused(con, f"FROM kmeans('{source}', 1)", "unterminated quote")


def test_a_header_of_numbers_takes_no_row_with_it(con):
    Path("f.csv").write_text("0,1\n0,1\n5,6\n0,1\n")
    assert column(con, "FROM kmeans('f.csv', 1, ['0', '1'])") == [0, 5, 0]


def test_a_changed_file_is_looked_at_again(con):
    Path("f.csv").write_text("x\n100\n")
    con.execute("CREATE OR REPLACE VIEW v AS SELECT x FROM kmeans('f.csv', 1)")
    assert column(con, "FROM v") == [100]
    Path("f.csv").write_text("x\n0.5\n")
    assert column(con, "FROM v") == [0.5]


def test_a_model_and_its_rows_may_both_be_csv(con):
    Path("f.csv").write_text("y, x, sex, code\n$1, 1, f, 10E1\n$3, 2, m, 10E1\n$5, 3, f, 2E3\n$8, 4, m, 2E3\n")
    call = "regress('f.csv', 'y', ['x', 'sex'], output := '{}')"
    con.execute(f"COPY (FROM {call.format('model')}) TO 'm.csv'")
    found = rows(con, "SELECT code, fitted FROM predict('f.csv', 'm.csv')")
    assert found == rows(con, f"SELECT code, fitted FROM {call.format('rows')}")
    assert found[0] == ("10E1", pytest.approx(0.75))


def test_a_batch_from_the_region_na_is_scored(con):
    Path("f.csv").write_text("y,region\n1,EU\n3,EU\n10,NA\n12,NA\n")
    Path("batch.csv").write_text("id,region\n1,NA\n")
    fit = "WITH m AS (FROM regress('f.csv', 'y', ['region'], output := 'model'))"
    assert column(con, f"{fit} SELECT fitted FROM predict('batch.csv', 'm')") == [pytest.approx(11)]


def test_each_file_of_a_pattern_has_its_own_layout(con):
    Path("a.csv").write_text("x,y\n1,2\n2,2\nTotal,4\n")
    Path("b.csv").write_text("March\n\nY;X\n4;3.5\n5;3\n9;Total\n")
    assert rows(con, "SELECT x, y FROM kmeans('*.csv', 1, ['x', 'y'])") == [(1, 2), (2, 2), (3.5, 4), (3, 5)]
    Path("c.csv").write_text("x,z\n1,2\n")
    refused(con, "FROM kmeans('*.csv', 1, ['x'])", "c.csv has the columns 'x', 'z'")


@pytest.mark.parametrize("form", ["csv", "parquet", "json"])
@pytest.mark.parametrize("folder", ["year={0}/site=a%20b", "year={0}/x=7/site=a%20b"])
def test_partitions_are_columns_unless_the_files_have_them(con, form, folder):
    for year in (2020, 2021):
        Path(folder.format(year)).mkdir(parents=True)
        con.execute(f"COPY (SELECT {year % 10} AS x) TO '{folder.format(year)}/part.{form}'")
    assert rows(con, f"SELECT x, year, site FROM kmeans('**/*.{form}', 1, ['x'])") == [
        (0, 2020, "a b"),
        (1, 2021, "a b"),
    ]


def test_a_url_is_read_by_the_users_connection():
    store = fsspec.filesystem("memory")
    store.pipe("/pay.csv", b"name,x\n't Hart,1\nLee,2\nJones',9.5\n")
    with duckclust.connect() as con:
        con.register_filesystem(store)
        assert column(con, "SELECT x FROM kmeans('memory://pay.csv', 2)") == [1, 2, 9.5]
    store.rm("/pay.csv")


def test_a_missing_file_is_named(con):
    with pytest.raises(duckdb.Error, match=r"no file 'nowhere\.csv'"):
        con.execute("FROM kmeans('nowhere.csv', 2)")
