"""The study as plain text."""

import textwrap
import unicodedata

from duckclust.study.records import Section, Study

_WIDTH = 100


def render(study: Study) -> str:
    findings = "\n".join(_paragraph(sentence, "- ") for sentence in study.sentences)
    parts = [f"Wage study of {_printable(study.title)}", *map(_section, study.sections), f"Findings\n\n{findings}"]
    return "\n\n\n".join(parts)


def _section(section: Section) -> str:
    table = [list(map(_printable, row)) for row in (section.header, *section.rows)]
    widths = [max(map(_columns, cells)) for cells in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])

    def line(row: list[str]) -> str:
        gaps = [" " * (width - _columns(cell)) for cell, width in zip(row, widths, strict=True)]
        return "  ".join(["", row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip()

    return "\n\n".join(
        filter(None, [_printable(section.title), "\n".join(map(line, table)), _paragraph(section.note, "  ")])
    )


def _paragraph(text: str, lead: str) -> str:
    return textwrap.fill(_printable(text), _WIDTH, initial_indent=lead, subsequent_indent="  ", break_on_hyphens=False)


def _printable(text: str) -> str:
    """A level's name must not be able to send commands to the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _columns(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
