-- A typical worker for each segment, from numbers and categories together. On synthetic wages.

CREATE TABLE wages AS FROM sample_wages(5000);
CREATE TABLE segments AS
FROM kmedoids('wages', 4, ['education', 'experience', 'sex', 'regular'], metric := 'gower', order_by := 'wage');

-- Each medoid is a row of the table.
SELECT cluster, id, education, experience, sex, regular FROM segments WHERE cluster_is_medoid
QUALIFY id = min(id) OVER (PARTITION BY cluster) ORDER BY cluster;

-- Judge the segments with the distance that made them.
SELECT cluster, count(*) AS n, avg(wage) AS wage, avg(silhouette) AS silhouette
FROM silhouette('segments', ['education', 'experience', 'sex', 'regular'], metric := 'gower')
GROUP BY cluster ORDER BY cluster;
