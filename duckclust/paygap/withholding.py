"""What must be withheld because the report sets several results of `pay_gap` side by side."""

from duckclust.paygap.records import Gaps, ReportDesign
from duckclust.study.records import Row

SIDES = "n", "n_baseline"
_ADJUSTED = "adjusted_gap", "conf_low", "conf_high", "p_value", "n_adjusted"
FIGURES = "mean_gap", "median_gap", "exceeds_threshold", *_ADJUSTED


def is_shown(row: Row) -> bool:
    return any(row[name] is not None for name in FIGURES)


def beside_the_whole(categories: list[Row], overall: list[Row], least: int) -> list[Row]:
    """The whole less the categories that are shown is the people who are not. If they are few, one more category joins
    them: the smallest, but a flagged one only if all are. A level that is too small in the whole is not listed at all.
    """
    wholes = {row["level"]: row for row in overall if is_shown(row)}
    listed = [dict(row) for row in categories if row["level"] in wholes]
    for level, whole in wholes.items():
        shown = [row for row in listed if row["level"] == level and is_shown(row)]
        if shown and any(0 < whole[side] - sum(row[side] for row in shown) < least for side in SIDES):
            cover = min(shown, key=lambda row: (bool(row["exceeds_threshold"]), row["n"] + row["n_baseline"]))
            note = f"withheld: beside the whole, it would tell of under {least:,} people elsewhere"
            cover.update(dict.fromkeys(FIGURES), note=note)
    return listed


def without_small_counts(received: Gaps, least: int) -> Gaps:
    """Here a headcount says who was paid something, so a small one is withheld too."""

    def guarded(row: Row) -> Row:
        if min(row[side] for side in SIDES) >= least:
            return row
        return row | dict.fromkeys(SIDES) | {"note": f"withheld: under {least:,} people on one side receive it"}

    return Gaps(list(map(guarded, received.overall)), list(map(guarded, received.by_category)))


def shares_receiving(everyone: list[Row], received: list[Row], design: ReportDesign) -> list[Row]:
    def by_level(rows: list[Row]) -> dict[str, int]:
        return {row["level"]: row["n"] for row in rows} | {design.baseline: rows[0]["n_baseline"]}

    people, recipients = by_level(everyone), by_level(received)
    return [
        {
            "level": level,
            "share": None if n < design.min_n or 0 < recipients[level] < design.min_n else recipients[level] / n,
        }
        for level, n in people.items()
    ]
