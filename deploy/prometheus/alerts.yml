# A model's series move with it from replica to replica, so each rule about a model drops
# `instance`. A counter is compared with its own recent least value, since increase() would miss
# a step that falls between two owners.
groups:
  - name: dogvane-models
    rules:
      - alert: DogvaneDrift
        expr: |
          max by (job, model) (dogvane_drift_alarms_total)
            > min by (job, model) (min_over_time(dogvane_drift_alarms_total[15m]))
        labels:
          severity: info
        annotations:
          summary: "The data of model {{ $labels.model }} has changed."
          action: "See which features moved with `dogvane show {{ $labels.model }}`. If bad labels did it, correct or withdraw them, or restore a snapshot if they had no ids; otherwise the model adapts by itself."

      - alert: DogvaneWorseThanBaseline
        # The model's own warning, which allows for a moved threshold and for weighted classes.
        expr: max by (job, model) (dogvane_model_warning{kind="worse_than_baseline"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} does worse than a rule that ignores the features."
          action: "Read the warnings in `dogvane show {{ $labels.model }}`, and check that the producer still sends the right features and labels."

      - alert: DogvaneRecallCollapsed
        expr: max by (job, model) (dogvane_model_warning{kind="recall_collapsed"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} has stopped finding its rare class."
          action: "Read the warnings in `dogvane show {{ $labels.model }}`, and check its threshold, its inputs and its recent labels."

      - alert: DogvaneRankingPoor
        expr: max by (job, model) (dogvane_auc) < 0.55
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} ranks cases little better than chance."
          action: "Check `dogvane inputs {{ $labels.model }}`, and that labels reach the ids that they belong to."

      - alert: DogvaneScoresTurned
        expr: max by (job, model) (dogvane_score_angle_radians) > pi() / 4
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "The scores of model {{ $labels.model }} have turned more than 45 degrees from its reference."
          action: "Check any cut that was set on its scores, then run `dogvane patch {{ $labels.model }} --reference current`."

      - alert: DogvaneInputChanged
        expr: max by (job, model, feature, cause) (dogvane_input_alarm) > 0
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} has an input alarm ({{ $labels.cause }}) on {{ or $labels.feature \"its predictions\" }}."
          action: "Read `dogvane inputs {{ $labels.model }}` and mend the producer. `dogvane pause {{ $labels.model }}` keeps the model from learning meanwhile."

      - alert: DogvaneUnknownFeature
        expr: |
          sum by (job, model, feature) (rate(dogvane_unknown_features_total[10m]))
            / ignoring (feature) group_left
          sum by (job, model) (rate(dogvane_predictions_total[10m]))
            > 0.5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Most predictions of model {{ $labels.model }} have the feature {{ $labels.feature }}, which it never learned."
          action: "If it is misspelt or renamed, mend the producer; `dogvane show {{ $labels.model }} --schema` lists the names. A new feature is learned once its labels come."

      - alert: DogvanePredictionsNotStored
        expr: |
          max by (job, model) (dogvane_unstored_predictions_total)
            > min by (job, model) (min_over_time(dogvane_unstored_predictions_total[15m]))
        labels:
          severity: critical
        annotations:
          summary: "Model {{ $labels.model }} made predictions that cannot take a label later."
          action: "Check Redis. If it is well, raise --max-pending-bytes or shorten label_ttl_seconds."

      - alert: DogvaneLabelsSilent
        # The model has already allowed for its feed's usual gaps.
        expr: max by (job, model) (dogvane_labels_silent) > 0
        labels:
          severity: warning
        annotations:
          summary: "The labels of model {{ $labels.model }} have stopped coming, so its deadlines stand still."
          action: "Mend the feed of labels and send its backlog. If there truly were none, send {\"complete_through\": TIME} to /v1/models/{{ $labels.model }}/labels."

      - alert: DogvaneLabelsHeld
        # A refit learns held labels too.
        expr: |
          max by (job, model) (dogvane_held_labels) > 0
            unless
          sum by (job, model) (changes(dogvane_samples_total[1h])) > 0
            unless
          time() - max by (job, model) (dogvane_last_refit_timestamp_seconds) < 7 * 86400
        for: 5h
        labels:
          severity: info
        annotations:
          summary: "Model {{ $labels.model }} holds labels, and has learned nothing for hours."
          action: "They wait for earlier cases to be labelled or to pass their deadline, as is usual at first. `dogvane refit {{ $labels.model }}` learns them now."

      - alert: DogvaneModelPaused
        expr: max by (job, model) (dogvane_model_paused) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Model {{ $labels.model }} is paused."
          action: "Run `dogvane resume {{ $labels.model }}` before its backlog is full and samples are refused."

      - alert: DogvaneModelFull
        expr: max by (job, model) (dogvane_model_warning{kind=~"byte_limit|feature_limit"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} has reached its limit of bytes or of features."
          action: "Drop its widest features with the setting ignore; its warning names the limit."

      - alert: DogvaneModelRefuses
        # Longer than the range, so that one bad request stays quiet.
        expr: |
          sum by (job, model, code) (
            rate(dogvane_refusals_total{route=~".*/(samples|labels|predict)", code!~".*unavailable"}[10m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Requests to model {{ $labels.model }} keep being refused ({{ $labels.code }})."
          action: "Nothing of a refused request is stored. Its reply names the cause: mend the caller, and send it again."

      - alert: DogvaneLearnerStalled
        # Entries that open cases add no samples, but the lag is measured anew at each read.
        expr: |
          max by (job, model) (dogvane_backlog_entries) > 0
            unless
          sum by (job, model) (changes(dogvane_samples_total[2m]) + changes(dogvane_rejected_total[2m])) > 0
            unless
          sum by (job, model) (changes(dogvane_model_lag_seconds[2m])) > 0
            unless
          max by (job, model) (dogvane_model_paused) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Model {{ $labels.model }} has entries waiting and learns none."
          action: "Read the log of the replica that exports this model, then restart it; another takes over from the last checkpoint."

      - alert: DogvaneModelsUnowned
        expr: max by (job) (dogvane_models) - sum by (job) (dogvane_owned_models) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} models have no owner, and learn nothing."
          action: "See that every replica is scraped and that every Redis shard is up; the replicas' logs name any model that needs a newer release."

      - alert: DogvaneBacklogGrowing
        expr: |
          max by (job, model) (dogvane_backlog_entries)
            > 100 + min by (job, model) (min_over_time(dogvane_backlog_entries[5m]))
            unless
          max by (job, model) (dogvane_model_paused) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} gets samples faster than it learns them."
          action: "Send larger batches, or give the replicas more CPU. One model learns on one core: more replicas help only if there are several models."

      - alert: DogvaneEntriesRejected
        expr: |
          max by (job, model) (dogvane_rejected_total)
            > min by (job, model) (min_over_time(dogvane_rejected_total[15m]))
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} has set stream entries aside."
          action: "Read the reasons at /v1/models/{{ $labels.model }}/rejected, mend the producer, and send those samples again."

      - alert: DogvaneModelBroken
        expr: max by (job, model) (dogvane_model_broken) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Model {{ $labels.model }} cannot be read, and has stopped learning."
          action: "Read the cause in `dogvane models`. If a newer release wrote it, upgrade this one; if it is corrupt, delete the model and import an export."

  - name: dogvane-service
    rules:
      - alert: DogvaneStoreDown
        expr: dogvane_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Replica {{ $labels.instance }} cannot reach a Redis primary: it refuses writes, and predicts from old weights."
          action: "Check Redis, its disk and the network to it. dogvane resumes by itself."

      - alert: DogvaneStoreUnsafe
        expr: |
          max by (job, setting) (dogvane_store_unsafe and on (job, instance) dogvane_accept_loss == 0)
        labels:
          severity: critical
        annotations:
          summary: "Writes are refused, because the setting {{ $labels.setting }} lets Redis lose them."
          action: "Run the CONFIG SET command from the replicas' logs, and put the same setting in Redis's configuration file. dogvane resumes by itself."

      - alert: DogvaneLossAccepted
        expr: |
          max by (job, setting) (dogvane_store_unsafe and on (job, instance) dogvane_accept_loss == 1)
        labels:
          severity: warning
        annotations:
          summary: "The setting {{ $labels.setting }} lets Redis lose acknowledged samples, and --accept-loss allows it."
          action: "Run the CONFIG SET command from the replicas' logs and drop --accept-loss, or silence this alert if the data can be sent again."

      - alert: DogvaneStoreReplicaLost
        expr: |
          min by (job) (dogvane_store_awaited_replicas)
            < max by (job) (max_over_time(dogvane_store_awaited_replicas[1d]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A Redis primary has fewer replicas in sync than it had."
          action: "Bring the replica back. Writes no longer wait for it, so it must catch up before it may be promoted."

      - alert: DogvaneDataLost
        # The second part catches a loss that a replica found before it was first scraped.
        expr: |
          increase(dogvane_losses_total[1h]) > 0
            or
          (dogvane_losses_total > 0 and time() - process_start_time_seconds < 3600)
        labels:
          severity: critical
        annotations:
          summary: "Replica {{ $labels.instance }} found that Redis has lost data."
          action: "Its log names the models; send their recent samples again. See that the server runs without --accept-loss and --min-replicas, and that nobody restored or flushed Redis."

      - alert: DogvaneRequestsRefused
        expr: |
          sum by (job, status) (rate(dogvane_request_duration_seconds_count{status=~"429|5..", route=~"/v1/.*"}[5m]))
            / ignoring (status) group_left
          sum by (job) (rate(dogvane_request_duration_seconds_count{route=~"/v1/.*"}[5m]))
            > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get status {{ $labels.status }}."
          action: "For 429, the reply names the limit that is full. For 503, check Redis. For 500, read the replicas' logs."

      - alert: DogvaneReplicaDown
        expr: up{job="dogvane"} == 0 or absent(up{job="dogvane"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Prometheus cannot scrape {{ or $labels.instance \"any replica\" }}."
          action: "Read the error on Prometheus's page of targets: 401 means a wrong token; otherwise read the replica's log and start it again."
