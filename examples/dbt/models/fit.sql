-- The stored fit. Once it has its row, later runs give kmeans no rows, so the segments keep their meaning.
-- To fit again and score everyone anew: dbt build --select fit+ --full-refresh
{{ config(materialized='incremental') }}

with wages as (
    select * from {{ ref('wages') }}
    {% if is_incremental() %} where not exists (select 1 from {{ this }}) {% endif %}
)

select * from kmeans('wages', 3, ['education', 'experience', 'tenure'], order_by := 'wage', output := 'model')
