-- What a year of education or experience adds to the log wage in each segment.
select * from regress({{ ref('segments') }}, 'log_wage', ['education', 'experience'], per := 'cluster')
