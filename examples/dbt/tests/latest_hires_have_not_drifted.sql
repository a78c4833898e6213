-- Fails if the latest month is unlike the rows of the fit, as when a column changes its unit.
-- dbt build then skips scored_hires, so no wrong score is stored.
with fit as (select * from {{ ref('fit') }}),

latest as (select * from {{ ref('hires') }} qualify month = max(month) over ())

select * from drift('latest', 'fit') where is_drift
