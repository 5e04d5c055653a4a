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
          action: "See which features moved with `dogvane show {{ $labels.model }}`. If bad labels did it, restore a snapshot; otherwise the model adapts by itself."

      - alert: DogvaneWorseThanBaseline
        # Worse by a tenth, and by more than 2 samples in 1,000, so that a tie stays quiet.
        expr: |
          max by (job, model) (dogvane_rolling_error)
            > 0.002 + 1.1 * min by (job, model) (
              {__name__=~"dogvane_majority_error|dogvane_previous_label_error"}
            )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Model {{ $labels.model }} errs on {{ $value | humanizePercentage }} of samples, more than a rule that ignores the features."
          action: "Read the warnings in `dogvane show {{ $labels.model }}`, and check that the producer still sends the right features and labels."

      - alert: DogvaneLearnerStalled
        expr: |
          max by (job, model) (dogvane_backlog_entries) > 0
            unless
          sum by (job, model) (changes(dogvane_samples_total[2m]) + changes(dogvane_rejected_total[2m])) > 0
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
        expr: max by (job, model) (dogvane_model_broken) == 1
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
          summary: "Replica {{ $labels.instance }} cannot reach Redis: it refuses writes, and predicts from old weights."
          action: "Check Redis, its disk and the network to it. dogvane resumes by itself."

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
          action: "Its log names the models; send their recent samples again. See that Redis has appendfsync always and noeviction, and use --min-replicas 1 if it can fail over."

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
