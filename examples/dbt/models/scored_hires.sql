-- Scores only the hires that are not here yet. One who misses a feature is scored on the others, with a note.
{{ config(materialized='incremental') }}

with fit as (select * from {{ ref('fit') }}),

new_hires as (
    select * from {{ ref('hires') }}
    {% if is_incremental() %} where id not in (select id from {{ this }}) {% endif %}
)

select * from assign('new_hires', 'fit', partial := true)
