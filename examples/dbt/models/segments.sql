select * from kmeans({{ ref('wages') }}, 3, ['education', 'experience', 'tenure'], order_by := 'wage')
