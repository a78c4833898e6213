"""Reads the columns that a plot needs, once, and lets DuckDB reduce them to what is drawn."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.errors import DuckclustError, listing, suggest
from duckclust.plot import colors
from duckclust.plot.colors import Cluster, Colors
from duckclust.sqltext import fold, identifier

MOST_SHOWN = 30  # Clusters, in a plot that gives each a row or a column.
_ONE_GROUP = "If the call had per, keep one group with WHERE."


class Rows:
    """A user's table. After `read`, queries see it as `drawn`, with each column named for its role."""

    def __init__(self, plot: str, table: Any, source: str = "") -> None:
        self.plot, self.source = plot, source
        self.names: dict[str, str] = {}
        self.clusters: list[Cluster] = []
        self._con = duckdb.connect()
        self._relation = self._open(table)
        self.columns: list[str] = self._relation.columns

    def refusal(self, message: str) -> DuckclustError:
        return DuckclustError(f"plot.{self.plot}: {message}")

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns)

    def read(
        self,
        numbers: Mapping[str, str | None],
        texts: Mapping[str, str | None] | None = None,
        label: str | None = None,
        colors: Colors = None,
    ) -> "Rows":
        """Roles and their columns. A relation runs once here, since running it may be a fit.

        What is not a finite number becomes NULL. `label` becomes `code`: the place in `clusters`, or -1 for NULL.
        """
        items = [self._number(role, name) for role, name in numbers.items()]
        items += [f"{self._column(role, name)}::VARCHAR AS {role}" for role, name in (texts or {}).items()]
        items.append(f"{self._column('code', label) if label else 1} AS code")
        table = self._relation.project(", ".join(items)).to_arrow_table()
        if not table.num_rows:
            raise self.refusal("the table has no rows.")
        self._con.register("drawn", table.set_column(len(items) - 1, "code", self._codes(table["code"], colors)))
        return self

    def optional(self, *names: str) -> dict[str, str | None]:
        """Roles for columns that may be absent, and then are NULL."""
        return {name: name if self.has(name) else None for name in names}

    def query(self, sql: str) -> dict[str, np.ndarray]:
        """NULL comes as NaN in numbers, and None in text."""
        table = self._con.sql(sql).to_arrow_table()
        return {name: table[name].to_numpy() for name in table.column_names}

    def require(self, role: str, found: Any) -> None:
        if not found:
            raise self.refusal(f"no row has {role}, so there is nothing to draw.")

    def require_one_fit(self, key: str, what: str, cure: str = _ONE_GROUP) -> None:
        if self._con.sql(f"SELECT 1 FROM drawn GROUP BY {key} HAVING count(*) > 1 LIMIT 1").fetchall():
            raise self.refusal(f"{what} comes more than once. {cure}")

    def largest(self, sizes: Mapping[int, float], most: int = MOST_SHOWN) -> tuple[list[int], str]:
        """The codes of the clusters there is room for, in order, and a note if that is not all."""
        codes = sorted((code for code in sizes if code >= 0), key=lambda code: (-sizes[code], code))
        self.require("a cluster and a value", codes)
        return sorted(codes[:most]), f"The {most} largest of {len(codes):,} clusters." if len(codes) > most else ""

    def largest_by_n(self) -> tuple[list[int], str]:
        """The same for a table of summaries, whose role `n` has the sizes."""
        return self.largest(by_code(self.query("SELECT code, coalesce(max(n), 0) AS n FROM drawn GROUP BY 1"), "n"))

    def _open(self, table: Any) -> duckdb.DuckDBPyRelation:
        if isinstance(table, duckdb.DuckDBPyRelation):
            return table
        if callable(getattr(type(table), "DataFrame", None)):  # A result of JupySQL.
            table = table.DataFrame()
        if type(table).__module__.partition(".")[0] == "pandas" and hasattr(table, "columns"):
            return self._con.from_df(table.copy())  # DuckDB 1.5 cannot read a reversed view.
        if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
            return self._con.from_arrow(pa.table(table))
        raise self.refusal(
            f"it takes a DuckDB relation, as con.sql(...) gives, or a pandas, Polars or Arrow table, "
            f"but got a {type(table).__name__}."
        )

    def _column(self, role: str, name: str | None) -> str:
        if name is None:
            return "NULL"
        known = self.columns
        spelled = next((column for column in known if fold(column) == fold(str(name))), None)
        if spelled is None:
            hint = suggest(str(name), known) or (f" Give it the result of {self.source}." if self.source else "")
            raise self.refusal(f"the table has no column {name!r}. It has {listing(known)}.{hint}")
        self.names[role] = spelled
        return identifier(spelled)

    def _number(self, role: str, name: str | None) -> str:
        column = self._column(role, name)
        if name is not None:
            kind = self._relation.types[self.columns.index(self.names[role])]
            if not (
                kind.id.endswith(("int", "integer")) or kind.id in ("float", "double", "decimal", "boolean", "null")
            ):
                raise self.refusal(f"column {self.names[role]!r} is {kind}, but must hold numbers.")
        return f"CASE WHEN isfinite({column}::DOUBLE) THEN {column}::DOUBLE END AS {role}"

    def _codes(self, labels: pa.ChunkedArray, chosen: Colors) -> pa.ChunkedArray:
        if pa.types.is_nested(labels.type):
            raise self.refusal(f"column {self.names['code']!r} must hold numbers or text, to name the clusters.")
        levels = None
        if pa.types.is_dictionary(labels.type):  # An ENUM knows its levels that are not in these rows.
            levels = labels.chunk(0).dictionary.to_pylist()
            labels = labels.cast(labels.type.value_type)
        if pa.types.is_null(labels.type):
            labels = labels.cast(pa.int64())
        sizes = {pair["values"]: pair["counts"] for pair in labels.value_counts().to_pylist()}
        present = [value for value in levels or sizes if value in sizes and value is not None and value == value]
        present = present if levels else sorted(present)
        values = [colors.plain(value) for value in present]
        levels = [False, True] if pa.types.is_boolean(labels.type) else levels
        self.clusters = colors.clusters(values, map(sizes.__getitem__, present), levels or values, chosen)
        return pc.index_in(labels, pa.array(present, labels.type)).fill_null(-1)


def weight(rows: Rows) -> str:
    """The SQL for a row's weight, after a `read` with the role `w`."""
    if "w" not in rows.names:
        return "1.0::DOUBLE"
    if len(rows.query("SELECT w FROM drawn WHERE w < 0 LIMIT 1")["w"]):
        raise rows.refusal(f"weights column {rows.names['w']!r} has a negative value.")
    return "w"


def by_code(found: Mapping[str, np.ndarray], name: str) -> dict[int, Any]:
    return dict(zip(found["code"].tolist(), found[name].tolist(), strict=True))


def names(rows: Rows, codes: Sequence[int]) -> list[str]:
    return [rows.clusters[code].name for code in codes]
