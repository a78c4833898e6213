-- Outliers and dense groups in a synthetic wage table.
CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages();

-- The k-distance curve. With min_points = 10, a row is core when its 9th neighbour is within eps.
SELECT quantile_cont(knn_distance, [0.5, 0.9, 0.99, 1]) AS distance_quantiles
FROM knn_distance('wages', 9, ['log_wage', 'experience']);

-- Left out, eps is the radius that gives the clearest clusters or, if none is clear, the knee of that curve.
SELECT k, eps, n_noise
FROM dbscan('wages', min_points := 10, features := ['log_wage', 'experience'], output := 'model');

-- The best paid of the workers whose wage is unusual for their experience.
SELECT id, wage, experience
FROM dbscan('wages', min_points := 10, features := ['log_wage', 'experience'])
WHERE cluster_role = 'noise'
ORDER BY wage DESC, id
LIMIT 5;

-- HDBSCAN needs no radius. Each sex and contract has dense groups of its own.
SELECT cluster, sex, regular, count(*) AS n, round(avg(wage), 2) AS wage,
       round(avg(cluster_probability), 2) AS probability
FROM hdbscan('wages', 300, ['log_wage', 'experience', 'sex', 'regular'], min_points := 20, order_by := 'wage')
WHERE cluster IS NOT NULL
GROUP BY ALL
ORDER BY ALL;
