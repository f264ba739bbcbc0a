# Prometheus's alerts for Gemsbok. docs/monitoring.md says what to do about each.
# The name of the scrape job must begin with "gemsbok".
groups:
  - name: gemsbok-health
    rules:
      - alert: GemsbokServerDown
        expr: up{job=~"gemsbok.*"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's key."

      - alert: GemsbokLayerDown
        expr: gemsbok_layer_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.layer }} layer of {{ $labels.instance }} has stopped reporting."

      # A layer that is restarted at once never counts as down.
      - alert: GemsbokLayerRestarting
        expr: increase(gemsbok_layer_restarts_total[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.layer }} layer of {{ $labels.instance }} keeps restarting."

      - alert: GemsbokNotReady
        expr: gemsbok_ready == 0
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has no model, or has not caught up."

      - alert: GemsbokLayerErrors
        expr: gemsbok_layer_errors > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.layer }} layer of {{ $labels.instance }} is waiting out an error."

      - alert: GemsbokProblems
        expr: gemsbok_problems > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "/admin/status of {{ $labels.instance }} lists problems."

      # More is waiting than came in two minutes. So one threshold suits any volume of input.
      - alert: GemsbokLag
        expr: >-
          gemsbok_lag_records{layer=~"speed|serving"} > ignoring (layer) group_left increase(gemsbok_records_total[2m])
          and ignoring (layer) gemsbok_ready == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.layer }} layer of {{ $labels.instance }} is {{ $value | humanize }} records behind."

  - name: gemsbok-data
    rules:
      - alert: GemsbokRecordsLost
        expr: increase(gemsbok_lost_records_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The broker dropped input before {{ $labels.instance }} had read it."

      - alert: GemsbokTopicRewound
        expr: increase(gemsbok_topic_rewinds_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.topic }} topic of {{ $labels.instance }} went back, so the broker lost records."

      # Not `increase`: this count is 0 while a server starts, and then returns to its earlier value.
      - alert: GemsbokRecordsRejected
        expr: >-
          gemsbok_rejected_records_total > gemsbok_rejected_records_total offset 30m
          and gemsbok_ready offset 30m == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has set bad records aside."

      - alert: GemsbokDiskLow
        expr: min without (folder) (gemsbok_disk_free_bytes) < 2 ^ 30
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A disk of {{ $labels.instance }} has {{ $value | humanize1024 }}B left."

      - alert: GemsbokDiskFilling
        expr: min without (folder) (predict_linear(gemsbok_disk_free_bytes[6h], 24 * 3600)) < 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "At this rate, a disk of {{ $labels.instance }} is full within a day."

  - name: gemsbok-model
    rules:
      - alert: GemsbokBuildFailed
        expr: gemsbok_last_build_failed == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The builds of {{ $labels.instance }} fail."

      # A day is four times the default of oryx.batch.streaming.generation-interval-sec.
      - alert: GemsbokModelStale
        expr: >-
          gemsbok_newest_generation_age_seconds > 24 * 3600
          and ignoring (layer) gemsbok_lag_records{layer="batch"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has new input, but no new generation for {{ $value | humanizeDuration }}."

      - alert: GemsbokRollbackHeld
        expr: gemsbok_generation_held == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "A rollback has kept {{ $labels.instance }} from new generations for a day."

      - record: instance:gemsbok_live_quality_samples:sum
        expr: sum without (generation) (gemsbok_live_quality_samples)

      - record: instance:gemsbok_live_quality:mean
        expr: >-
          sum without (generation) (gemsbok_live_quality * gemsbok_live_quality_samples)
          / instance:gemsbok_live_quality_samples:sum

      - record: instance:gemsbok_live_quality:mean7d
        expr: avg_over_time(instance:gemsbok_live_quality:mean[7d])

      # A rate of hits must fall by a tenth and by three standard errors. An error must rise by a quarter.
      - alert: GemsbokLiveQualityFalling
        expr: >-
          (
            instance:gemsbok_live_quality:mean{metric=~"accuracy|hit_rate_at_10"} < 0.9 * instance:gemsbok_live_quality:mean7d
            and
            instance:gemsbok_live_quality:mean7d - instance:gemsbok_live_quality:mean > 3 * sqrt(
              instance:gemsbok_live_quality:mean7d * (1 - instance:gemsbok_live_quality:mean7d)
              / instance:gemsbok_live_quality_samples:sum
            )
            or
            instance:gemsbok_live_quality:mean{metric=~"mean_absolute_error|distance"} > 1.25 * instance:gemsbok_live_quality:mean7d
          )
          and instance:gemsbok_live_quality_samples:sum >= 100
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The live {{ $labels.metric }} of {{ $labels.instance }} is worse than in the past week."

      # A score is negative where it stands for an error.
      - alert: GemsbokScoreFalling
        expr: >-
          gemsbok_generation_score
          < avg_over_time(gemsbok_generation_score[7d]) - 0.2 * abs(avg_over_time(gemsbok_generation_score[7d]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The generation of {{ $labels.instance }} scores a fifth below those of the past week."

      - alert: GemsbokDrift
        expr: gemsbok_drift_warning == 1
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The input of {{ $labels.instance }} has drifted in the column {{ $labels.column }}."
