"""All the SQL text that duckclust writes, and the only place that quotes.

A macro hands its arguments to the planner, which returns one of the queries below. They run in
four steps: open a job, send it the used columns, fit, and fetch the results.
"""

import hashlib
from typing import Any

from duckclust.models.stored import AXIS_NAMES
from duckclust.spec.columns import Column, field_name
from duckclust.spec.function import GROUP, Applied, Call, Function, Generator, Replaced, Scalar
from duckclust.sqltext import default, fold, identifier, literal
from duckclust.transport import sources

PREFIX = "__duckclust_"

DASK_CLIENT = PREFIX + "dask_client"  # The variable that says which client a connection uses.
PROGRESS_BAR = "duckclust_progress_bar"  # A variable that stands in where DuckDB refuses to change its setting.
SHOWS_PROGRESS = f"coalesce(getvariable('{PROGRESS_BAR}')::BOOLEAN, current_setting('enable_progress_bar'))"

_SETTINGS = {
    **{
        name: f"current_setting('{name}')"
        for name in ("threads", "memory_limit", "temp_directory", "progress_bar_time")
    },
    "enable_progress_bar": SHOWS_PROGRESS,
    # The optimizer evaluates this, on the caller's thread and only for a query that will run. Its argument
    # makes DuckDB plan a prepared statement again each time, where it would keep the last run's job.
    "foreground": f"{PREFIX}listen(current_database())",
}


def creation(function: Function, name: str, database: str) -> str:
    """Creates a function's macro. Macros stored in files depend on the planner's name and arguments."""
    params = ", ".join(f"{identifier(p.name)} := {default(p.default)}" for p in function.all_params)
    packed = ", ".join(f"{identifier(p.name)} := {identifier(p.name)}" for p in function.all_params)
    given, scalar = f"{literal(function.name)}, struct_pack({packed})", isinstance(function, Scalar)
    body = f"{PREFIX}scalar({given})" if scalar else f"TABLE FROM query({PREFIX}plan({given}))"
    path, comment = f"{identifier(database)}.main.{identifier(name)}", f"{function.summary} Example: {function.example}"
    return f"""
        CREATE OR REPLACE {"TEMP" * (database == "temp")} MACRO {path}({params}) AS {body};
        COMMENT ON MACRO {"" if scalar else "TABLE"} {path} IS {literal(comment)}"""


def refusal(message: str) -> str:
    """A query that fails as it is bound, with this message and no Python traceback."""
    return f"FROM query(error({literal(message)}))"


def fetcher(function: Function, output: str) -> str:
    return f"{PREFIX}{function.name}_{output}"


def own_name(call: Call, part: str) -> str:
    """A digest of the call keeps these names apart from any in the user's query."""
    return f"{PREFIX}{hashlib.blake2s(call.text.encode(), digest_size=4).hexdigest()}_{part}"


def query(call: Call, access: Any = None) -> str:
    if isinstance(call.function, Generator):
        return _generated(call, call.function)
    if access is None and any(map(sources.is_file, [call.source, getattr(call.args, "model", "")])):
        return f"FROM query({PREFIX}plan_files({literal(call.text)}, {sources.ACCESS}))"
    plan = _Plan(call, access)
    return plan.rows() if call.adds_to_rows else plan.table()


def _generated(call: Call, function: Generator) -> str:
    columns = ", ".join(f"made.{field_name(i)} AS {identifier(c.name)}" for i, c in enumerate(function.columns))
    made = f"{fetcher(function, 'rows')}({literal(call.text)}, range)"
    return f"SELECT {columns} FROM (SELECT {made} AS made FROM range(1, {call.args.n + 1}))"


