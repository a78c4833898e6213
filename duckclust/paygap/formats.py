"""The report as plain text, as a page and as a workbook."""

from duckclust.files.writing import Sheet
from duckclust.paygap import findings, tables
from duckclust.paygap.records import Report
from duckclust.study import pages, text

_MOST_DRAWN = 40  # Categories.


def plain(report: Report) -> str:
    lists = {"Check the data": findings.cautions(report), "Findings": findings.evidence(report)}
    sections = [table.section for table in tables.build(report)]
    return text.document(
        findings.title(report), f"{findings.answer(report)} {findings.method(report)}", lists, sections
    )


def html(report: Report) -> str:
    """Its charts are plain HTML, so it needs no plotting library."""
    drawn = [row for row in report.pay.by_category if row["mean_gap"] is not None]
    largest = sorted(drawn, key=lambda row: -abs(row["mean_gap"]))[:_MOST_DRAWN]
    reach = [1.5 * report.design.threshold, -1.5 * report.design.threshold, *(row["mean_gap"] for row in largest)]
    return pages.render(
        "duckclust.paygap",
        "paygap.html",
        title=findings.title(report),
        method=findings.method(report),
        answer=findings.answer(report),
        cautions=findings.cautions(report),
        evidence=findings.evidence(report),
        sections=[table.section for table in tables.build(report)],
        design=report.design,
        baseline=findings.who(report.design, report.design.baseline),
        threshold=findings.threshold(report.design),
        levels=list(dict.fromkeys(row["level"] for row in report.quartiles)),
        bands={tables.band(q): [row for row in report.quartiles if row["quartile"] == q] for q in (4, 3, 2, 1)},
        categories=sorted(largest, key=lambda row: -row["mean_gap"]),
        undrawn=len(drawn) - len(largest),
        low=min(reach),
        high=max(reach),
    )


def sheets(report: Report) -> dict[str, Sheet]:
    built = tables.build(report)
    said = [findings.answer(report), findings.method(report), *findings.cautions(report), *findings.evidence(report)]
    said += [f"Sheet {table.name}: {table.title}. {table.note}".strip() for table in built]
    summary = Sheet([findings.title(report)], [[sentence] for sentence in said])
    return {"summary": summary} | {table.name: table.sheet for table in built}
