"""CSV and its kin. The first lines suggest a layout, which must then read every row of the file.

DuckDB's sniffer is not asked. It may take `'` for the quote or `#` for a comment, and rows then vanish.
"""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import duckdb

from duckclust.design import number_grammar as grammar
from duckclust.errors import DuckclustError, listing
from duckclust.files import census, headers, partitions
from duckclust.files.look import Cells, Look, exactly, select
from duckclust.files.request import Request
from duckclust.sqltext import fold, identifier, literal

_DELIMITERS = "\t;|,"  # A tie goes to the earlier, since commas are also decimal marks.
_NO_DELIMITER = "\x1f"
_OVERFLOW = "__duckclust_overflow"
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_LONGEST_HEADING = 10_000
_QUOTING = 'A field that has the delimiter, a line break or a " must be in double quotes, with each " doubled.'
_LINES = {"delim": _NO_DELIMITER, "quote": "", "escape": "", "strict_mode": False}

# DuckDB's options, from the strictest and fastest. Each is tried on the whole file until one reads it.
_PADDED = {"null_padding": True}
_SERIAL = {"null_padding": True, "parallel": False}  # Short lines, and line breaks inside quotes.
_MIXED_ENDINGS = {"null_padding": True, "strict_mode": False, "new_line": r"\n"}
_ATTEMPTS: list[dict[str, Any]] = [
    {},
    _PADDED,
    _SERIAL,
    _SERIAL | {"new_line": r"\r\n"},
    _SERIAL | {"escape": "\\"},
    _MIXED_ENDINGS,
]


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    quote: str
    header: headers.Header  # Its place counts lines.
    padded: bool  # Whether a space follows each delimiter.


def cells(look: Look, request: Request) -> Cells:
    layouts = [_layout(look, path, request) for path in look.paths]
    first = layouts[0].header
    for path, layout in zip(look.paths, layouts, strict=True):
        if set(map(fold, layout.header.names)) != set(map(fold, first.names)):
            raise DuckclustError(
                f"{path} has the columns {listing(layout.header.names)}, "
                f"but {look.paths[0]} has {listing(first.names)}."
            )
    keys = partitions.keys(look, first.names)
    runs = itertools.groupby(zip(look.paths, layouts, strict=True), key=lambda pair: pair[1])
    parts = [_read(look, [path for path, _ in run], layout, keys, request) for layout, run in runs]
    return replace(parts[0], sql=parts[0].sql if len(parts) == 1 else _union(parts))


def _union(parts: list[Cells]) -> str:
    return f"({' UNION ALL BY NAME '.join(part.sql for part in parts)})"


def _layout(look: Look, path: str, request: Request) -> _Layout:
    lines = _first_lines(look, path, request)
    if not any(line.strip() for line in lines):
        raise DuckclustError(f"{look.title} is empty.")
    return look.remember((path, request.named), lambda: _best_layout(lines, request))


def _first_lines(look: Look, path: str, request: Request) -> list[str]:
    try:
        found = look.rows(f"FROM {_call([path], ['line'], _LINES)} LIMIT {headers.HEAD_ROWS}")
    except duckdb.InvalidInputException as error:
        raise _unreadable(look, error, request) from None
    text = _QUOTED.sub(_shortened, "".join(f"{line or ''}\n" for (line,) in found))
    return [f"{line}\n" for line in text.split("\n")]


def _shortened(quoted: re.Match[str]) -> str:
    """Python's parser has a limit, which a stored model can pass."""
    return quoted[0] if len(quoted[0]) < _LONGEST_HEADING else '"…"'


def _best_layout(lines: list[str], request: Request) -> _Layout:
    """The delimiter that finds most of the named columns, and then splits most lines as it splits the header."""
    scored = []
    for delimiter in _DELIMITERS + _NO_DELIMITER:
        in_apostrophes = rf"'[^']*'({re.escape(delimiter)} ?'[^']*')+\s*"
        quote = "'" if re.fullmatch(in_apostrophes, lines[0]) else '"'
        starts, rows = zip(*_records(lines, delimiter, quote), strict=True)
        header = headers.find(list(rows), request.names)
        if header is None or (len(header.names) == 1 and delimiter != _NO_DELIMITER):
            continue
        widths = [len(row) for row in rows[header.place :]]
        fitting = sum(1 < width <= len(header.names) for width in widths), widths.count(len(header.names))
        padded = f"{delimiter} " in lines[starts[header.place]]
        layout = _Layout(delimiter, quote, replace(header, place=starts[header.place]), padded)
        only_lines = delimiter == _NO_DELIMITER
        under_title = not header.rows and header.place > 0  # As `wage` above `12,5` would seem.
        scored.append(((header.matches, not under_title, not only_lines, fitting, bool(header.rows)), layout))
    return max(scored, key=lambda pair: pair[0])[1]


