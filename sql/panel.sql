-- Worker and firm effects in a synthetic panel: 6,000 workers over 8 years, in 300 firms of three tiers.
-- A union member earns 5% more, and the best-paying firms have the most members.
CREATE OR REPLACE TEMP MACRO draw(a, b) AS hash(concat(a, '/', b)) % 1000000 / 1e6;

CREATE TABLE panel AS
WITH spells AS (
    SELECT worker, year, max(if(year = 2016 OR draw(worker, year) < 0.15, year, 0)) OVER career AS hired
    FROM range(6000) AS workers(worker), range(2016, 2024) AS years(year)
    WINDOW career AS (PARTITION BY worker ORDER BY year)
), jobs AS (
    SELECT worker, year, year - hired AS tenure, 10 + worker % 9 AS education,
           floor(300 * draw(worker, -hired))::INT AS firm,
           draw(-worker, hired + 100) < 0.1 + 0.3 * (firm % 3) AS member
    FROM spells
)
SELECT *, exp(1.5 + 0.08 * education + 0.6 * draw(worker, 'ability') + 0.2 * (firm % 3) + 0.02 * (year - 2016)
              + 0.01 * tenure + 0.05 * member::INT + 0.3 * draw(worker, year + 200)) AS wage
FROM jobs;

-- Without firm effects, membership takes the credit for what the firm pays.
SELECT term, estimate, std_error, note
FROM regress('panel', 'ln(wage)', ['member', 'tenure'], absorb := ['worker', 'year'], se_cluster := 'worker');

-- With them the premium is right. Education never changes for a worker, so the worker effects absorb it.
SELECT term, estimate, std_error, note
FROM regress('panel', 'ln(wage)', ['member', 'tenure', 'education'],
             absorb := ['worker', 'firm', 'year'], se_cluster := 'worker');

SELECT n, n_singletons, r_squared, within_r_squared
FROM regress('panel', 'ln(wage)', ['member', 'tenure'], absorb := ['worker', 'firm', 'year'], output := 'model');

-- Firms can be compared only where movers connect them, so keep the largest connected set.
CREATE TABLE firms AS
SELECT level::INT AS firm, effect, n
FROM regress('panel', 'ln(wage)', ['member', 'tenure'], absorb := ['worker', 'firm', 'year'], output := 'effects')
WHERE factor = 'firm' AND component = 1;

-- Clustering their effects, weighted by size, finds the three tiers.
SELECT cluster, count(*) AS firms, round(avg(effect), 3) AS effect, list(DISTINCT firm % 3) AS true_tiers
FROM kmeans('firms', 3, ['effect'], weights := 'n')
GROUP BY cluster
ORDER BY cluster;
