"""The macros that users call. Each hands its arguments to the planner while the query is bound."""

from duckclust.spec.function import Function
from duckclust.sqltext import default, identifier, literal

PREFIX = "__duckclust_"  # Of every name that is duckclust's own.


def creation(function: Function, name: str, database: str) -> str:
    """Macros stored in files depend on the names and arguments of `plan` and `scalar`."""
    params = ", ".join(f"{identifier(p.name)} := {default(p.default)}" for p in function.all_params)
    packed = ", ".join(f"{identifier(p.name)} := {identifier(p.name)}" for p in function.all_params)
    given = f"{literal(function.name)}, struct_pack({packed})"
    body = f"{PREFIX}scalar({given})" if function.scalar else f"TABLE FROM query({PREFIX}plan({given}))"
    path = f"{identifier(database)}.main.{identifier(name)}"
    comment = f"{function.summary} Example: {function.example}"
    return f"""
        CREATE OR REPLACE {"TEMP" if database == "temp" else ""} MACRO {path}({params}) AS {body};
        COMMENT ON MACRO {"" if function.scalar else "TABLE"} {path} IS {literal(comment)}"""
