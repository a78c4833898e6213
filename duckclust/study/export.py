"""The study as JSON."""

import dataclasses

import msgspec

from duckclust.study.records import Study


def render(study: Study) -> bytes:
    found = study.conclusions
    document = {
        "source": study.title,
        "design": dataclasses.asdict(study.design),
        "answer": study.answer,
        "verdicts": found.verdicts,
        "findings": study.evidence,
        "cautions": study.cautions,
        "suggested": {"regressors": found.regressors, "categories": found.categories, "unit": study.repeated},
        "tables": study.results,
    }
    return msgspec.json.format(msgspec.json.encode(document, enc_hook=str), indent=2) + b"\n"
