-- What a year of education or experience adds to the log wage in each segment.
with segments as (select * from {{ ref('segments') }})

select * from regress('segments', 'log_wage', ['education', 'experience'], per := 'cluster')
