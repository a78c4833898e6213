wage_segments:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('WAGES_DATABASE', 'wage_segments.duckdb') }}"
      threads: 4
      plugins:
        - module: duckclust.integrations.dbt
