# For `promtool test rules`. In each case the instance `sick` must alert, and `well` must not.
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="hangar",instance="sick"}', values: 1 0x30 }
      - { series: 'up{job="hangar",instance="well"}', values: 1 0 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarDown", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_http_requests_total{route="/readyz",status="503",instance="sick"}', values: 0+4x30 }
      - { series: 'hangar_http_requests_total{route="/readyz",status="503",instance="well"}', values: 0 4x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarNotReady", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_state_free_bytes{instance="sick"}', values: 1000000x30 }
      - { series: 'hangar_state_free_bytes{instance="well"}', values: 5000000000x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarDiskNearlyFull", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_mirror_failures_total{instance="sick"}', values: 0+5x30 }
      - { series: 'hangar_mirror_failures_total{instance="well"}', values: 0 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarTranscriptsNotStored", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_store_commit_seconds_bucket{le="0.1",instance="sick"}', values: 0x30 }
      - { series: 'hangar_store_commit_seconds_bucket{le="2",instance="sick"}', values: 0+10x30 }
      - { series: 'hangar_store_commit_seconds_bucket{le="+Inf",instance="sick"}', values: 0+10x30 }
      - { series: 'hangar_store_commit_seconds_bucket{le="0.1",instance="well"}', values: 0+10x30 }
      - { series: 'hangar_store_commit_seconds_bucket{le="2",instance="well"}', values: 0+10x30 }
      - { series: 'hangar_store_commit_seconds_bucket{le="+Inf",instance="well"}', values: 0+10x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HangarStoreSlow", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_actor_restarts_total{actor="Store",instance="sick"}', values: 0+1x30 }
      - { series: 'hangar_actor_restarts_total{actor="Store",instance="well"}', values: 0 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarActorRestarting", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_actor_mailbox_depth{actor="Store",instance="sick"}', values: 500x30 }
      - { series: 'hangar_actor_mailbox_depth{actor="Store",instance="well"}', values: 0 500 0x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarMailboxBacklog", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_turns_total{status="failed",instance="sick"}', values: 0+2x30 }
      - { series: 'hangar_turns_total{status="completed",instance="sick"}', values: 0+2x30 }
      - { series: 'hangar_turns_total{status="failed",instance="well"}', values: 0+2x30 }
      - { series: 'hangar_turns_total{status="completed",instance="well"}', values: 0+50x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HangarTurnsFailing", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_pool_spawns_total{instance="sick"}', values: 0+5x30 }
      - { series: 'hangar_pool_spawns_total{instance="well"}', values: 0 8x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarRuntimeChurn", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_publications_total{status="failed",instance="sick"}', values: 0+1x30 }
      - { series: 'hangar_publications_total{status="failed",instance="well"}', values: 0 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarPublicationsFailing", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_github_connections{scope="shared",state="reconnect_required",instance="sick"}', values: 1x30 }
      - { series: 'hangar_github_connections{scope="personal",state="reconnect_required",instance="sick"}', values: 0x30 }
      - { series: 'hangar_github_connections{scope="shared",state="reconnect_required",instance="well"}', values: 0x30 }
      - { series: 'hangar_github_connections{scope="personal",state="reconnect_required",instance="well"}', values: 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarGithubConnectionLost", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_github_refreshes_total{outcome="failed",instance="sick"}', values: 0+1x30 }
      - { series: 'hangar_github_refreshes_total{outcome="failed",instance="well"}', values: 0 1x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="HangarGithubRefreshFailing", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_github_token_expiry_timestamp_seconds{scope="shared",refreshable="false",instance="sick"}', values: 86400x30 }
      - { series: 'hangar_github_token_expiry_timestamp_seconds{scope="shared",refreshable="true",instance="sick"}', values: 28800x30 }
      - { series: 'hangar_github_token_expiry_timestamp_seconds{scope="shared",refreshable="false",instance="well"}', values: 2592000x30 }
      - { series: 'hangar_github_token_expiry_timestamp_seconds{scope="shared",refreshable="true",instance="well"}', values: 28800x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarGithubTokenExpiring", instance="sick"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'hangar_config_refused{instance="sick"}', values: 1x30 }
      - { series: 'hangar_config_refused{instance="well"}', values: 1 1 0x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="HangarConfigurationRefused", instance="sick"}', value: 1 }]
