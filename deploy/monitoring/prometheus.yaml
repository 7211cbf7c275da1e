# Prometheus as compose.yaml runs it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: hangar
    authorization:
      credentials_file: /run/metrics/token
    static_configs:
      - targets: ["hangar:7420"]
