-- A view fits again each time it is read, and only where duckclust is registered.
{{ config(materialized='view', schema='live') }}

select * from kmeans({{ ref('wages') }}, 3, ['education', 'experience', 'tenure'], order_by := 'wage', output := 'centers')
