"""The query behind each call. It has four steps: open a job, send it the used columns, fit, and fetch the results.

docs/architecture.md annotates one.
"""

import hashlib
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from duckclust.design import formula
from duckclust.models.linear import axis_names
from duckclust.spec.columns import Column
from duckclust.spec.function import Call, Function
from duckclust.spec.roles import Role
from duckclust.sqltext import fold, identifier, literal
from duckclust.transport import settings, sources, traits, wire
from duckclust.transport.macros import PREFIX


@dataclass(frozen=True, eq=False)
class Host:
    """What the query must do for a host.

    `lag(x, 0) OVER ()` is just x, in a streaming window, which has two effects. It holds its input until the query is
    over, and a job can live as long as that. And it makes one thread carry the rows, with no contest for the GIL.
    """

    settings: Mapping[str, str]  # The SQL for the fields of `Settings` that it cannot look up itself.
    needs_windows: bool

    def in_window(self, value: str) -> str:
        return f"lag({value}, 0) OVER ()" if self.needs_windows else value


def refusal(message: str) -> str:
    """A query that fails as it is bound, with this message and no Python traceback."""
    return f"FROM query(error({literal(message)}))"


def fetcher(function: Function, output: str) -> str:
    return f"{PREFIX}{function.name}_{output}"


def scorer(function: Function, output: str) -> str:
    return f"{fetcher(function, output)}_as_they_pass"


def own_name(call: Call, part: str) -> str:
    """A digest of the call keeps these names apart from any in the user's query."""
    return f"{PREFIX}{hashlib.blake2s(call.text.encode(), digest_size=4).hexdigest()}_{part}"


def query(call: Call, host: Host, access: Any = None) -> str:
    """A call on a file is planned in two stages: the first asks DuckDB for `access`."""
    if not call.output.reads_rows:
        return _generated(call)
    files = list(filter(sources.is_file, [call.source, call.model_source]))
    if access is None and files:
        return sources.after_gate(f"FROM query({PREFIX}plan_files({literal(call.text)}, {sources.ACCESS}))", files)
    plan = _Plan(call, host, access)
    if call.output.lets_rows_pass(call.args) and not host.needs_windows:
        return plan.passing()
    return plan.rows() if call.output.adds_to_rows else plan.table()


def _generated(call: Call) -> str:
    made = f"{fetcher(call.function, call.output_name)}({literal(call.text)}, range)"
    return f"SELECT unnest({made}) FROM range(1, {call.args.n + 1})"


