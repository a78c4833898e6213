"""Stata, SPSS and SAS files, with their value labels and their declared missing codes."""

import collections
import functools
import io
import re
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from duckclust.errors import DuckclustError
from duckclust.extras import require
from duckclust.files import blobs, levels
from duckclust.files.look import Cells, Look, exactly, select
from duckclust.files.request import Need, Request
from duckclust.sqltext import literal

FORMATS = {
    ".dta": ("read_dta", "a Stata file"),
    ".sav": ("read_sav", "an SPSS file"),
    ".zsav": ("read_sav", "an SPSS file"),
    ".sas7bdat": ("read_sas7bdat", "a SAS file"),
    ".xpt": ("read_xport", "a SAS transport file"),
}
_TYPES = {"int": "BIGINT", "double": "DOUBLE", "date": "DATE", "timestamp": "TIMESTAMP", "time": "TIME"}

# Labels that mark a code among quantities as no answer, though the file does not declare it missing.
_NO_ANSWER = re.compile(
    r"(?i)\W*(missing|refus(ed|al)|do ?n[o'\u2019]?t know|dk|unknown|no (answer|response)|n/?a|n\.?i\.?u|inapplicable"
    r"|not (applicable|available|stated|asked|reported|in universe)|무응답|모름|비해당)\b"
)
# What Korean, Japanese, Chinese, Cyrillic or UTF-8 text looks like when it is read as Windows-1252.
_GARBLED = r"[^\x00-\x7f]{4}|[^\x00-\x7f][\xa1-\xbf]|[\xa1-\xbe][^\x00-\x7f]"


def cells(look: Look, suffix: str, request: Request) -> Cells:
    """Columns that the request does not read are not decoded, and are NULL."""
    encoding = request.encoding
    with blobs.as_damage(look.title, FORMATS[suffix][1], request.cures.name_label_encoding()):
        meta = look.remember(("meta", encoding), lambda: _metadata(blobs.content(look), suffix, encoding))
        names = tuple(filter(request.reads, meta.column_names)) or (meta.column_names[0],)
        types = look.remember(
            (names, encoding), lambda: _types(parsed_columns(blobs.content(look), suffix, encoding, names))
        )
        labels = _catalog_labels(look, meta, request) if suffix == ".sas7bdat" else meta.variable_value_labels
    rows = blobs.rows(look, suffix=suffix, encoding=encoding, names=names)
    values = dict.fromkeys(meta.column_names, "NULL")
    for i, (name, kind) in enumerate(zip(names, types, strict=True), 1):
        values[name] = f"cells[{i}]::{kind}"
        # Stata also labels its missing values, `.a` to `.z`.
        own = {
            code: text for code, text in labels.get(name, {}).items() if isinstance(code, str) == (kind == "VARCHAR")
        }
        if own and kind in ("BIGINT", "DOUBLE", "VARCHAR"):
            values[name] = _labelled(look, rows, name, values[name], own, request)
    found = look.typed(select(values, rows))
    if not encoding and not _states_encoding(look, meta):
        _refuse_garbled_text(look, found, request)
    return found


def texts(content: bytes, suffix: str, encoding: str | None, names: list[str]) -> list[pa.Array]:
    """An empty text is how these programs write a missing one."""
    columns = (column.cast(pa.large_string()) for column in parsed_columns(content, suffix, encoding, tuple(names)))
    return [pc.if_else(pc.equal(pc.binary_length(column), 0), None, column) for column in columns]


@functools.lru_cache(1)  # A file is read once for its types and again for its rows.
def parsed_columns(content: bytes, suffix: str, encoding: str | None, names: tuple[str, ...]) -> list[pa.Array]:
    values, _ = _parse(content, FORMATS[suffix][0], encoding, usecols=list(names))
    return [pa.array(values.pop(name), from_pandas=True) for name in names]


def _metadata(content: bytes, suffix: str, encoding: str | None) -> Any:
    return _parse(content, FORMATS[suffix][0], encoding, metadataonly=True)[1]


