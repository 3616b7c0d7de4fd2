# Alerts for relays that are scraped under the job name "agora". The thresholds are starting points.
groups:
  - name: agora
    rules:
      - alert: AgoraDown
        expr: up{job="agora"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The relay does not answer.

      - alert: AgoraWritesFailing
        expr: agora_store_failing == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The relay cannot store records. Look at its disk.

      - alert: AgoraDiskLow
        expr: agora_disk_free_bytes < 2^30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The disk has under 1 GiB left. Once it is full, new records are refused.

      - alert: AgoraServerErrors
        expr: >
          sum without (status) (rate(agora_http_responses_total{status=~"5.."}[5m]))
          / sum without (status) (rate(agora_http_responses_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over 5% of answers are 5xx. The relay is overloaded or full.

      - alert: AgoraIngestSlow
        expr: histogram_quantile(0.99, rate(agora_ingest_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One record in a hundred takes over a second to reach the disk.

      - alert: AgoraDisconnected
        expr: agora_transport_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The homeserver or the upstream relay does not answer.

      - alert: AgoraReplicationLag
        expr: agora_replication_lag_seconds > 600
        labels: { severity: warning }
        annotations:
          summary: A record has waited over 10 minutes to be passed on.

      - alert: AgoraPublicationsBlocked
        expr: agora_outbox_blocked > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Publications wait for the operator's retry.

      - alert: AgoraRecoveryBlocked
        expr: agora_matrix_rooms_stalled + agora_matrix_rooms_held + agora_matrix_rooms_blocked > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Rooms cannot catch up by themselves. See `agora admin matrix status`.

      - alert: AgoraGapOpen
        expr: agora_matrix_oldest_gap_age_seconds > 1800
        labels: { severity: warning }
        annotations:
          summary: A room has lacked events for over 30 minutes.

      - alert: AgoraMirrorBehind
        expr: agora_mirror_topics_behind > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The mirror has been behind its upstream for 30 minutes.

      - alert: AgoraPeerOutOfStep
        expr: agora_peers{state=~"differs|unreachable"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A peer is unreachable, or records were refused. `agora admin status` says why.

      - alert: AgoraNeedsAttention
        expr: agora_attention > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Something needs the operator. `agora admin status` names it.
