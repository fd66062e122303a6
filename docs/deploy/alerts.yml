# Prometheus rules. They expect one job for each lake, with a name that begins with lakefeed.
groups:
  - name: lakefeed
    rules:
      - alert: LakefeedNoWriter
        expr: count by (job) (up{job=~"lakefeed.*"}) unless count by (job) (lakefeed_role{role="writer"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} has no writer, and a PostgreSQL source keeps its log meanwhile."
      - alert: LakefeedMissing
        expr: absent(up{job=~"lakefeed.*"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Prometheus finds no lakefeed process.
      - alert: LakefeedPaused
        expr: lakefeed_paused == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} is paused by an error; lakefeed status names it."
      - alert: LakefeedLagging
        expr: lakefeed_lag_seconds > 600 and on (job, instance) lakefeed_phase{phase="streaming"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }} is {{ $value | humanizeDuration }} behind its source."
      - alert: LakefeedRetainsMuchLog
        # Set this well below the free disk of the database.
        expr: lakefeed_retained_log_bytes > 10 * 2^30
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "The source keeps {{ $value | humanize1024 }}B of log for {{ $labels.job }}."
      - alert: LakefeedTableUnhealthy
        expr: lakefeed_table_unhealthy == 1
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.table }} no longer follows its source; lakefeed status gives the way out."
      - alert: LakefeedCatalogBehind
        expr: lakefeed_projection_delay_seconds > 600 and on (job, instance) lakefeed_phase{phase="streaming"} == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Glue or current/ of {{ $labels.job }} is {{ $value | humanizeDuration }} behind the last commit."