class _Plan:
    def __init__(self, call: Call, access: Any) -> None:
        self.call, self.text = call, literal(call.text)
        self.source = sources.relation(call.source, access, call.may_use)
        self.model = sources.relation(getattr(call.args, "model", "none"), access, lambda name: True)
        self.fetch = fetcher(call.function, call.output_name)
        self.job, self.zero, self.sent, self.fit, self.row, self.new = (
            own_name(call, part) for part in ("job", "zero", "sent", "fit", "row", "new")
        )

    def rows(self) -> str:
        """The sink numbers the rows and the fetcher looks those numbers up, so order cannot mislabel."""
        sent, row = self.sent, self.row
        places = f"{PREFIX}places(max({row}))" if isinstance(self.call.output, Replaced) else "NULL"
        fitted = f"(SELECT {places} AS {self.fit} FROM {sent} HAVING {self._fit()})"
        in_order = f"(SELECT * REPLACE (lag({row}, 0) OVER () AS {row}) FROM {sent})"
        return f"""
            WITH {sent} AS MATERIALIZED (SELECT * EXCLUDE ({self.job}, {self.zero}), {self._sending()})
            SELECT {self._row_columns()}
            FROM (SELECT *, {self.fetch}({row}) AS {self.new} FROM {in_order}, {fitted})"""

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

        `lag(x, 0) OVER ()` is just x, in a streaming window, which has two effects. It holds its input
        until the query is over, and the job lives as long as that. And it makes one thread carry the
        rows: in order, whichever way the join is planned, and with no contest for the GIL.
        """
        opened = f"(SELECT lag({PREFIX}open({self.text}, {self._settings()}), 0) OVER () AS {self.job})"
        used = f"COLUMNS(lambda {self.new}, {self.row}: {PREFIX}uses({self.text}, {self.new}, {self.row}))"
        in_order = f"(SELECT *, lag(0, 0) OVER () AS {self.zero} FROM {self._source()})"
        return f"{PREFIX}sink({self.job} + {self.zero}, struct_pack(*{used})) AS {self.row} FROM {in_order}, {opened}"

    def _source(self) -> str:
        """For a cluster, the files' paths with NULL in the source's columns, which gives their types."""
        source = self.source
        if not self.call.remote:
            return source
        files = f"(SELECT file AS {own_name(self.call, 'file')} FROM glob({literal(self.call.source)}))"
        return f"(FROM {files} LEFT JOIN (FROM read_parquet({literal(self.call.source)}) LIMIT 0) ON true)"

    def _settings(self) -> str:
        settings = dict(_SETTINGS)
        if self.call.remote:
            settings["dask_client"] = f"getvariable('{DASK_CLIENT}')::VARCHAR"
        if isinstance(self.call.output, Applied):
            column = f"COLUMNS(lambda {self.new}: {PREFIX}is_model({self.text}, {self.new}))"
            settings["models"] = f"(SELECT list({column}::VARCHAR) FROM {self.model})"
            if self.call.output.columns[0].numbered and not self.call.args.name:
                settings["name"] = self._axis_name()
        return f"struct_pack({', '.join(f'{name} := {value}' for name, value in settings.items())})"

    def _axis_name(self) -> str:
        """A model cannot be read while binding, but the columns beside it show whether it is from `pca`."""
        columns = f"typeof((SELECT struct_pack(*COLUMNS(*)) FROM {self.model}))"
        from_pca = f"regexp_extract_all({columns}, '[( ](eigenvalues|classes) ', 1) = ['eigenvalues']"
        return f"CASE WHEN {from_pca} THEN {literal(AXIS_NAMES['pca'])} ELSE {literal(AXIS_NAMES['lda'])} END"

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
        if column.numbered and not self.call.args.name:  # A struct for each name, and a constant key to pick one.
            items = {
                n: ", ".join(f"{n}{i + 1} := {value}[{i + 1}]" for i in range(len(names))) for n in AXIS_NAMES.values()
            }
            choices = ", ".join(f"{name} := struct_pack({own})" for name, own in items.items())
            return [f"unnest(struct_extract(struct_pack({choices}), {self._axis_name()}))"]
        if column.numbered:
            return [f"{value}[{i + 1}] AS {name}" for i, name in enumerate(names)]
        if not column.type.key:
            return [f"{value} AS {names[0]}"]
        key = self._key_column(column)
        # COLUMNS names a group's column as the source spells it.
        like = f"COLUMNS({literal([key])})" if column is GROUP else identifier(key) if key else "0::BIGINT"
        restored = f"coalesce(cast_to_type({value}, {like}), cast_to_type({value}_text, {like}))"
        return [restored if column is GROUP else f"{restored} AS {names[0]}"]

    def _key_column(self, column: Column) -> str | None:
        """None also when the parameter is left out, and the codes are row numbers. Other keys are fixed names."""
        return getattr(self.call.args, column.type.key, column.type.key) if column.type.key else None
