apiVersion: 1
providers:
  - name: dogvane
    type: file
    options:
      path: /etc/grafana/dashboards