def _parse(content: bytes, reader: str, encoding: str | None, **options: Any) -> Any:
    read = getattr(require("pyreadstat", "files"), reader)
    return read(io.BytesIO(content), encoding=encoding, output_format="dict", **options)


def _types(columns: list[pa.Array]) -> list[str]:
    return [_TYPES.get(re.split("[^a-z]", str(column.type))[0], "VARCHAR") for column in columns]


def _catalog_labels(look: Look, meta: Any, request: Request) -> dict[str, dict[Any, str]]:
    """SAS keeps its labels in a file beside the data."""
    data = PurePath(look.paths[0])
    for catalog in (data.with_suffix(".sas7bcat"), data.with_name("formats.sas7bcat")):
        if look.can_read(exactly(str(catalog))):
            formats = _parse(blobs.content(look, str(catalog)), "read_sas7bcat", request.encoding)[1].value_labels
            return {name: formats.get(form, {}) for name, form in meta.variable_to_label.items()}
    return {}


def _labelled(look: Look, rows: str, name: str, value: str, labels: dict[Any, str], request: Request) -> str:
    """A category if most of its values have a name. A label or two, as on `65 and over`, leaves it a quantity."""
    value, need = request.without_codes(name, value), request.need(name)
    coded = list(map(literal, labels))
    [(distinct, present)] = look.rows(
        f"SELECT count(DISTINCT {value}), list(DISTINCT {value}) FILTER ({value} IN ({', '.join(coded)})) FROM {rows}"
    )
    no_answer = [code for code in present or [] if _NO_ANSWER.match(labels[code])]
    named = [code for code in present or [] if code not in no_answer and not _spells(labels[code], code)]
    if need is Need.CATEGORY or (need is not Need.NUMBER and 2 * len(named) > distinct - len(no_answer)):
        codes = [code for (code,) in look.rows(f"SELECT DISTINCT {value} FROM {rows} ORDER BY 1") if code is not None]
        return _category(value, {code: labels.get(code) or _shown(code) for code in codes})
    if no_answer and need > Need.NONE:
        return f"CASE WHEN {value} NOT IN ({', '.join(map(literal, sorted(no_answer)))}) THEN {value} END"
    return value


def _category(value: str, labels: dict[Any, str]) -> str:
    """In the order of the codes. Two codes with one label stay two levels."""
    uses = collections.Counter(labels.values())
    shown = {code: label if uses[label] == 1 else f"{label} ({_shown(code)})" for code, label in labels.items()}
    lookup = f"{literal(list(shown.values()))}[list_position({literal(list(shown))}, {value})]"
    return levels.as_enum(lookup, list(shown.values())) if shown else value


def _spells(label: str, code: Any) -> bool:
    """As in `40`, `40 hours` or `90 or over`."""
    return not isinstance(code, str) and re.split(r"[^\d.-]", label)[0] == _shown(code)


def _shown(code: Any) -> str:
    return str(int(code) if isinstance(code, float) and code.is_integer() else code)


def _states_encoding(look: Look, meta: Any) -> bool:
    """Stata has written UTF-8 since its format 118."""
    return bool(meta.file_encoding) or look.remember(
        "unicode", lambda: bool(re.match(rb"<stata_dta><header><release>(11[89]|12)", blobs.content(look)))
    )


def _refuse_garbled_text(look: Look, found: Cells, request: Request) -> None:
    texts = [name for name, kind in found.types.items() if kind == "VARCHAR" or kind.startswith("ENUM")]
    header = literal(" ".join(found.types))
    row = f"concat_ws(' ', {header}, *COLUMNS({literal(texts)}))" if texts else header
    pattern = rf"\S*({_GARBLED})\S*"
    [(word,)] = look.rows(f"SELECT min(nullif(regexp_extract({row}, {literal(pattern)}), '')) FROM {found.sql}")
    if word:
        raise DuckclustError(
            f"{look.title} does not state its encoding, and its text reads as {word!r}. "
            f"{request.cures.name_label_encoding()}."
        )
