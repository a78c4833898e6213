-- Are there two labour markets? In these synthetic wages, three workers in five earn 12% for a year of school and the
-- rest nothing. Firm size hints at the market, and no column names it.

CREATE TABLE market AS
WITH drawn AS (
    SELECT *, sqrt(-2 * ln(id * sqrt(2) % 1)) * cos(2 * pi() * id * sqrt(3)) AS luck,
           id * sqrt(5) % 1 < if(firm_size >= 100, 0.75, 0.5) AS is_primary
    FROM sample_wages(5000)
)
SELECT id, education, experience, firm_size >= 100 AS large_firm,
       exp(if(is_primary, 1 + 0.12 * education, 1.8) + 0.01 * experience + 0.3 * luck) AS wage
FROM drawn;

-- BIC chooses k. Only a small p_equal_slopes says that the classes differ in more than level and spread.
CREATE TABLE fit AS
FROM regress_mixture('market', 'ln(wage)', ['education', 'experience'], membership := 'large_firm', output := 'model');
SELECT k, bic, converged, p_equal_slopes, note FROM fit;

-- Each market's equation.
SELECT cluster, share, sigma, term, estimate, conf_low, conf_high
FROM regress_mixture('market', 'ln(wage)', ['education', 'experience'], 2, 'large_firm');

-- The log odds of being in the second.
SELECT term, estimate, std_error
FROM regress_mixture('market', 'ln(wage)', ['education', 'experience'], 2, 'large_firm', output := 'membership');

-- Who is in each? assign reads the wage too, so the classes describe workers and must not split another regression.
CREATE TABLE classes AS FROM assign('market', 'fit');
SELECT cluster, feature, n, mean FROM cluster_profile('classes', ['wage', 'education', 'large_firm']);

-- predict needs no wage: it averages the markets' equations by the chance of each.
SELECT id, education, large_firm, fitted FROM predict('market', 'fit') LIMIT 3;

-- Gaussian mixtures cluster on the columns alone, with any shape of ellipse.
SELECT cluster, share, feature, center, sd, note
FROM gaussian_mixture('market', 2, ['education', 'ln(wage)'], output := 'centers');
