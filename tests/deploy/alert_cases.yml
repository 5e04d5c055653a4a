# Cases for `promtool test rules`. Each says all the alerts that fire at a time.
rule_files:
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 30s
tests:
  - name: an alarm fires for a quarter of an hour, also across a change of owner
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="a", model="turned"}', values: 0x4 1x40 }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="a", model="turned-and-moved"}', values: 2x4 stale }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="b", model="turned-and-moved"}', values: _x5 3x40 }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="a", model="moved"}', values: 2x4 stale }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="b", model="moved"}', values: _x5 2x40 }
      - { series: 'dogvane_drift_alarms_total{job="dogvane", instance="a", model="made-anew"}', values: 7x4 0x40 }
    promql_expr_test:
      - { expr: &firing 'sum without (job, severity, alertstate) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="DogvaneDrift", model="turned"}', value: 1 }
          - { labels: '{alertname="DogvaneDrift", model="turned-and-moved"}', value: 1 }
      - { expr: *firing, eval_time: 21m, exp_samples: [] }

  - name: the model's own warnings decide, and not its error
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_model_warning{job="dogvane", instance="a", model="beaten", kind="worse_than_baseline"}', values: 1x40 }
      - { series: 'dogvane_model_warning{job="dogvane", instance="a", model="for-a-while", kind="worse_than_baseline"}', values: 1x10 stale }
      - { series: 'dogvane_model_warning{job="dogvane", instance="a", model="blind", kind="recall_collapsed"}', values: 1x40 }
      - { series: 'dogvane_model_warning{job="dogvane", instance="a", model="full", kind="byte_limit"}', values: 1x40 }
      - { series: 'dogvane_rolling_error{job="dogvane", instance="a", model="low-threshold"}', values: 0.05x40 }
      - { series: 'dogvane_majority_error{job="dogvane", instance="a", model="low-threshold"}', values: 0.01x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples:
          - { labels: '{alertname="DogvaneModelFull", model="full"}', value: 1 }
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="DogvaneModelFull", model="full"}', value: 1 }
          - { labels: '{alertname="DogvaneWorseThanBaseline", model="beaten"}', value: 1 }
          - { labels: '{alertname="DogvaneRecallCollapsed", model="blind"}', value: 1 }

  - name: a poor ranking and turned scores must last
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_auc{job="dogvane", instance="a", model="chance"}', values: 0.5x70 }
      - { series: 'dogvane_auc{job="dogvane", instance="a", model="dip"}', values: 0.5x30 0.9x40 }
      - { series: 'dogvane_score_angle_radians{job="dogvane", instance="a", model="turned"}', values: 1.0x70 }
      - { series: 'dogvane_score_angle_radians{job="dogvane", instance="a", model="steady"}', values: 0.3x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 59m, exp_samples: [] }
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - { labels: '{alertname="DogvaneRankingPoor", model="chance"}', value: 1 }
          - { labels: '{alertname="DogvaneScoresTurned", model="turned"}', value: 1 }

  - name: an input alarm names its feature, and ends with it
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_input_alarm{job="dogvane", instance="a", model="pay", feature="amount", cause="scale"}', values: _ _ 1x3 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DogvaneInputChanged", model="pay", feature="amount", cause="scale"}', value: 1 }
      - { expr: *firing, eval_time: 7m, exp_samples: [] }

  - name: an unknown feature must be in most predictions
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_predictions_total{job="dogvane", instance="a", model="pay", label="0"}', values: 0+90x30 }
      - { series: 'dogvane_predictions_total{job="dogvane", instance="a", model="pay", label="1"}', values: 0+10x30 }
      - { series: 'dogvane_unknown_features_total{job="dogvane", instance="a", model="pay", feature="Amount"}', values: 0+100x30 }
      - { series: 'dogvane_unknown_features_total{job="dogvane", instance="a", model="pay", feature="rare"}', values: 0+20x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="DogvaneUnknownFeature", model="pay", feature="Amount"}', value: 1 }

  - name: only predictions that were lost lately count
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_unstored_predictions_total{job="dogvane", instance="a", model="new"}', values: 0x4 9x30 }
      - { series: 'dogvane_unstored_predictions_total{job="dogvane", instance="a", model="old"}', values: 9x35 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="DogvanePredictionsNotStored", model="new"}', value: 1 }
      - { expr: *firing, eval_time: 21m, exp_samples: [] }

  - name: a silence fires at once, and lasts across a change of owner
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_labels_silent{job="dogvane", instance="a", model="stopped"}', values: 0x2 1x2 stale }
      - { series: 'dogvane_labels_silent{job="dogvane", instance="b", model="stopped"}', values: _x6 1x2 0x5 }
      - { series: 'dogvane_labels_silent{job="dogvane", instance="a", model="weekly"}', values: 0x15 }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples: &silent
          - { labels: '{alertname="DogvaneLabelsSilent", model="stopped"}', value: 1 }
      - { expr: *firing, eval_time: 7m, exp_samples: *silent }
      - { expr: *firing, eval_time: 10m, exp_samples: [] }

  - name: held labels matter only if nothing is learned, online or by a refit
    interval: 4m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_held_labels{job="dogvane", instance="a", model="stuck"}', values: 5x80 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="stuck"}', values: 7x80 }
      - { series: 'dogvane_held_labels{job="dogvane", instance="a", model="flowing"}', values: 5x80 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="flowing"}', values: 0+1x80 }
      - { series: 'dogvane_held_labels{job="dogvane", instance="a", model="refitted"}', values: 5x80 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="refitted"}', values: 0x80 }
      - { series: 'dogvane_last_refit_timestamp_seconds{job="dogvane", instance="a", model="refitted"}', values: -86400x80 }
      - { series: 'dogvane_last_refit_timestamp_seconds{job="dogvane", instance="a", model="stuck"}', values: -700000x80 }
    promql_expr_test:
      - { expr: *firing, eval_time: 299m, exp_samples: [] }
      - expr: *firing
        eval_time: 301m
        exp_samples:
          - { labels: '{alertname="DogvaneLabelsHeld", model="stuck"}', value: 1 }

  - name: a paused model is neither stalled nor swamped
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_model_paused{job="dogvane", instance="a", model="paused"}', values: 1x70 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="paused"}', values: 0+100x70 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="paused"}', values: 7x70 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="paused"}', values: 0x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 59m, exp_samples: [] }
      - expr: *firing
        eval_time: 61m
        exp_samples:
          - { labels: '{alertname="DogvaneModelPaused", model="paused"}', value: 1 }

  - name: a model's refusals count if they go on, 400s too
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_refusals_total{job="dogvane", instance="a", model="pay", route="/v1/models/{name}/samples", code="invalid_sample"}', values: 0+1x30 }
      - { series: 'dogvane_refusals_total{job="dogvane", instance="a", model="once", route="/v1/models/{name}/samples", code="invalid_sample"}', values: 0 1x30 }
      - { series: 'dogvane_refusals_total{job="dogvane", instance="a", model="pay", route="/v1/models/{name}/snapshots", code="conflict"}', values: 0+1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="DogvaneModelRefuses", model="pay", code="invalid_sample"}', value: 1 }

  - name: a learner is stalled only if entries wait, and none is read
    interval: 1m
    input_series:
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="opening-cases"}', values: 3x30 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="opening-cases"}', values: 0x30 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="opening-cases"}', values: 0x30 }
      - { series: 'dogvane_model_lag_seconds{job="dogvane", instance="a", model="opening-cases"}', values: 0.02+0.001x30 }
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="stuck"}', values: 5x20 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="stuck"}', values: 0+10x2 20x20 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="stuck"}', values: 0x20 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="busy"}', values: 5x20 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="busy"}', values: 0+10x20 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="busy"}', values: 0x20 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="idle"}', values: 0x20 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="idle"}', values: 20x20 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="idle"}', values: 0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m, exp_samples: [] }
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - { labels: '{alertname="DogvaneLearnerStalled", model="stuck"}', value: 1 }

  - name: a backlog must keep growing
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="swamped"}', values: 0+100x30 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="swamped"}', values: 0+10x30 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="swamped"}', values: 0x30 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="draining"}', values: 9000-100x30 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="draining"}', values: 0+10x30 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="draining"}', values: 0x30 }
      - { series: 'dogvane_backlog_entries{job="dogvane", instance="a", model="burst"}', values: 0 0 5000 2000 0x30 }
      - { series: 'dogvane_samples_total{job="dogvane", instance="a", model="burst"}', values: 0+10x30 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="burst"}', values: 0x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="DogvaneBacklogGrowing", model="swamped"}', value: 1 }

  - name: only new rejections count
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="new"}', values: 3x4 4x30 }
      - { series: 'dogvane_rejected_total{job="dogvane", instance="a", model="old"}', values: 3x35 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="DogvaneEntriesRejected", model="new"}', value: 1 }
      - { expr: *firing, eval_time: 21m, exp_samples: [] }

  - name: a broken model fires once, however many replicas report it
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_model_broken{job="dogvane", instance="a", model="bad"}', values: 0 1x9 }
      - { series: 'dogvane_model_broken{job="dogvane", instance="b", model="bad"}', values: 0 1x9 }
      - { series: 'dogvane_model_broken{job="dogvane", instance="a", model="good"}', values: 0x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DogvaneModelBroken", model="bad"}', value: 1 }

  - name: a model that nobody takes over is missed, and a short handover is not
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_models{job="dogvane", instance="a"}', values: 4x20 }
      - { series: 'dogvane_models{job="dogvane", instance="b"}', values: 4x20 }
      - { series: 'dogvane_owned_models{job="dogvane", instance="a"}', values: 2x20 }
      - { series: 'dogvane_owned_models{job="dogvane", instance="b"}', values: 2 1 2 2 1x16 }
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [] }
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="DogvaneModelsUnowned"}', value: 1 }

  - name: the store is down until it is back
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_store_up{job="dogvane", instance="a"}', values: 1 0x4 1x5 }
      - { series: 'dogvane_store_up{job="dogvane", instance="b"}', values: 1x10 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DogvaneStoreDown", instance="a"}', value: 1 }
      - { expr: *firing, eval_time: 7m, exp_samples: [] }

  - name: an unsafe store is critical unless its loss was accepted
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_accept_loss{job="dogvane", instance="a"}', values: 0x9 }
      - { series: 'dogvane_store_unsafe{job="dogvane", instance="a", setting="appendfsync"}', values: _ 1 stale }
      - { series: 'dogvane_accept_loss{job="dogvane", instance="b"}', values: 1x9 }
      - { series: 'dogvane_store_unsafe{job="dogvane", instance="b", setting="appendonly"}', values: _ 1 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="DogvaneStoreUnsafe", setting="appendfsync"}', value: 1 }
          - { labels: '{alertname="DogvaneLossAccepted", setting="appendonly"}', value: 1 }
      - { expr: *firing, eval_time: 3m, exp_samples: [] }

  - name: a Redis replica that stays away is missed, also after a failover
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_store_awaited_replicas{job="dogvane", instance="a", primary="old"}', values: 1 0 1x8 stale }
      - { series: 'dogvane_store_awaited_replicas{job="dogvane", instance="a", primary="new"}', values: _x11 0x9 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="DogvaneStoreReplicaLost"}', value: 1 }
      - { expr: *firing, eval_time: 23m, exp_samples: [] }

  - name: a loss fires for an hour, also if it came before the first scrape
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_losses_total{job="dogvane", instance="a"}', values: 0 0 1x80 }
      - { series: 'process_start_time_seconds{job="dogvane", instance="a"}', values: -9000x80 }
      - { series: 'dogvane_losses_total{job="dogvane", instance="b"}', values: _ _ 1x80 }
      - { series: 'process_start_time_seconds{job="dogvane", instance="b"}', values: _ _ 110x80 }
      - { series: 'dogvane_losses_total{job="dogvane", instance="c"}', values: 0x80 }
      - { series: 'process_start_time_seconds{job="dogvane", instance="c"}', values: 0x80 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m, exp_samples: [] }
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="DogvaneDataLost", instance="a"}', value: 1 }
          - { labels: '{alertname="DogvaneDataLost", instance="b"}', value: 1 }
      - { expr: *firing, eval_time: 65m, exp_samples: [] }

  - name: refusals count if they are common and not the caller's fault
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1x80 }
      - { series: 'dogvane_request_duration_seconds_count{job="dogvane", route="/v1/models", status="200"}', values: 0+1000x20 }
      - { series: 'dogvane_request_duration_seconds_count{job="dogvane", route="/v1/models", status="429"}', values: 0+100x20 }
      - { series: 'dogvane_request_duration_seconds_count{job="dogvane", route="/v1/models", status="500"}', values: 0+1x20 }
      - { series: 'dogvane_request_duration_seconds_count{job="dogvane", route="/v1/models", status="400"}', values: 0+100x20 }
      - { series: 'dogvane_request_duration_seconds_count{job="dogvane", route="/readyz", status="503"}', values: 0+100x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="DogvaneRequestsRefused", status="429"}', value: 1 }

  - name: a replica is down, and then none is listed
    interval: 1m
    input_series:
      - { series: 'up{job="dogvane", instance="a"}', values: 1 0x4 stale }
    promql_expr_test:
      - { expr: *firing, eval_time: 2m, exp_samples: [] }
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="DogvaneReplicaDown", instance="a"}', value: 1 }
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="DogvaneReplicaDown"}', value: 1 }
    alert_rule_test:
      - alertname: DogvaneReplicaDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: { job: dogvane, severity: critical }
            exp_annotations:
              summary: Prometheus cannot scrape any replica.
              action: "Read the error on Prometheus's page of targets: 401 means a wrong token; otherwise read the replica's log and start it again."
