apiVersion: 1
providers:
  - name: figpoint
    type: file
    options:
      path: /etc/grafana/dashboards
