"""The decimal mark of a column such as `1.050`, whose own values do not show it."""

from dataclasses import replace

from duckclust.design.text_numbers import Spelling
from duckclust.files import census
from duckclust.files.census import Shape
from duckclust.files.look import Cells, Look
from duckclust.files.request import Others, Request


def choose(look: Look, cells: Cells, name: str, seen: Spelling, request: Request) -> str:
    if not seen.doubtful_separator:
        return seen.marks[0]
    if request.decimal:
        return request.decimal
    usual = _of_the_file(look, cells, seen.doubtful_separator, request)
    if usual == "," or (usual and not seen.hints_at_point_thousands):
        return usual
    if seen.currencies:
        return seen.decimal_mark(name, request.cures)
    raise seen.ambiguity(name, request.cures)


def _of_the_file(look: Look, cells: Cells, separator: str, request: Request) -> str | None:
    """From the delimiter and the other columns. Semicolons are what a spreadsheet writes beside decimal commas."""
    if cells.delimiter == "," and separator == ".":
        return "."
    tallies = census.take(look, cells, replace(request, others=Others.TYPED)) if cells.loose else {}
    columns = [shapes for tally in tallies.values() for shapes in tally.shapes.values()]
    points = any(Shape.SURE_POINT | Shape.ZERO_FIRST in shapes for shapes in columns)
    if any(Shape.DECIMAL_COMMA in shapes and Shape.WORDS not in shapes for shapes in columns):
        return "," if cells.delimiter == ";" and not points else None
    if points or cells.delimiter == "," or (separator == "." and cells.delimiter != ";"):
        return "."
    return None