def _records(lines: list[str], delimiter: str, quote: str) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line on which it starts."""
    reader, start = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True), 0
    try:
        for row in reader:
            yield start, row
            start = reader.line_num
    except csv.Error:  # A quotation that never ends. Reading the whole file will say where.
        yield start, []


def _read(look: Look, paths: list[str], layout: _Layout, keys: list[str], request: Request) -> Cells:
    def first_that_reads() -> Cells:
        failure: duckdb.Error | None = None
        for attempt in _ATTEMPTS:
            try:
                if found := _cells(look, paths, layout, keys, attempt):
                    census.take(look, found, request)
                    return found
            except duckdb.Error as error:
                if type(error) not in (duckdb.Error, duckdb.InvalidInputException, duckdb.NotImplementedException):
                    raise
                failure = error if failure is None or attempt is _SERIAL else failure
        raise _unreadable(look, failure, request)

    return look.remember((tuple(paths), layout, tuple(keys)), first_that_reads)


def _cells(look: Look, paths: list[str], layout: _Layout, keys: list[str], attempt: dict[str, Any]) -> Cells | None:
    header, lax = layout.header, attempt is _MIXED_ENDINGS
    options = {"delim": layout.delimiter, "quote": layout.quote, "escape": layout.quote} | attempt
    columns = [*header.names, _OVERFLOW] if lax else list(header.names)
    skip = _lines_to_skip(look, paths[0], header, columns, options)
    if skip is None:
        return None
    options |= {"skip": skip} if skip else {}
    call = _call(paths, columns, options | (partitions.OPTIONS if keys else {}))
    if lax and _hides_a_fault(look, call, header):
        return None
    if not lax and ("parallel" in attempt or len(paths) > 1):
        _refuse_an_open_quotation(look, paths, columns, options)
    values = {name: identifier(name) for name in header.names}
    if layout.padded:
        values = {name: f"nullif(trim({value}), '')" for name, value in values.items()}
    values |= {key: partitions.value(key) for key in keys}
    types = dict.fromkeys(values, "VARCHAR")
    return Cells(select(values, call, header.condition), types, True, layout.delimiter, header.nameless)


def _refuse_an_open_quotation(look: Look, paths: list[str], columns: list[str], options: dict[str, Any]) -> None:
    """When DuckDB reads a file on one thread, it silently drops all that follows a quote that is never closed."""
    is_odd = f"len(string_split(line, {literal(options['quote'])})) % 2 = 0"
    if not look.rows(
        f"FROM {_call(paths, ['line'], _LINES)} WHERE contains(line, {literal(options['quote'])}) AND {is_odd} LIMIT 1"
    ):
        return
    breaks = "SELECT count(*), count_if(regexp_matches(concat(*COLUMNS(*)), '[\\r\\n]')) FROM {}"
    lax = options | {"strict_mode": False, "null_padding": True, "parallel": False}
    if look.rows(breaks.format(_call(paths, columns, options))) != look.rows(breaks.format(_call(paths, columns, lax))):
        raise DuckclustError(
            f"{look.title} has an unterminated quote, which would swallow the rows below it. {_QUOTING}"
        )


def _lines_to_skip(look: Look, path: str, header: headers.Header, columns: list[str], options: dict) -> int | None:
    """DuckDB counts blank lines, and those in quotes, in ways that depend on the line endings. So try it."""
    if not header.place or not header.rows:
        return header.place
    for skip in sorted(range(2 * header.place + 2), key=lambda skip: abs(skip - header.place)):
        try:
            found = look.rows(f"FROM {_call([path], columns, options | {'skip': skip})} LIMIT 1")
        except duckdb.Error:
            continue
        if any(
            tuple((cell or "").strip(grammar.PADDING) for cell in row[: len(header.names)]) == header.rows[0]
            for row in found
        ):
            return skip
    return None


def _hides_a_fault(look: Look, call: str, header: headers.Header) -> bool:
    """Without strict mode, DuckDB drops a row's extra fields, and lets an open quotation swallow the rows below."""
    row = f"concat({', '.join(map(identifier, header.names))})"
    faulty = f"{_OVERFLOW} IS NOT NULL OR regexp_matches({row}, '[\\r\\n]')"
    return bool(look.rows(f"SELECT 1 FROM {call} WHERE {faulty} LIMIT 1"))


def _call(paths: list[str], columns: list[str], options: dict[str, Any]) -> str:
    patterns = list(map(exactly, paths))
    fixed = {"columns": dict.fromkeys(columns, "VARCHAR"), "auto_detect": False, "header": False}
    given = (f"{name} := {literal(value)}" for name, value in (fixed | {"hive_partitioning": False} | options).items())
    return f"read_csv({literal(patterns[0] if len(paths) == 1 else patterns)}, {', '.join(given)})"


def _unreadable(look: Look, error: duckdb.Error | None, request: Request) -> DuckclustError:
    """DuckDB's account of the line, without its advice on options that the user has not passed."""
    if "Invalid unicode" in str(error):
        return DuckclustError(f"{look.title} is not UTF-8 text. {request.cures.name_text_encoding()}.")
    if error is None or "state machine" in str(error):  # Only the last attempt reads mixed endings.
        return DuckclustError(
            f"{look.title} mixes kinds of line ending, and also has a line break in a field or a line with too many "
            "fields. Save it with one kind of line ending."
        )
    account = re.split(r"Possible (?:fixes|Solution)|This can happen|\n\s*file = ", str(error))[0]
    lines = (line.strip().rstrip(".")[:200] for line in account.removeprefix("Invalid Input Error: ").splitlines())
    return DuckclustError(
        f"{look.title} cannot be read as a table. {''.join(f'{line}. ' for line in lines if line)}" + _QUOTING
    )
