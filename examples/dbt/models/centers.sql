-- A view fits again each time it is read, and only where duckclust is registered.
{{ config(materialized='view', schema='live') }}

with wages as (select * from {{ ref('wages') }})

select * from kmeans('wages', 3, ['education', 'experience', 'tenure'], order_by := 'wage', output := 'centers')
