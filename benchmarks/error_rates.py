"""How often regress_compare finds differences that are not there: python -m benchmarks.error_rates."""

import argparse

import numpy as np
import pyarrow as pa

import duckclust

TRUTH = {"education": 0.10, "experience": 0.012, "tenure": 0.005, "sex=male": 0.2, "regular": 0.1}
FEATURES = "['education', 'experience', 'tenure', 'sex', 'regular']"


def one_equation(rng: np.random.Generator, n: int) -> pa.Table:
    """Synthetic workers with no segments, and noise that grows with education."""
    education = np.clip(np.rint(rng.normal(13.5, 2.5, n)), 6, 21)
    experience = np.clip(np.rint(rng.gamma(3, 6, n)), 0, 48)
    x = np.c_[education, experience, np.rint(experience * rng.beta(1.5, 2.5, n)), rng.random((n, 2)) < [0.52, 0.7]]
    wage = np.exp(1.2 + x @ list(TRUTH.values()) + rng.normal(0, 0.3 + 0.015 * education))
    columns = {"wage": wage, "education": education, "experience": experience, "tenure": x[:, 2], "regular": x[:, 4]}
    return pa.table(columns | {"sex": np.where(x[:, 3], "male", "female"), "weight": rng.lognormal(7, 0.5, n)})


def segment(con, source: str, weights: str) -> None:
    con.execute(f"""
        CREATE OR REPLACE TABLE segments AS
        WITH wages AS (SELECT *, ln(wage) AS log_wage FROM {source}),
             axes AS (FROM lda('wages', 'wage', {FEATURES}, bins := 3{weights}))
        FROM kmeans('axes', 3, ['ld1', 'ld2'], scale := 'none', order_by := 'wage'{weights})""")


def rejections(con, y: str, weights: str) -> list[bool]:
    """At the 5% level: education, the joint test, and any slope after Holm's correction."""
    tests = con.execute(
        f"SELECT term, p_value, p_holm FROM regress_compare('segments', '{y}', {FEATURES}, 'cluster'{weights})"
    ).fetchall()
    p = {term: p_value for term, p_value, _ in tests}
    return [p["education"] < 0.05, p["(all slopes)"] < 0.05, any((holm or 1) < 0.05 for *_, holm in tests[1:])]


def coverage(con, weights: str) -> float:
    found = con.execute(
        f"SELECT term, conf_low, conf_high FROM regress('segments', 'log_wage', {FEATURES}, 'cluster'{weights})"
    ).fetchall()
    return np.mean([low <= TRUTH[term] <= high for term, low, high in found if term in TRUTH and low is not None])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=5000)
    args, con, found = parser.parse_args(), duckclust.connect(), {}
    for run in range(args.runs):
        con.register("simulated", one_equation(np.random.default_rng(run), args.rows))
        for name, weights in {"": "", ", weighted": ", weights := 'weight'"}.items():
            segment(con, "simulated", weights)
            found.setdefault(f"One equation, log wage{name}", []).append(
                [*rejections(con, "log_wage", weights), coverage(con, weights)]
            )
            if not weights:
                found.setdefault("One equation, wage in levels", []).append([*rejections(con, "wage", ""), np.nan])
        segment(con, f"sample_wages({args.rows}, {run})", "")
        found.setdefault("`sample_wages`, log wage", []).append([*rejections(con, "log_wage", ""), np.nan])
    print(
        "| Table | Education differs | Joint test | Any slope, "
        "after Holm | 95% intervals cover |\n|---|--:|--:|--:|--:|"
    )
    for name, runs in found.items():
        print(f"| {name} | {' | '.join('' if np.isnan(rate) else f'{rate:.1%}' for rate in np.mean(runs, axis=0))} |")


main()
