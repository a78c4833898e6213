"""The study as plain text."""

import textwrap
import unicodedata

from tabulate import tabulate

from duckclust.study.records import Section, Study

_WIDTH = 100


def render(study: Study) -> str:
    findings = "\n".join(_paragraph(sentence, "- ") for sentence in study.sentences)
    parts = [f"Wage study of {_printable(study.title)}", *map(_section, study.sections), f"Findings\n\n{findings}"]
    return "\n\n\n".join(parts)


def _section(section: Section) -> str:
    header, *rows = (list(map(_printable, row)) for row in (section.header, *section.rows))
    sides = ["left", *["right"] * (len(header) - 1)]
    table = tabulate(rows, header, colalign=sides, disable_numparse=True, preserve_whitespace=True)
    lines = "\n".join(f"  {line}".rstrip() for line in table.splitlines())
    return "\n\n".join(filter(None, [_printable(section.title), lines, _paragraph(section.note, "  ")]))


def _paragraph(text: str, lead: str) -> str:
    return textwrap.fill(_printable(text), _WIDTH, initial_indent=lead, subsequent_indent="  ", break_on_hyphens=False)


def _printable(text: str) -> str:
    """A level's name must not be able to send commands to the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)
