from duckclust.models import export_sql, stored
from duckclust.spec import Args, Choice, Function, Name, Param, Texts


def _run(args: Args) -> str:
    return export_sql.select(stored.load_all(args.model_json), args.table_name, args.dialect, args.name)


MODEL_SQL = Function(
    "model_sql",
    "Reuse",
    "Writes a model's scoring as one plain SELECT, to run in a warehouse with no Python.",
    """This is a scalar function. The query returns the table's columns and those that `assign`,
    `project` or `predict` would add. For a model fitted with `per`, pass `list(model)`.""",
    (
        Param("model_json", Texts(), "The `model` column of a fit, or a list of it for all groups.", required=True),
        Param("table_name", Name("a table's name"), "The table to score, with its schema if needed.", required=True),
        Param("dialect", Choice(tuple(export_sql.DIALECTS)), "The database that will run the query.", "duckdb"),
        Param("name", Name(), "What the added columns are called. Left out: as in the fit's own default."),
    ),
    "SELECT model_sql(model, 'hr.staff', 'postgres') AS query "
    "FROM regress('wages', 'log_wage', ['education'], output := 'model')",
    scalar=_run,
)
