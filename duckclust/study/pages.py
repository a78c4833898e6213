"""Fills the templates that extend page.html, in which all text is escaped."""

from typing import Any

import jinja2

from duckclust.palette import COLORS


def render(package: str, template: str, **values: Any) -> str:
    """page.html needs title, method, answer, cautions, evidence and sections. `dots` gives names their colours."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(own, ".") for own in (package, "duckclust.study")])
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return pages.get_template(template).render({"colors": COLORS, "dots": {}} | values)
