"""The designs. To add one, add a line to `DESIGNS`, and a maker to `draws` if none fits."""

from benchmarks.error_rates.draws import (
    clustered,
    dominant,
    fanned,
    gendered,
    heaped,
    in_levels,
    industries,
    job,
    levels,
    movers,
    panel,
    plants,
    rare,
    reform,
    regions,
    slopes,
    states,
    survey,
    three_segments,
    workers,
)
from benchmarks.error_rates.simulation import Design, drawn, p_of

WEIGHTED, CLUSTERED = ", weights := 'w'", ", se_cluster := 'c'"
ABSORBED, BY_WORKER = ", absorb := ['c', 'year']", ", absorb := ['worker']"
ONE_WAY = ", absorb := ['c']"
BY_UNIT = ABSORBED + CLUSTERED
JOINT = "(all slopes)"
ANY_SLOPE = "min(p_holm) FILTER (term <> '(intercept)')"
FEATURES = ["education", "experience", "tenure", "sex", "regular"]


def regress(name: str, draw, effect: float, x=("female", "x"), options="", term="") -> Design:
    query = f"FROM regress('t', 'y', {list(x)}, per := 'run'{options})"
    return Design("regress", name, query, {"One term": p_of(term or x[0])}, draw, effect)


def quantile(name: str, draw, effect: float, share: float, x=("female", "x"), options="") -> Design:
    query = f"FROM regress_quantile('t', 'y', {list(x)}, {share}, per := 'run'{options})"
    return Design("regress_quantile", name, query, {"One term": p_of(x[0])}, draw, effect)


def oaxaca(name: str, draw, effect: float, options="") -> Design:
    query = f"FROM oaxaca('t', 'y', ['x'], 'female', per := 'run'{options})"
    return Design(
        "oaxaca", name, query, {"Unexplained part": p_of("(total)", "component = 'unexplained'")}, draw, effect
    )


def compare(name: str, draw, effect: float, x, options="", term="x0") -> Design:
    """`x` lists the regressors, or is the number of x0, x1, ..."""
    x = [f"x{j}" for j in range(x)] if isinstance(x, int) else x
    query = f"FROM regress_compare('t', 'y', {x}, 'g'{options})"
    return Design("regress_compare", name, query, _comparisons(term), draw, effect)


def policies(name: str, draw, effect: float) -> Design:
    return compare(name, draw, effect, list(POLICY), CLUSTERED, "policy")


def pipeline(name: str, draw, options="") -> Design:
    query = f"{_segments(options)} FROM regress_compare('segments', 'y', {FEATURES}, 'cluster'{options})"
    return Design("regress_compare", name, query, _comparisons("education"), draw, 0.04)


def in_segment(name: str) -> Design:
    """The outcome is less the true return, so that the test rejects when the interval misses it."""
    query = f"""{_segments("")}, own AS (SELECT * REPLACE (y - 0.1 * education AS y) FROM segments WHERE cluster = 3)
        FROM regress('own', 'y', {FEATURES})"""
    return Design("regress", name, query, {"One term": p_of("education")}, workers, 0.04)


def _segments(options: str) -> str:
    """Groups that were found with the outcome's help."""
    return f"""
        WITH axes AS (FROM lda('t', 'wage', {FEATURES}, bins := 3{options})),
             segments AS (FROM kmeans('axes', 3, ['ld1', 'ld2'], scale := 'none', order_by := 'wage'{options}))"""


def _comparisons(term: str) -> dict[str, str]:
    return {"Joint": p_of(JOINT), "One term": p_of(term), "Any slope, after Holm": ANY_SLOPE}


