apiVersion: 1
providers:
  - name: riceleaf
    type: file
    options:
      path: /etc/grafana/dashboards
