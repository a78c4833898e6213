name: wage_segments
version: "1.0"
profile: wage_segments

flags:
  send_anonymous_usage_stats: false

models:
  wage_segments:
    +materialized: table
