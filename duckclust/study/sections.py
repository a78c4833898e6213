"""The study's results as tables of text."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta

from duckclust.errors import listing
from duckclust.functions.regression.equation import rebased
from duckclust.study import check_sections, effects, regime_findings
from duckclust.study.numbers import MISSING, estimate, in_words, number, p_value, plain
from duckclust.study.records import Row, Section, Slopes, Study
from duckclust.study.variables import YEAR, Variable

_MANY_LEVELS, _LEVELS_SHOWN = 30, 12
_MOST_LOADINGS = 20


def build(study: Study) -> list[Section]:
    """Each is made if the study has the result that it shows."""
    makers = {
        "descriptions": _descriptions,
        "profile": _profile,
        "by_cluster": _coefficients,
        "regimes": regime_findings.section,
        "gap": _gap,
        "held_out": check_sections.held_out,
        "quality": check_sections.separation,
        "stabilities": check_sections.stability,
        "choices": _choices,
        "loadings": _loadings,
        "row_counts": _rows,
    }
    return [make(study) for result, make in makers.items() if result in study.results]


def _rows(study: Study) -> Section:
    counts = study.results["row_counts"]
    rows = [["in the table", f"{sum(row['n'] for row in counts):,}"]]
    rows += [
        [f"left out: {row['reason']}" if row["reason"] else "used", f"{row['n']:,}"]
        for row in sorted(counts, key=_cause)
    ]
    weights = study.design.weights
    return Section(
        "Rows", ["", "rows"], rows, f"Every figure but the counts is weighted by {weights}." if weights else ""
    )


def _cause(row: Row) -> tuple[bool, str]:
    return row["reason"] is None, str(row["reason"]).lower()


def _choices(study: Study) -> Section:
    k = len(study.sizes)
    rows = [
        [f"{r['k']}{' (chosen)' if r['k'] == k else ''}", number(r["silhouette"])] for r in study.results["choices"][1:]
    ]
    return Section("Choice of k", ["k", "silhouette"], rows, "The k with the highest silhouette is chosen.")


def _descriptions(study: Study) -> Section:
    rows = [
        [f"cluster {row['cluster']}", row["rule"] or MISSING]
        + [MISSING if row[name] is None else f"{row[name]:.1%}" for name in ("rule_precision", "rule_recall")]
        for row in study.results["descriptions"]
    ]
    note = (
        "Precision is the share of a rule's rows that are in the cluster, and recall the share of the cluster it finds."
    )
    return Section("A rule for each cluster", ["", "SQL", "precision", "recall"], rows, note, prose=(1,))


def _profile(study: Study) -> Section:
    sizes, by_feature = study.sizes, defaultdict(list)
    for row in study.results["profile"]:
        by_feature[row["feature"], row["level"]].append(row)
    hidden = _minor_levels(study)
    rows = [["rows", *(f"{n:,}" for n in sizes.values()), f"{sum(sizes.values()):,}", ""]]
    for (feature, level), found in by_feature.items():
        name, variable = feature if level is None else f"{feature}={level}", study.variables.get(feature)
        if name not in hidden:
            means = [*(row["mean"] for row in found), found[0]["overall_mean"]]
            rows.append([name, *(_mean(mean, variable) for mean in means), _range(variable)])
    note = f"Means, and shares for categories. Clusters are numbered by their mean {study.design.wage}."
    note += _hidden_note(len(hidden))
    return Section("Who is in each cluster", ["", *(f"cluster {c}" for c in sizes), "all", "range"], rows, note)


def _mean(mean: float, variable: Variable | None) -> str:
    if variable and variable.holds == "date":
        return str(date(1970, 1, 1) + timedelta(round(mean)))
    return f"{mean:.1%}" if variable and variable.holds in ("flag", "category") else number(mean, 4)


def _range(variable: Variable | None) -> str:
    if not variable or variable.low is None:
        return ""
    low, high = (plain(end) if variable.holds == "number" else str(end) for end in (variable.low, variable.high))
    return low if low == high else f"{low} to {high}"


def _minor_levels(study: Study) -> set[str]:
    """A category with very many levels shows only its commonest."""
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for row in study.results["profile"]:
        if row["level"] is not None:
            shares[row["feature"]][f"{row['feature']}={row['level']}"] = row["overall_mean"]
    ranked = (sorted(own, key=own.__getitem__, reverse=True) for own in shares.values() if len(own) > _MANY_LEVELS)
    return {name for names in ranked for name in names[_LEVELS_SHOWN:]}


def _hidden_note(hidden: int) -> str:
    return f" {hidden:,} rarer levels are not shown; --json has them." if hidden else ""


def _coefficients(study: Study) -> Section:
    sizes, results = study.sizes, study.results
    own = {(row["cluster"], row["term"]): row for row in results["by_cluster"]}
    tests = {row["term"]: row for row in results.get("tests", [])}
    fitted = [row for row in own.values() if row["term"]]
    moved = rebased(*([row[name] for row in fitted] for name in ("cluster", "term", "reference")))
    starred = {
        (r["cluster"], r["term"]) for r, mark in zip(fitted, moved, strict=True) if mark and r["estimate"] is not None
    }

    def cell(row: Row | None) -> str:
        if not row:
            return MISSING
        return _effect(study, row) + ("*" if (row.get("cluster"), row["term"]) in starred else "")

    terms = [row["term"] for row in results["pooled"]]
    hidden = _minor_levels(study).intersection(terms)
    rows = [
        [pooled["term"], *(cell(own.get((cluster, pooled["term"]))) for cluster in sizes), cell(pooled)]
        for pooled in results["pooled"]
        if pooled["term"] not in hidden and pooled["estimate"] is not None
    ] + _fits(study)
    header = ["term", *(f"cluster {c}" for c in sizes), "pooled"]
    if tests:
        rows.insert(len(rows) - len(_fits(study)), ["(all slopes)", *[""] * (len(sizes) + 1)])
        header += ["p", "Holm p"]
        rows = [row + _tested(tests.get(row[0])) for row in rows]
    note = " ".join(_coefficient_notes(study, terms, bool(starred))) + _hidden_note(len(hidden))
    return Section(f"Regression of {study.names.outcome}", header, rows, note.strip())


def _effect(study: Study, row: Row) -> str:
    step = YEAR if effects.is_date(study, row["term"]) else 1
    return estimate(*(row[name] and step * row[name] for name in ("estimate", "std_error")))


def _tested(test: Row | None) -> list[str]:
    if not test:
        return ["", ""]
    return [p_value(test["p_value"]), "" if test["term"] == "(all slopes)" else p_value(test["p_holm"])]


def _coefficient_notes(study: Study, terms: list[str], starred: bool) -> Iterator[str]:
    design, tests = study.design, study.results.get("tests")
    if tests:
        errors = f"Standard errors, clustered by {design.unit}," if design.unit else "Robust standard errors"
        yield f"{errors} are in brackets. p is for a test that the clusters share the coefficient."
    if study.conclusions.slopes in (Slopes.CURVE, Slopes.SCALE):
        yield "Here one equation for everyone accounts for the small p-values."
    if design.absorb:
        yield f"There are fixed effects for {in_words(list(design.absorb))}."
    if any(effects.is_date(study, term) for term in terms):
        yield "The coefficient of a date is for a year."
    if lost := [row["term"] for row in study.results["pooled"] if row["estimate"] is None]:
        yield f"Constant, or explained by the rest, and so not shown: {listing(lost, 4)}."
    levels = [(row["feature"], row["level"]) for row in study.results["profile"] if row["level"] is not None]
    fitted = {feature for feature, level in levels if f"{feature}={level}" in terms}
    named = dict.fromkeys(f"{feature}={level}" for feature, level in levels if feature in fitted)
    if references := [level for level in named if level not in terms]:
        yield f"Categories are measured from {in_words(references)}."
    if starred:
        yield "A star marks a cluster that lacks the reference level: another stands in, and no test is made."
    if tests and tests[-1]["note"]:
        yield "A cluster is left out of the test of a term that is constant in it or rests on very few of its rows."


def _fits(study: Study) -> list[list[str]]:
    """With fixed effects, a row that is alone in its level takes no part."""
    fits = study.results["fits"]
    shown = {"R²": "r_squared"} | ({"within R²": "within_r_squared"} if study.design.absorb else {})
    rows = [
        [name, *(MISSING if fit[own] is None else f"{fit[own]:z.3f}" for fit in fits)] for name, own in shown.items()
    ]
    return rows + ([["rows", *(f"{fit['n'] or 0:,}" for fit in fits)]] if study.design.absorb else [])


def _loadings(study: Study) -> Section:
    by_feature = defaultdict(list)
    for row in study.results["loadings"]:
        by_feature[row["feature"]].append(row)
    heaviest = sorted(by_feature, key=lambda name: -max(abs(row["std_loading"] or 0) for row in by_feature[name]))
    heaviest = [name for name in heaviest if any(row["std_loading"] for row in by_feature[name])]  # No reference level.
    shown = [name for name in by_feature if name in heaviest[:_MOST_LOADINGS]]
    rows = [[name, *(f"{row['std_loading'] or 0:z.2f}" for row in by_feature[name])] for name in shown]
    rows.append(["share of the separation", *(f"{row['explained']:.1%}" for row in by_feature[shown[0]])])
    note = "Standardized LDA loadings: how far one standard deviation of a feature moves a row along an axis."
    if len(heaviest) > len(shown):
        note += f" These are the {len(shown)} largest of {len(heaviest):,}."
    return Section("What the axes are made of", ["feature", *study.names.axes], rows, note)


def _gap(study: Study) -> Section:
    overall, sizes = study.results["gap"], study.sizes
    own = {(row["cluster"], row["component"], row["term"]): row for row in study.results["gap_by_cluster"]}
    rows = []
    for row in overall:
        if row["term"] == "(total)" or (row["component"] == "explained" and not row["part_of"]):
            found = [own.get((cluster, row["component"], row["term"])) for cluster in sizes]
            cells = [estimate(r["estimate"], r["std_error"]) if r else MISSING for r in (*found, row)]
            rows.append([row["component"] if row["term"] == "(total)" else f"  by {row['term']}", *cells])
    title = f"Gap in {study.names.outcome} by {study.design.gap}: {overall[0]['group_a']} minus {overall[0]['group_b']}"
    note = "The two-fold Oaxaca-Blinder decomposition, with standard errors in brackets."
    return Section(title, ["", *(f"cluster {c}" for c in sizes), "all"], rows, note)
