{{ config(materialized='ephemeral') }}

select education, experience, tenure from {{ ref('wages') }} where regular
