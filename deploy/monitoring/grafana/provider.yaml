apiVersion: 1
providers:
  - name: Hangar
    type: file
    options:
      path: /etc/grafana/dashboards
