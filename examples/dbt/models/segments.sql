with wages as (select * from {{ ref('wages') }})

select * from kmeans('wages', 3, ['education', 'experience', 'tenure'], order_by := 'wage')
