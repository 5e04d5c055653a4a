# For a Prometheus in the cluster. The Service dogvane-replicas names every pod.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: dogvane
    scrape_interval: 5s
    authorization:
      credentials_file: /etc/dogvane/read-token
    dns_sd_configs:
      - names: [dogvane-replicas.dogvane.svc.cluster.local]
        type: A
        port: 8421
        refresh_interval: 10s
