# For `promtool test rules`: the alerts whose expressions are more than a threshold.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'agora_http_responses_total{instance="ill",status="200"}', values: 0+90x20 }
      - { series: 'agora_http_responses_total{instance="ill",status="503"}', values: 0+10x20 }
      - { series: 'agora_http_responses_total{instance="well",status="400"}', values: 0+99x20 }
      - { series: 'agora_http_responses_total{instance="well",status="503"}', values: 0+1x20 }
      - { series: 'agora_ingest_seconds_bucket{instance="ill",le="1.024"}', values: 0+90x20 }
      - { series: 'agora_ingest_seconds_bucket{instance="ill",le="+Inf"}', values: 0+100x20 }
      - { series: 'agora_ingest_seconds_bucket{instance="well",le="0.004"}', values: 0+100x20 }
      - { series: 'agora_ingest_seconds_bucket{instance="well",le="+Inf"}', values: 0+100x20 }
      - { series: 'agora_matrix_rooms_stalled{instance="ill"}', values: 0x20 }
      - { series: 'agora_matrix_rooms_held{instance="ill"}', values: 1x20 }
      - { series: 'agora_matrix_rooms_blocked{instance="ill"}', values: 0x20 }
      - { series: 'agora_peers{instance="ill",state="differs"}', values: 1x20 }
      - { series: 'agora_peers{instance="well",state="catching-up"}', values: 1x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AgoraServerErrors",instance="ill"}', value: 1 }
          - { labels: '{alertname="AgoraIngestSlow",instance="ill"}', value: 1 }
          - { labels: '{alertname="AgoraRecoveryBlocked",instance="ill"}', value: 1 }
          - { labels: '{alertname="AgoraPeerOutOfStep",instance="ill"}', value: 1 }
