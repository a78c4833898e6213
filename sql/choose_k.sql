-- How many segments are there, and do they hold up? On synthetic wages.

CREATE TABLE wages AS FROM sample_wages(2000);

-- The elbow and the silhouette always name some k. Only the gap statistic can answer 1: no clusters.
SELECT k, inertia, silhouette, gap, gap_se, is_elbow, is_gap_choice
FROM choose_k('wages', 6, ['education', 'experience', 'tenure'], gap := true);

-- A cluster with a Jaccard index below 0.6 does not come back in resamples.
FROM stability('wages', 3, ['education', 'experience', 'tenure'], resamples := 50);

-- The same for clusters of LDA axes, with the wage terciles and the axes fitted again in each resample.
FROM stability('wages', 3, ['education', 'experience', 'tenure', 'sex', 'regular'], resamples := 50,
               target := 'wage', bins := 3, order_by := 'wage');

-- Do two principal components give the same segments as the three features?
WITH direct  AS (FROM kmeans('wages', 3, ['education', 'experience', 'tenure'])),
     axes    AS (FROM pca('direct', 2, ['education', 'experience', 'tenure'])),
     reduced AS (FROM kmeans('axes', 3, ['pc1', 'pc2'], scale := 'none', name := 'on_axes'))
FROM agreement('reduced', 'cluster', 'on_axes');
