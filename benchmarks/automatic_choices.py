"""How good dbscan's own eps and the gap statistic's k are: python -m benchmarks.automatic_choices."""

import numpy as np
import pyarrow as pa
from sklearn.metrics import adjusted_rand_score

import duckclust
from benchmarks import labelled

SEEDS = range(3)


def load(con, x) -> None:
    con.register("t", pa.table({f"x{j}": column for j, column in enumerate(x.T)}))


def rand_indices(con, x, truth) -> tuple[float, float, float]:
    """With eps left out, at the knee of the k-distances, and the best of many radii. Noise is one group."""

    def rand(eps) -> float:
        labels = con.execute("SELECT coalesce(cluster, 0) AS c FROM dbscan('t', ?)", [eps]).fetchnumpy()["c"]
        return adjusted_rand_score(truth, labels)

    load(con, x)
    curve = np.sort(con.sql("FROM knn_distance('t', 4)").fetchnumpy()["knn_distance"])
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    chosen, at_knee = rand(None), rand(knee)
    radii = np.geomspace(np.quantile(curve, 0.05), 3 * curve[-1], 80)
    return chosen, at_knee, max(chosen, at_knee, *map(rand, radii))


def gap_choice(con, x, max_k: int) -> int | None:
    load(con, x)
    return con.sql(f"SELECT max(k) FROM choose_k('t', {max_k}, gap := true) WHERE is_gap_choice").fetchall()[0][0]


def main() -> None:
    con, tables = duckclust.connect(), [labelled.tables(seed) for seed in SEEDS]
    print("| Table | Chosen eps | Knee | Best eps | Groups | Gap's k |\n|---|--:|--:|--:|--:|--:|")
    every = []
    for name, (x, truth) in tables[0].items():
        every.append(np.mean([rand_indices(con, *drawn[name]) for drawn in tables], axis=0))
        groups = truth.max() + 1
        indices = " | ".join(f"{index:.2f}" for index in every[-1])
        print(f"| {name} | {indices} | {groups} | {gap_choice(con, x, max(10, groups + 3))} |")
    print("| Mean |", " | ".join(f"{index:.2f}" for index in np.mean(every, axis=0)), "| | |")
    rng = np.random.default_rng(0)
    ones = sum(gap_choice(con, rng.random((200, 1 + run % 4)), 10) == 1 for run in range(100))
    print(f"\nThe gap statistic chose k = 1 on {ones} of 100 uniform tables.")


if __name__ == "__main__":
    main()
