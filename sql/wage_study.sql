-- The wage study on a synthetic table: segment workers, then compare their returns.
-- Run it with: duckclust run sql/wage_study.sql

CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages();

-- Two discriminant axes that best separate the terciles of the wage, and three clusters on those axes.
-- The wage itself is not clustered: that would flatten every slope within a cluster.
CREATE TABLE segments AS
WITH axes AS (FROM lda('wages', 'wage', ['education', 'experience', 'tenure', 'sex', 'regular'], bins := 3))
FROM kmeans('axes', 3, ['ld1', 'ld2'], scale := 'none', order_by := 'wage');

-- How well separated are they?
SELECT n, k, round(silhouette, 3) AS silhouette
FROM cluster_quality('segments', ['ld1', 'ld2'], scale := 'none');

-- Who is in each?
PIVOT (SELECT cluster, concat_ws('=', feature, level) AS feature, mean
       FROM cluster_profile('segments', ['wage', 'education', 'experience', 'sex', 'regular']))
ON cluster USING round(any_value(mean), 2) ORDER BY feature;

-- What does a year of education or experience pay in each?
SELECT cluster, term, round(estimate, 4) AS estimate, round(std_error, 4) AS std_error
FROM regress('segments', 'log_wage', ['education', 'experience', 'sex', 'regular'], per := 'cluster');

-- Do those returns differ by more than chance? One nonlinear equation would make them differ too: see docs/guide.md.
SELECT term, round(statistic, 1) AS statistic, df, p_value, p_holm
FROM regress_compare('segments', 'log_wage', ['education', 'experience', 'sex', 'regular'], per := 'cluster');
