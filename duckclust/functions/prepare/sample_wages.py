from duckclust.core.data import synthetic_wages
from duckclust.functions import common
from duckclust.spec import BIGINT, BOOLEAN, DOUBLE, INTEGER, Column, Function, Generated, Integer, Param, coded

_EQUATIONS = "\n".join(
    f"| {s.name} | {s.share:.0%} | {s.intercept} | {' | '.join(map(str, s.returns))} |"
    for s in synthetic_wages.SEGMENTS
)

SAMPLE_WAGES = Function(
    "sample_wages",
    "Prepare",
    "Makes a synthetic wage survey with three planted segments.",
    f"""Casual workers have few years of school and work and seldom a regular contract, skilled
workers have long experience and tenure, and professionals have degrees. Each segment has its own
true equation for the log wage, with normal noise of deviation {synthetic_wages.NOISE}. Tenure, firm size,
industry and the weight have no effect of their own. A larger table begins with the smaller one.

| Segment | Share | Intercept | education | experience | sex=male | regular |
|---|---|---|---|---|---|---|
{_EQUATIONS}""",
    (Param("n", Integer(0, 10**12), "The number of rows.", 10_000), common.SEED),
    "FROM sample_wages(3)",
    {
        "rows": Generated(
            "A row for each worker.",
            (
                Column("id", BIGINT, "From 1."),
                Column("wage", DOUBLE, "Pay for an hour."),
                Column("education", INTEGER, "Years of school."),
                Column("experience", INTEGER, "Years of work."),
                Column("tenure", INTEGER, "Years with the employer."),
                Column("sex", coded(*synthetic_wages.SEXES), "`female` or `male`."),
                Column("regular", BOOLEAN, "Whether the contract is permanent."),
                Column("firm_size", INTEGER, "Employees."),
                Column("industry", coded(*synthetic_wages.INDUSTRIES), "One of six."),
                Column("weight", DOUBLE, "A survey weight."),
            ),
            synthetic_wages.workers,
        )
    },
)
