"""Fixed effects on a synthetic panel of workers, each seen for ten years."""

import functools

from benchmarks.cases.linear import same_errors
from benchmarks.harness import Case, Data, Peer

FIRMS = 10_000

# Each year a tenth of the workers move to a firm drawn at random.
PANEL = f"""
CREATE TABLE panel AS
WITH spells AS (
    SELECT *, rowid // 10 AS worker, 2010 + rowid % 10 AS year,
           max(if(rowid % 10 = 0 OR hash(rowid, 'moves') % 10 = 0, rowid, 0)) OVER (ORDER BY rowid) AS hired
    FROM t
), placed AS (SELECT * EXCLUDE (hired), (hash(hired) % {FIRMS})::BIGINT AS firm FROM spells)
SELECT * REPLACE (x0 + hash(firm) % 7 AS x0, y + hash(worker) % 5 + hash(firm) % 7 / 3 + (year - 2010) / 10 AS y)
FROM placed"""


def pyfixest_absorb(peer: Peer, absorb: list[str], lsmr: bool):
    import pyfixest

    features = peer.data.features
    frame = peer.con.sql(f"SELECT {', '.join(['y', *features, *absorb])} FROM panel").df()
    options = {"lean": True, "copy_data": False, "store_data": False}
    if lsmr:
        options["demeaner"] = pyfixest.LsmrDemeaner()
    with peer.fitting():
        fit = pyfixest.feols(f"y ~ {' + '.join(features)} | {' + '.join(absorb)}", frame, {"CRV1": "worker"}, **options)
    peer.hand_back(per_row=False, estimate=fit.coef().to_numpy(), se=fit.se().to_numpy())
    return fit.se().to_numpy()


def absorbing(absorb: list[str], lsmr: bool, target: float) -> Case:
    return Case(
        f"regress, absorb {', '.join(absorb)}",
        Data("wages", 2_000_000, 4, 8, ("y",)),
        f"regress('panel', 'y', {{features}}, absorb := {absorb}, se := 'hc1', se_cluster := 'worker')",
        "pyfixest, LSMR" if lsmr else "pyfixest",
        functools.partial(pyfixest_absorb, absorb=absorb, lsmr=lsmr),
        same_errors,
        target,
        PANEL,
    )


CASES = [absorbing(["worker", "year"], False, 4), absorbing(["worker", "firm", "year"], True, 2)]
