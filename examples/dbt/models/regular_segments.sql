-- With no list of features, every number column is one.
select * from kmeans({{ ref('regular_staff') }}, 3)
