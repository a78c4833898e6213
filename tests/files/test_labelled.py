"""Stata, SPSS and SAS files: value labels, missing codes and encodings."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from support import column, refused, rows

from duckclust.errors import DuckclustError


@pytest.fixture
def both(con, load):
    """A column's values, which must be the same in the study and in SQL."""

    def read(name, wanted):
        load(name, "--features", wanted)
        found = column(con, f"SELECT {wanted} FROM kmeans('{name}', 1, ['wage', '{wanted}'])")
        assert found == column(con, f"SELECT {wanted} FROM source")
        return found

    return read


@pytest.mark.parametrize("name", ["f.dta", "f.sav"])
@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({4: "4 and over"}, [1, 2, 3, 4]),
        ({1: "low", 4: "high"}, [1, 2, 3, 4]),
        ({1: "1 year", 2: "2 years", 3: "3 years", 4: "Refused"}, [1, 2, 3, None]),
        ({1: "north", 2: "south", 3: "other", 4: "other"}, ["north", "south", "other (3)", "other (4)"]),
        ({1: "north", 2: "it's south", 3: "east"}, ["north", "it's south", "east", "4"]),
    ],
)
def test_labels_make_a_category_only_when_most_values_have_a_name(both, name, labels, expected):
    write = pyreadstat.write_dta if name == "f.dta" else pyreadstat.write_sav
    write(pd.DataFrame({"wage": [5.5, 6, 7, 9], "v": [1, 2, 3, 4]}), name, variable_value_labels={"v": labels})
    assert both(name, "v") == expected


def test_declared_missing_codes_are_missing(both):
    frame = pd.DataFrame({"wage": [5.5, 6, 7, 9], "v": [1, 2, 98, -1], "s": ["a", "", "b", "a"]})
    pyreadstat.write_sav(frame, "f.sav", missing_ranges={"v": [{"lo": 90, "hi": 99}, -1]})
    assert both("f.sav", "v") == [1, 2, None, None]
    assert both("f.sav", "s") == ["a", None, "b", "a"]
    labels = {"v": {"a": "Refused"}}
    pyreadstat.write_dta(
        frame.assign(v=[1, 2, "a", 3]), "f.dta", missing_user_values={"v": ["a"]}, variable_value_labels=labels
    )
    assert both("f.dta", "v") == [1, 2, None, 3]


def old_stata_file(words, encoding):
    """Before format 118, a file does not say how its text is encoded."""
    texts = [word.encode(encoding).decode("latin-1") for word in words]
    pd.DataFrame({"wage": [1.0, 2.0], "v": pd.Categorical(texts, texts)}).to_stata(
        "f.dta", version=114, write_index=False
    )


@pytest.mark.parametrize("encoding", ["cp949", "utf-8"])
def test_garbled_text_asks_for_the_encoding(con, load, encoding):
    old_stata_file(["남성", "여성"], encoding)
    refused(con, "FROM kmeans('f.dta', 1, ['v'])", "encoding=")
    with pytest.raises(DuckclustError, match="--encoding"):
        load("f.dta", "--features", "v")
    load("f.dta", "--features", "v", "--encoding", encoding)
    assert rows(con, "SELECT v FROM source") == [("남성",), ("여성",)]


def test_western_text_needs_no_encoding(both):
    old_stata_file(["Größe", "Señor «A»"], "cp1252")
    assert both("f.dta", "v") == ["Größe", "Señor «A»"]


@pytest.mark.parametrize("name", ["f.dta", "f.sav", "f.sas7bdat", "f.xpt", "f.xlsx"])
def test_a_damaged_file_is_named(con, name):
    Path(name).write_text("not what its name says\n" * 20)
    refused(con, f"FROM kmeans('{name}', 1)", f"{name} cannot be read as")
