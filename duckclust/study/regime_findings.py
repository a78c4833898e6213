"""What the study says about hidden regimes."""

from collections import defaultdict
from collections.abc import Iterator

from duckclust.study import effects
from duckclust.study.numbers import estimate, in_words, number, p_phrase, per_cent
from duckclust.study.records import Regimes, Row, Section, Study

_MOST_TERMS = 3
_CLEAR = 3  # The standard errors by which a term's slopes must differ for it to be named.
_NONE = "No latent classes show (hidden regimes, each with its own equation, that the features do not reveal)."
_UNTESTED = {
    Regimes.TOO_FEW: "there are too few rows or units for them",
    Regimes.HEAPED: "too many wages are equal, or follow the equation exactly",
    Regimes.ABSORBED: "the fixed effects have too few rows each",
}


def answer(study: Study) -> str:
    return f"{len(_shares(study))} latent classes (hidden regimes), which the features do not show"


def evidence(study: Study) -> Iterator[str]:
    found = study.conclusions.regimes
    if found in _UNTESTED:
        yield f"Latent classes (hidden regimes) were not looked for, because {_UNTESTED[found]}."
        return
    [fit] = study.results["mixture"]
    test = f" ({p_phrase(fit['p_equal_slopes'])})" if fit["p_equal_slopes"] is not None else ""
    if found is Regimes.ONE_CLASS:
        yield f"{_NONE} A mixture of regressions fits no better than one class, by BIC."
    elif found is Regimes.ALIKE:
        yield f"{_NONE} A mixture of regressions finds errors that are not normal, and no clear second slope{test}."
    elif found is Regimes.SLIVER:
        yield f"{_NONE} A mixture of regressions only splits off a few outliers, or a heap of equal wages."
    else:
        shares = in_words([per_cent(share) for share in _shares(study)])
        yield (
            f"A mixture of regressions finds classes of {shares} of the workers, whose slopes differ{test}."
            f"{_differing(study)} A class may be a separate market, or a trait that the table lacks."
        )


def section(study: Study) -> Section:
    by_term, shares = _by_term(study), _shares(study)
    rows = [[term, *(estimate(row["estimate"], row["std_error"]) for row in own)] for term, own in by_term.items()]
    rows.append(["share of the workers", *map(per_cent, shares)])
    rows.append(["sigma", *(number(row["sigma"]) for row in next(iter(by_term.values())))])
    note = (
        f"A mixture of regressions on {study.results['mixture'][0]['n']:,} rows, net of any curve and of the clusters. "
        "Standard errors, in brackets, allow for the uncertain classes. Sigma is the residual standard deviation."
    )
    header = ["term", *(f"class {c}" for c in range(1, len(shares) + 1))]
    return Section(f"Latent classes in {study.names.outcome}", header, rows, note)


def _differing(study: Study) -> str:
    gaps = {term: _gap(own) for term, own in _by_term(study).items() if effects.has_meaning(study, term)}
    clear = sorted((term for term in gaps if gaps[term] > _CLEAR), key=lambda term: -gaps[term])[:_MOST_TERMS]
    rows = [_by_term(study)[term] for term in clear]
    said = [
        effects.phrase(study, own[0]["term"], [row["estimate"] for row in own], own[0]["reference"]) for own in rows
    ]
    return f" In them, pay differs by {'; '.join(said)}." if said else ""


def _gap(rows: list[Row]) -> float:
    """Between the least and the greatest estimate, in standard errors. Their sum bounds that of the difference."""
    if not all(row["estimate"] is not None and row["std_error"] for row in rows):
        return 0
    low, *_, high = sorted(rows, key=lambda row: row["estimate"])
    return (high["estimate"] - low["estimate"]) / (high["std_error"] + low["std_error"])


def _by_term(study: Study) -> dict[str, list[Row]]:
    by_term = defaultdict(list)
    for row in study.results["regimes"]:
        by_term[row["term"]].append(row)
    return by_term


def _shares(study: Study) -> list[float]:
    return list({row["class"]: row["share"] for row in study.results["regimes"]}.values())
