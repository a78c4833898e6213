import numpy as np
import pandas as pd

from benchmarks.harness import Case, Data, Peer

DATA = Data("wages", 1_000_000, 6, 8, ("y",))
SETUP = """CREATE OR REPLACE TABLE t AS SELECT *, if(hash(rowid) % 2 = 0, 'female', 'male') AS sex,
           round(exp(3 + y / 8 + (sex = 'male')::INT / 10), 2) AS pay FROM t"""


def fetch(peer: Peer, *columns: str) -> pd.DataFrame:
    rows = peer.con.sql(f"SELECT {', '.join(['pay', 'sex', *columns])} FROM t").to_arrow_table()
    return rows.to_pandas(strings_to_categorical=True)


def statsmodels_gaps(peer: Peer):
    """With HC2 errors too, but without their degrees of freedom."""
    from statsmodels.api import OLS

    data = fetch(peer, *peer.data.features)
    with peer.fitting():
        pay = data.groupby("sex", observed=True).pay.agg(["mean", "median"])
        x = np.column_stack([data.sex == "female", np.ones(len(data)), data[peer.data.features]])
        fit = OLS(np.log(data.pay.to_numpy()), x).fit(cov_type="HC2")
        gaps = [*(1 - pay.loc["female"] / pay.loc["male"]), -np.expm1(fit.params[0])]
    peer.hand_back(per_row=False, figures=[*gaps, *-np.expm1(fit.conf_int()[0]), fit.pvalues[0]])
    return gaps


def pandas_quartiles(peer: Peer):
    data = fetch(peer)
    with peer.fitting():
        counts = data.groupby([pd.qcut(data.pay, 4), "sex"], observed=True).size().unstack()[["female", "male"]]
        shares = counts.div(counts.sum(axis=1), axis=0).to_numpy().ravel()
    peer.hand_back(per_row=False, n=counts.to_numpy().ravel(), share=shares)
    return shares


def same(columns: str):
    return lambda ours, theirs: f"differs by {np.abs(np.ravel(ours.select(columns).fetchall()) - theirs).max():.0e}"


CASES = [
    Case(
        "pay_gap",
        DATA,
        "pay_gap('t', 'pay', 'sex', 'male', {features})",
        "pandas, statsmodels",
        statsmodels_gaps,
        same("mean_gap, median_gap, adjusted_gap"),
        setup=SETUP,
    ),
    Case(
        "pay_gap quartiles",
        DATA,
        "pay_gap('t', 'pay', 'sex', 'male', output := 'quartiles')",
        "pandas",
        pandas_quartiles,
        same("share"),
        setup=SETUP,
    ),
]
