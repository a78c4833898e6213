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
  - name: scored_hires
    columns:
      - name: id
        data_tests: [unique]
      - name: cluster
        data_tests: [not_null]
