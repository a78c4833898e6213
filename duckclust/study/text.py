"""The study as plain text."""

import textwrap
import unicodedata

from tabulate import tabulate

from duckclust.study.records import Section, Study

_WIDTH, _PROSE_WIDTH = 100, 64


def render(study: Study) -> str:
    lists = {"Check the data": study.cautions, "Evidence": study.evidence}
    return document(f"Wage study of {study.title}", study.answer, lists, study.sections)


def document(title: str, answer: str, lists: dict[str, list[str]], sections: list[Section]) -> str:
    parts = [f"{_printable(title)}\n\n{_paragraph(answer, '')}"]
    parts += [f"{name}\n\n" + "\n".join(_point(own) for own in said) for name, said in lists.items() if said]
    return "\n\n\n".join([*parts, *map(_section, sections)])


def _section(section: Section) -> str:
    header, *rows = (list(map(_printable, row)) for row in (section.header, *section.rows))
    sides = ["left" if j in (0, *section.prose) else "right" for j in range(len(header))]
    for row in rows:
        for j in section.prose:
            row[j] = textwrap.fill(row[j], _PROSE_WIDTH, break_long_words=False, break_on_hyphens=False)
    table = tabulate(rows, header, colalign=sides, disable_numparse=True, preserve_whitespace=True)
    lines = "\n".join(f"  {line}".rstrip() for line in table.splitlines())
    return "\n\n".join(filter(None, [_printable(section.title), lines, _paragraph(section.note, "  ")]))


def _point(finding: str) -> str:
    sentence, _, flags = finding.partition("\n")
    return _paragraph(sentence, "- ") + (f"\n    {_printable(flags)}" if flags else "")


def _paragraph(text: str, lead: str) -> str:
    lines = textwrap.TextWrapper(_WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
    return lines.fill(_printable(text))


def _printable(text: str) -> str:
    """A level's name must not be able to send commands to the terminal."""
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)