class _Plan:
    def __init__(self, call: Call, host: Host, access: Any) -> None:
        self.call, self.host, self.text, self.access = call, host, literal(call.text), access
        self.fetch = fetcher(call.function, call.output_name)
        self.job, self.used = own_name(call, "job"), own_name(call, "used")
        self.sent, self.fit, self.row, self.new = (own_name(call, part) for part in ("sent", "fit", "row", "new"))
        self.model = call.model_source and sources.relation(call.model_source, access, sources.FOR_MODELS)
        self.joins_job = host.needs_windows or bool(self.model) or call.remote  # If not, the sink opens it.
        self.sink = PREFIX + ("sink" if self.joins_job else "open_and_sink")
        self.helpers = f"{self.job}, {self.used}" if self.joins_job else self.used  # The columns that sending adds.

    def rows(self) -> str:
        """The sink numbers the rows and the fetcher looks those numbers up, so order cannot mislabel."""
        sent, row = self.sent, self.row
        fitted = f"(SELECT true AS {self.fit} FROM {sent} HAVING {self._fit()})"
        kept = self._kept()
        if self.host.needs_windows:
            kept = f"(SELECT * REPLACE ({self.host.in_window(row)} AS {row}) FROM {kept})"
        results = self._replaced if self.call.output.replaces else self._added
        return f"""
            WITH {sent} AS MATERIALIZED (SELECT * EXCLUDE ({self.helpers}), {self._sending(self.sink, self.row)})
            {results(f"{kept}, {fitted}")}"""

    def passing(self) -> str:
        """Stored models need no fit, so nothing waits for the last row."""
        scored = self._sending(scorer(self.call.function, self.call.output_name), self.new)
        return f"SELECT * EXCLUDE ({self.helpers}, {self.new}), {self._new_columns()} FROM (SELECT *, {scored})"

    def table(self) -> str:
        """Nothing is materialised. One value of each carried column is kept, for its type."""
        carried = [*self.call.per, *filter(None, map(self._key_column, self.call.shown))]
        keys = {fold(name): name for name in carried}.values()
        kept = "".join(f"{identifier(name)}, " for name in keys)
        sampled = "".join(f"any_value(COLUMNS({literal([name])})), " for name in keys)
        sent = f"SELECT {kept}{self._sending(self.sink, self.row)}"
        results = f"unnest({self.fetch}(max({self.row})), max_depth := 2)"
        return f"SELECT {self._new_columns()} FROM (SELECT {sampled}{results} FROM ({sent}) HAVING {self._fit()})"

    def _sending(self, function: str, result: str) -> str:
        """The end of a SELECT that sends the source's rows to a new job, through this function."""
        tables = f"({self._packed()})"
        if self.joins_job:
            opened = self.host.in_window(f"{PREFIX}open({self.text}, {self._settings()})")
            tables += f", (SELECT {opened} AS {self.job})"
            ticket = f"{self.job} + {PREFIX}traits({self._probes()})"
        else:
            ticket = f"{PREFIX}order({self.text}, {self._probes()}, {settings.OF_ORDER})"
        return f"{function}({ticket}, {self.used}) AS {result} FROM {tables} {self._in_turn()}"

    def _in_turn(self) -> str:
        """What makes one thread carry the rows, and drops none. A window would shuffle the branches of a UNION.

        An offset does so wherever DuckDB keeps an order, and a seeded sample everywhere else.
        """
        if self._names_positions():
            return "USING SAMPLE 100% (system, 0) OFFSET 0"
        return "OFFSET 0" if self.host.needs_windows else ""

    def _packed(self) -> str:
        """The source, with its used columns once more as a struct.

        The empty branch stops DuckDB from taking it for empty, which would swap a join's sides and lose the order.
        """
        columns = f"COLUMNS(lambda {self.new}, {self.row}: {PREFIX}uses({self.text}, {self.new}, {self.row}))"
        packed = f"SELECT *, struct_pack(*{columns}) AS {self.used} FROM {self._source()}"
        if self.call.output.adds_to_rows or (self.joins_job and self._names_positions()):
            return f"{packed} UNION ALL BY NAME SELECT NULL AS {self.used} WHERE random() < 0"
        return packed

    def _names_positions(self) -> bool:
        """Whether the result names rows by their positions, so that one thread must send them."""
        return any(column.type.key and not self._key_column(column) for column in self.call.shown)

    def _probes(self) -> str:
        keys = self.call.texts(Role.GROUP, Role.KEY, Role.CATEGORICAL)
        features = self.call.texts(Role.FEATURES, Role.REGRESSORS)
        if self.call.output_name == "model":  # It will meet other spellings, so each category needs its own collation.
            keys = [*keys, *itertools.filterfalse(formula.is_compound, features)]
        return traits.sql(self.used, keys, features)

    def _source(self) -> str:
        """For a cluster, the files' paths with NULL in the source's columns, which gives their types."""
        if not self.call.remote:
            return sources.relation(self.call.source, self.access, sources.request_for(self.call))
        files = f"(SELECT file AS {own_name(self.call, 'file')} FROM glob({literal(self.call.source)}))"
        return f"(FROM {files} LEFT JOIN (FROM read_parquet({literal(self.call.source)}) LIMIT 0) ON true)"

    def _settings(self) -> str:
        fields = dict(self.host.settings)
        if self.call.remote:
            fields["dask_client"] = f"getvariable('{settings.DASK_CLIENT}')::VARCHAR"
            fields["time_zone"] = "current_setting('TimeZone')"
        if self.model:
            column = f"COLUMNS(lambda {self.new}: {PREFIX}is_model({self.text}, {self.new}))"
            fields["models"] = f"(SELECT list({column}::VARCHAR) FROM {self.model})"
        if any(map(self._is_unnamed, self.call.shown)):
            fields["axis_name"] = self._by_axis_name(literal)
        return f"struct_pack({', '.join(f'{name} := {value}' for name, value in fields.items())})"

    def _fit(self) -> str:
        return f"error({PREFIX}fit(max({self.row}), count(*))) IS NULL"

    def _kept(self) -> str:
        """The rows as they were sent. A replaced term that is no column, such as `ln(wage)`, gets one."""
        terms = list(filter(formula.is_compound, self.call.texts(Role.FEATURES))) if self.call.output.replaces else []
        if not terms:
            return self.sent
        blanks = ", ".join(f"NULL AS {identifier(term)}" for term in terms)
        return f"(FROM {self.sent} UNION ALL BY NAME SELECT {blanks} WHERE false)"

    def _added(self, rows: str) -> str:
        fetched = f"(SELECT *, {self.fetch}({self.row}) AS {self.new} FROM {rows})"
        return f"SELECT * EXCLUDE ({self.row}, {self.fit}, {self.new}), {self._new_columns()} FROM {fetched}"

    def _replaced(self, rows: str) -> str:
        """Which columns change type must be settled while binding: by a constant key into a struct."""
        each = f"COLUMNS(* EXCLUDE ({self.row}, {self.fit}))"
        forms = ", ".join(f"{form} := {PREFIX}{form}({self.row}, alias({each}))" for form in ("number", "vector"))
        form = f"{PREFIX}form({self.text}, typeof(struct_pack({each})))"
        return f"SELECT struct_extract(struct_pack({forms}, same := {each}), {form}) FROM {rows}"

    def _new_columns(self) -> str:
        groups = [  # COLUMNS names them as the source spells them.
            f"cast_to_type({self._field(wire.GROUP)}[{i + 1}], COLUMNS({literal([name])}))"
            for i, name in enumerate(self.call.per)
        ]
        return ", ".join([*groups, *(item for column in self.call.shown for item in self._items(column))])

    def _items(self, column: Column) -> list[str]:
        value, names = self._field(column.name), [identifier(name) for name in self.call.names(column)]
        if column.numbered:
            items = [f"{value}[{i + 1}]" for i in range(len(names))]
            if self._is_unnamed(column):
                return [f"unnest(cast_to_type(row({', '.join(items)}), {self._by_axis_name(self._axes)}))"]
            return [f"{item} AS {name}" for item, name in zip(items, names, strict=True)]
        key = self._key_column(column)
        if not key:
            return [f"{value} AS {names[0]}"]
        like, text = identifier(key), self._field(wire.text_field(column))
        return [f"coalesce(cast_to_type({value}, {like}), cast_to_type({text}, {like})) AS {names[0]}"]

    def _field(self, name: str) -> str:
        if self.call.output.adds_to_rows:
            return f"{self.new}.{identifier(name)}"
        return identifier(wire.table_field(name))

    def _key_column(self, column: Column) -> str | None:
        """None also when the parameter is left out, and the codes are row numbers. Other keys are fixed names."""
        return getattr(self.call.args, column.type.key, column.type.key) if column.type.key else None

    def _is_unnamed(self, column: Column) -> bool:
        """Whether these are axes that take their name from the kind of the model."""
        return column.numbered and not self.call.args.name

    def _axes(self, name: str) -> str:
        return f"NULL::STRUCT({', '.join(f'{name}{i + 1} DOUBLE' for i in range(self.call.args.components))})"

    def _by_axis_name(self, value: Callable[[str], str]) -> str:
        """The value for one of the names. A model cannot be read while binding, but the columns beside it can."""
        choices = ", ".join(f"{value(name)} AS {PREFIX}{name}" for name in axis_names())
        chosen = f"COLUMNS(lambda {self.new}: {PREFIX}is_axis_name({self.new}))"
        return f"(SELECT {chosen} FROM (SELECT {choices}) LEFT JOIN (FROM {self.model} LIMIT 0) ON true)"
