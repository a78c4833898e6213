"""A table with awkward names and levels, and a fit of each kind that can score it."""

FEATURES = """['pay "net"', 'education', 'regular', '직업''s']"""

# For each kind of model: the call without its closing bracket, its scoring function, and the added columns.
FITS = {
    "kmeans": (f"kmeans('staff', 4, {FEATURES}", "assign", "cluster, cluster_distance"),
    "fuzzy_cmeans": (f"fuzzy_cmeans('staff', 3, {FEATURES}", "assign", "cluster, cluster_membership"),
    "kmedoids": (f"kmedoids('staff', 3, {FEATURES}, metric := 'gower'", "assign", "cluster, cluster_distance"),
    "lda": (f"lda('staff', 'experience', {FEATURES}, bins := 3", "project", "ld1, ld2"),
    "pca": (f"pca('staff', 2, {FEATURES}", "project", "pc1, pc2"),
    "regress": (f"regress('staff', 'experience', {FEATURES}", "predict", "fitted"),
}


def staff(con, n=600):
    con.execute(rf"""
        CREATE TABLE staff AS
        SELECT id, CASE id WHEN 3 THEN NULL WHEN 4 THEN 'nan'::DOUBLE WHEN 5 THEN 'inf'::DOUBLE
                          ELSE wage END AS "pay ""net{'"' * 3},
               education, experience, regular, 2020 + id % 2 AS year,
               ['O''Neil', 'a"b\', '; DROP TABLE staff; --', '서울 %s'][1 + tenure % 4] AS "직업's",
               ['north', 'it''s'][1 + firm_size % 2] AS region
        FROM sample_wages({n})""")
