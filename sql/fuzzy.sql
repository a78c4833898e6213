-- Who sits between segments? Fuzzy c-means on synthetic wages.

CREATE TABLE wages AS FROM sample_wages(5000);
CREATE TABLE shares AS FROM fuzzy_cmeans('wages', 3, ['education', 'experience', 'tenure'], order_by := 'wage');

-- A partition coefficient of 1 is a crisp split, and 1 / k is none.
SELECT k, objective, partition_coefficient, note
FROM fuzzy_cmeans('wages', 3, ['education', 'experience', 'tenure'], output := 'model');

-- The workers whom no segment can claim.
SELECT id, education, experience, tenure, cluster_membership
FROM shares ORDER BY list_max(cluster_membership), id LIMIT 5;

-- Mean wages, with each worker counted in every segment by their membership of it.
SELECT segment, sum(cluster_membership[segment]) AS workers, weighted_avg(wage, cluster_membership[segment]) AS wage
FROM shares, range(1, 4) AS segments(segment) GROUP BY segment ORDER BY segment;
