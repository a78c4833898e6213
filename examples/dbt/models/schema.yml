version: 2

models:
  - name: segments
    columns:
      - name: cluster
        data_tests:
          - not_null
          - relationships:
              arguments:
                to: ref('centers')
                field: cluster
  - name: returns
    columns:
      - name: estimate
        data_tests: [not_null]
