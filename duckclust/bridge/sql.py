"""All the SQL text that duckclust writes, and the only place that quotes.

A macro hands its arguments to the planner, which returns one of the queries below. They run in
four steps: open a job, send it the used columns, fit, and fetch the results.
"""

import hashlib
import re
from typing import Any

from duckclust.bridge.declaration import GROUP, Call, Function, Generator, Replaced
from duckclust.bridge.params import fold
from duckclust.bridge.results import Column, field_name

PREFIX = "__duckclust_"

_SETTINGS = "threads", "memory_limit", "temp_directory"
_PART = r'"(?:[^"]|"")+"|[^"./\\]+'


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    return "NULL" if value is None else str(value).lower()


def relation(source: str) -> str:
    """A table's name, with its schema and database if given, or a file's path."""
    if not re.fullmatch(rf"({_PART})(\.({_PART})){{0,2}}", source):
        return identifier(source)
    return ".".join(part if part[0] == '"' else identifier(part) for part in re.findall(_PART, source))


def default(value: Any) -> str:
    """A parameter's default, as a user would write it."""
    return repr(value) if isinstance(value, float) else literal(value)


def macro(function: Function) -> str:
    """What follows the name in CREATE MACRO. Stored macros depend on the planner's name and arguments."""
    params = ", ".join(f"{identifier(p.name)} := {default(p.default)}" for p in function.all_params)
    packed = ", ".join(f"{identifier(p.name)} := {identifier(p.name)}" for p in function.all_params)
    return f"({params}) AS TABLE FROM query({PREFIX}plan({literal(function.name)}, struct_pack({packed})))"


def refusal(message: str) -> str:
    """A query that fails as it is bound, with this message and no Python traceback."""
    return f"FROM query(error({literal(message)}))"


def fetcher(function: Function, output: str) -> str:
    return f"{PREFIX}{function.name}_{output}"


def own_name(call: Call, part: str) -> str:
    """A digest of the call keeps these names apart from any in the user's query."""
    return f"{PREFIX}{hashlib.blake2s(call.text.encode(), digest_size=4).hexdigest()}_{part}"


def query(call: Call) -> str:
    if isinstance(call.function, Generator):
        return _generated(call, call.function)
    plan = _Plan(call)
    return plan.rows() if call.adds_to_rows else plan.table()


def _generated(call: Call, function: Generator) -> str:
    columns = ", ".join(f"made.{field_name(i)} AS {identifier(c.name)}" for i, c in enumerate(function.columns))
    made = f"{fetcher(function, 'rows')}({literal(call.text)}, range)"
    return f"SELECT {columns} FROM (SELECT {made} AS made FROM range(1, {call.args.n + 1}))"


class _Plan:
    def __init__(self, call: Call) -> None:
        self.call, self.text = call, literal(call.text)
        self.fetch = fetcher(call.function, call.output_name)
        self.job, self.sent, self.fit, self.row, self.new = (
            own_name(call, part) for part in ("job", "sent", "fit", "row", "new")
        )

    def rows(self) -> str:
        """The sink numbers the rows and the fetcher looks those numbers up, so order cannot mislabel."""
        sent, row = self.sent, self.row
        places = f"{PREFIX}places(max({row}))" if isinstance(self.call.output, Replaced) else "NULL"
        fitted = f"(SELECT {places} AS {self.fit} FROM {sent} HAVING {self._fit()})"
        return f"""
            WITH {sent} AS MATERIALIZED (SELECT * EXCLUDE ({self.job}), {self._sending()})
            SELECT {self._row_columns()}
            FROM (SELECT *, lag({self.fetch}({row}), 0) OVER () AS {self.new} FROM {sent}, {fitted})"""

    def table(self) -> str:
        """Nothing is materialised. One value of each carried column is kept, for its type."""
        keys = {fold(name): name for _, column in self.call.shown() if (name := self._key_column(column))}.values()
        kept = "".join(f"{identifier(name)}, " for name in keys)
        sampled = "".join(f"any_value(COLUMNS({literal([name])})), " for name in keys)
        fitted = f"SELECT {sampled}max({self.row}) AS {self.fit} FROM (SELECT {kept}{self._sending()})"
        return f"""
            SELECT {self._new_columns()}
            FROM (SELECT *, unnest({self.fetch}({self.fit})) AS {self.new} FROM ({fitted} HAVING {self._fit()}))"""

    def _sending(self) -> str:
        """The end of a SELECT that sends the source's rows to a new job, and gets their numbers.

        A streaming `lag` holds its input until the query is over, and the job lives as long as the
        first one does. Around the sink and the fetcher, it makes one thread call them: in order,
        and with no contest for the GIL, which would double their time.
        """
        settings = ", ".join(f"current_setting('{name}')" for name in _SETTINGS)
        opened = f"(SELECT lag({PREFIX}open({self.text}, {settings}), 0) OVER () AS {self.job})"
        used = f"COLUMNS(lambda {self.new}, {self.row}: {PREFIX}uses({self.text}, {self.new}, {self.row}))"
        sent = f"lag({PREFIX}sink({self.job}, struct_pack(*{used})), 0) OVER ()"
        return f"{sent} AS {self.row} FROM {relation(self.call.source)}, {opened}"

    def _fit(self) -> str:
        return f"error({PREFIX}fit(max({self.row}))) IS NULL"

    def _row_columns(self) -> str:
        own = f"* EXCLUDE ({self.row}, {self.fit}, {self.new})"
        if not isinstance(self.call.output, Replaced):
            return f"{own}, {self._new_columns()}"
        # Which columns change type must be settled while binding: by a constant key into a struct.
        each, scaled = f"COLUMNS({own})", f"{self.new}.{field_name(0)}"
        places = f"{self.fit}[alias({each})]"
        forms = f"number := {scaled}[{places}[1]], vector := {scaled}[{places}[2] : {places}[3]], same := {each}"
        return f"struct_extract(struct_pack({forms}), {PREFIX}form({self.text}, typeof(struct_pack({each}))))"

    def _new_columns(self) -> str:
        return ", ".join(
            item for i, column in self.call.shown() for item in self._items(column, f"{self.new}.{field_name(i)}")
        )

    def _items(self, column: Column, value: str) -> list[str]:
        names = [identifier(name) for name in self.call.names(column)]
        if column.numbered:
            return [f"{value}[{i + 1}] AS {name}" for i, name in enumerate(names)]
        if not column.type.key:
            return [f"{value} AS {names[0]}"]
        key = self._key_column(column)
        if column is GROUP:  # COLUMNS names the result as the source spells it.
            return [f"cast_to_type({value}, COLUMNS({literal([key])}))"]
        return [f"cast_to_type({value}, {identifier(key) if key else '0::BIGINT'}) AS {names[0]}"]

    def _key_column(self, column: Column) -> str | None:
        """None also when the parameter is left out, and the codes are row numbers. Other keys are fixed names."""
        return getattr(self.call.args, column.type.key, column.type.key) if column.type.key else None
