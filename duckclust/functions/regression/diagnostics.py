"""The columns that `diagnostics := true` adds to a regression's rows."""

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.regression.diagnostics import Diagnostics, left_out
from duckclust.errors import DuckclustError
from duckclust.spec import DOUBLE, WEIGHT, Args, Column, Flag, Param, Values

DIAGNOSTICS = Param("diagnostics", Flag(), "With `output := 'rows'`, add leverages and prediction intervals.", False)

COLUMNS = tuple(
    Column("{name_}" + name, DOUBLE, f"With `diagnostics`: {doc}", shown=lambda args: bool(args.diagnostics))
    for name, doc in {
        "leverage": "the share of the row's own `y` in its fitted value.",
        "loo_residual": "its residual from a fit without it. NULL at a leverage of 1.",
        "predict_low": "the lower end of the interval for a new row like it, if errors are normal with one variance.",
        "predict_high": "its upper end.",
    }.items()
)


def check(args: Args) -> None:
    if args.diagnostics and args.output != "rows":
        raise DuckclustError(f"diagnostics needs output := 'rows', but output is {args.output!r}.")
    if args.diagnostics and args.absorb:
        raise DuckclustError("diagnostics cannot be used with absorb. Put those columns in x and in categorical.")


def values(found: Diagnostics | None, block: Block, fitted: Floats) -> Values:
    names = [column.name for column in COLUMNS]
    if found is None:
        return dict.fromkeys(names)
    leverage, margin = found.leverage(block, block.tags.get(WEIGHT, block.w)), found.margin(block)
    loo_residual = left_out(block.y - fitted, leverage)
    return dict(zip(names, (leverage, loo_residual, fitted - margin, fitted + margin), strict=True))
