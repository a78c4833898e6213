-- Hierarchical clustering of synthetic workers: build the tree once, and choose the clusters later.
CREATE TABLE wages AS FROM sample_wages(5000);

CREATE TABLE tree AS
FROM hclust('wages', features := ['education', 'experience', 'tenure'], id := 'id', output := 'merges');

-- The last merges. A large jump in height is a good place to cut.
SELECT count(*) OVER () - step + 2 AS clusters_before, height, height - lag(height) OVER (ORDER BY step) AS jump, size
FROM tree
ORDER BY step DESC
LIMIT 6;

-- Cut the stored tree, and join the clusters back to the workers.
SELECT cluster, count(*) AS n, avg(education) AS education, avg(experience) AS experience, avg(wage) AS wage
FROM cut_tree('tree', 3) JOIN wages USING (id)
GROUP BY cluster
ORDER BY cluster;

-- Complete linkage cut by height: no two workers of a cluster are more than 10 years apart in all.
SELECT k, height, next_height
FROM hclust('wages', features := ['education', 'experience'], height := 10, linkage := 'complete',
            metric := 'manhattan', scale := 'none', output := 'model');

-- Average linkage on numbers and categories together, numbered by wage.
SELECT cluster, count(*) AS n, avg(wage) AS wage
FROM hclust('wages', 4, ['education', 'experience', 'sex', 'regular'], linkage := 'average', metric := 'gower',
            order_by := 'wage')
GROUP BY cluster
ORDER BY cluster;

-- Top down, which stops after k - 1 splits.
FROM hclust('wages', 3, ['education', 'experience'], linkage := 'divisive', output := 'centers');

-- The most alike of the first hundred workers.
WITH few AS (FROM wages WHERE id <= 100)
FROM distances('few', 'id', ['wage', 'education', 'experience'])
ORDER BY distance, id_a, id_b
LIMIT 3;
