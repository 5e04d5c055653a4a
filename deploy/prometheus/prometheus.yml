global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List every replica, never a load balancer: each exports only the models that it owns.
  - job_name: dogvane
    authorization:
      credentials_file: /run/secrets/read-token
    static_configs:
      - targets: ["dogvane:8421"]
