-- With no list of features, every number column is one.
with regular_staff as (select * from {{ ref('regular_staff') }})

select * from kmeans('regular_staff', 3)