POLICY, JOBS, X0 = ("policy", "x"), ["x0", "job"], ["x0", "x1"]
DESIGNS = [
    regress("2 women, 12 men", drawn(job, 2, 12), 4),
    regress("3 women, 15 men", drawn(job, 3, 15), 3),
    regress("7 women, 100 men", drawn(job, 7, 100), 1.3),
    regress("7 women with thrice the deviation, 100 men", drawn(job, 7, 100, spread=3), 4),
    regress("30 women, 100 men, skewed errors", drawn(job, 30, 100, "skewed"), 0.6),
    regress("7 women, 100 men, fat tails", drawn(job, 7, 100, "fat"), 1.3),
    regress("30 women, 70 men, heavy weights", drawn(job, 30, 70, weights=1.5), 1.5, options=WEIGHTED),
    regress("1 treated state of 30", drawn(states, 1), 2, POLICY, CLUSTERED),
    regress("3 treated states of 30", drawn(states, 3), 1.5, POLICY, CLUSTERED),
    regress("10 treated of 30 very unequal states", drawn(states, 10, spread=1.5), 1.2, POLICY, CLUSTERED),
    regress("Dominant states: 1 of 300 rows, 29 of 10", drawn(dominant, [300]), 3, POLICY, CLUSTERED),
    regress("Dominant states: the same with slight shocks", drawn(dominant, [300], shock=0.15), 0.6, POLICY, CLUSTERED),
    regress("Dominant states: 2 of 200 rows", drawn(dominant, [200] * 2), 2.5, POLICY, CLUSTERED),
    regress("Dominant states: 3 of 150 rows", drawn(dominant, [150] * 3), 2, POLICY, CLUSTERED),
    regress("Dominant states: 4 of 100 rows", drawn(dominant, [100] * 4), 1.6, POLICY, CLUSTERED),
    regress("Dominant states: 1 by its weights", drawn(dominant, []), 7, POLICY, WEIGHTED + CLUSTERED),
    regress("Dominant states: 1 of 30 rows, 29 of 1", drawn(dominant, [30], small=1), 3, POLICY, CLUSTERED),
    regress(
        "Dominant states: 1 of 300 rows, 299 of 2", drawn(dominant, [300], 60, small=2, k=300), 3, POLICY, CLUSTERED
    ),
    regress("Dominant states: a reform, with fixed effects", drawn(reform, [300]), 4, POLICY, BY_UNIT),
    regress("Dominant industries, with shocks", industries, 0.7, X0, CLUSTERED),
    regress("Dominant industries, with their own slopes", drawn(industries, shock=0.3, tilt=0.3), 0.5, X0, CLUSTERED),
    regress("Plant dummies, clustered by plant", plants, 1, ("plant", "x"), CLUSTERED, "plant=p1"),
    in_segment("The top segment from `lda` and `kmeans`"),
    regress("Fixed effects, 20 units, 2 years", drawn(panel, 20, 2), 1.5, X0, ABSORBED),
    regress("Fixed effects, 60 units, 3 years, unbalanced", drawn(panel, 60, 3, 0.75), 0.6, X0, ABSORBED),
    regress("Short panel, errors in proportion to x: 200 units, 3 years", drawn(fanned, 200, 3), 1, X0, ONE_WAY),
    regress("Short panel: 60 units, 3 years, year effects", drawn(fanned, 60, 3), 1.3, X0, ABSORBED),
    regress("Short panel: 150 units, 5 years, unbalanced", drawn(fanned, 150, 5, 0.7), 1, X0, ABSORBED),
    regress("Short panel: 150 units, 4 years, weights", drawn(fanned, 150, 4, weights=0.5), 1, X0, ONE_WAY + WEIGHTED),
    regress("Fixed effects, 3 treated of 30 clusters", drawn(panel, 30, 6, 0.9, 3, 0.5), 4, X0, BY_UNIT),
    regress("Fixed effects, 3 treated of 6 clusters", drawn(panel, 6, 8, 1, 3, 0.5), 5, X0, BY_UNIT),
    regress("Worker effects, clustered by firm", movers, 0.25, ["x0"], BY_WORKER + CLUSTERED),
    quantile("Median, 7 women, 100 men", drawn(job, 7, 100), 2, 0.5),
    quantile(
        "Ninth decile, 150 women, 150 men, fat tails, weights",
        drawn(job, 150, 150, "fat", weights=0.5),
        2,
        0.9,
        options=WEIGHTED,
    ),
    quantile("Median, wages in heaps", heaped, 1, 0.5, ["female"]),
    quantile(
        "Ninth decile, 10 treated of 30 unequal states", drawn(states, 10, spread=0.7), 1.5, 0.9, POLICY, CLUSTERED
    ),
    quantile("Dominant states: median, 1 of 300 rows", drawn(dominant, [300]), 4, 0.5, POLICY, CLUSTERED),
    quantile("Dominant states: median, 2 of 200 rows", drawn(dominant, [200] * 2), 3, 0.5, POLICY, CLUSTERED),
    oaxaca("2 women, 12 men", drawn(job, 2, 12), 4),
    oaxaca("3 women, 15 men", drawn(job, 3, 15), 3),
    oaxaca("7 women, 100 men", drawn(job, 7, 100), 1.3),
    oaxaca("30 women, 70 men, heavy weights", drawn(job, 30, 70, weights=1.5), 1.5, WEIGHTED),
    oaxaca("30 women, 100 men, skewed errors", drawn(job, 30, 100, "skewed"), 0.6),
    oaxaca("15 unequal states", drawn(gendered, k=15, spread=1), 0.4, CLUSTERED),
    oaxaca("Dominant states: 1 of 300 rows", drawn(dominant, [300]), 3, CLUSTERED),
    oaxaca("Dominant states: 2 of 200 rows", drawn(dominant, [200] * 2), 2.5, CLUSTERED),
    compare("3 groups of 50, 5 slopes", drawn(slopes, [50] * 3, 5), 0.8, 5),
    compare("2 groups of 12", drawn(slopes, [12] * 2, 2), 2, 2),
    compare("30 groups of 8", drawn(slopes, [8] * 30, 2), 2, 2),
    compare("Groups of 15, 50 and 200; the least is 4 times as noisy", drawn(slopes, [15, 50, 200], noisy=4), 5, 3),
    compare("3 groups of 50, skewed errors", drawn(slopes, [50] * 3, errors="skewed"), 0.7, 3),
    compare("3 groups of 50, fat tails", drawn(slopes, [50] * 3, errors="fat"), 0.7, 3),
    compare("Groups of 30, 60 and 200, noise grows with a skewed x", drawn(slopes, [30, 60, 200], fan=True), 2.5, 3),
    compare("20 groups of 30, noise grows with a skewed x", drawn(slopes, [30] * 20, 2, fan=True), 1.5, 2),
    compare("100 groups of 10, noise grows with a skewed x", drawn(slopes, [10] * 100, 2, fan=True), 1.8, 2),
    compare("3 groups of 100, heavy weights", drawn(slopes, [100] * 3, weights=1.5), 1, 3, WEIGHTED),
    compare("3 groups of 700", drawn(slopes, [700] * 3), 0.2, 3),
    compare("20 levels, many rare, weights", drawn(levels, 20, 1.2, sizes=[150] * 3, weights=1), 0.8, JOBS, WEIGHTED),
    compare("20 levels, many rare, skewed", drawn(levels, 20, 1.2, sizes=[150] * 3, errors="skewed"), 0.6, JOBS),
    compare("A level of 2 rows with 10 times the noise", drawn(rare, 2, 10), 1, 2),
    compare("40 levels, 900 rows, each its own cluster", drawn(levels, 40, sizes=[300] * 3), 0.5, JOBS, CLUSTERED),
    compare("16 restrictions, 20 equal clusters", drawn(clustered, 20, sizes=[200] * 3, p=8), 0.45, 8, CLUSTERED),
    compare("16 restrictions, 50 equal clusters", drawn(clustered, 50, sizes=[200] * 3, p=8), 0.4, 8, CLUSTERED),
    compare("16 restrictions, 50 very unequal", drawn(clustered, 50, 1.5, sizes=[200] * 3, p=8), 0.5, 8, CLUSTERED),
    compare("8 unequal clusters", drawn(clustered, 8, 0.7, sizes=[150] * 2, p=2), 0.6, 2, CLUSTERED),
    compare("3 groups, 8 clusters each", drawn(clustered, 8, 0.5, True, sizes=[150] * 3), 0.6, 3, CLUSTERED),
    policies("Dominant states: 1 of 300 rows in each of 2 groups", drawn(regions, [300]), 4),
    policies("Dominant states: 2 of 200 rows in each of 2 groups", drawn(regions, [200] * 2), 4),
    policies("Dominant states: 1 of 300 rows in each of 5 groups", drawn(regions, [300], groups=5), 5),
    policies("Dominant states: 1 that 2 groups share", drawn(regions, [300], True), 5),
    compare("500 clusters", drawn(clustered, 500, sizes=[1000] * 2), 0.2, 3, CLUSTERED),
    compare("Fixed effects, 3 groups of 25 units, 2 years", drawn(panel, 25, 2, groups=3), 1.8, 2, ABSORBED),
    compare("Fixed effects, 3 groups of 12 clusters", drawn(panel, 12, 4, 0.9, 0, 0.5, 3), 1.5, 2, BY_UNIT),
    compare("Short panel: 3 groups of 100 units, 3 years", drawn(fanned, 100, 3, groups=3), 1.8, 2, ONE_WAY),
    compare("A weighted survey, by state", survey, 0.2, ["education", "female"], WEIGHTED + CLUSTERED, "female"),
    pipeline("Segments of one log-wage equation; power: the wage in levels", in_levels),
    pipeline("Segments of 1,000 rows; power: `sample_wages`", three_segments),
    pipeline("Segments with weights; power: a kink in the return", workers, WEIGHTED),
]
