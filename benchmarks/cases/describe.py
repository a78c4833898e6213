import numpy as np
import pandas as pd

from benchmarks.harness import Case, Data, Peer


def tree_and_means(peer: Peer):
    """One tree for all clusters, which is quicker than one for each. A cluster's rule is its best leaf."""
    from sklearn.tree import DecisionTreeClassifier

    x, labels = peer.fetch("label")
    with peer.fitting():
        means = pd.DataFrame(x).groupby(labels).mean()
        leaves = DecisionTreeClassifier(max_depth=3).fit(x, labels).apply(x)
        counts = pd.DataFrame({"label": labels, "leaf": leaves}).value_counts().unstack(fill_value=0).to_numpy()
        f1 = (2 * counts / (counts.sum(axis=0) + counts.sum(axis=1)[:, None])).max(axis=1)
    peer.hand_back(per_row=False, f1=f1, **{f"mean{j}": means[j].to_numpy() for j in means})
    return f1


def mean_f1(ours, theirs) -> str:
    [(f1,)] = ours.aggregate("avg(2 / (1 / rule_precision + 1 / rule_recall))").fetchall()
    return f"mean F1 {f1:.3f} / {np.mean(theirs):.3f}"


CASES = [
    Case(
        "describe_clusters",
        Data(kind, 1_000_000, 8, 5, ("label",)),
        "describe_clusters('t', {features}, 'label')",
        "scikit-learn, pandas",
        tree_and_means,
        mean_f1,
    )
    for kind in ("blobs", "wages")
]
