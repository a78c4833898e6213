-- Synthetic hires, 500 a month. To let a month pass: dbt build --vars '{months: 2}'
select *, 1 + (id - 1) // 500 as month from sample_wages({{ 500 * var('months', 1) }}, seed := 1)
