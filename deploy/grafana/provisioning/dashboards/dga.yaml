apiVersion: 1
providers:
  - name: dga-monitor
    folder: DGA
    type: file
    options:
      path: /etc/grafana/dga-dashboards
