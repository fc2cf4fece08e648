global:
  scrape_interval: 15s
  scrape_timeout: 15s # longer than figpoint waits for a dependency, so that the scrape can say which one is unavailable
  evaluation_interval: 30s
  # Makes each alert's runbook_url a full link:
  # external_labels:
  #   repository: https://git.example.org/figpoint/blob/main/

rule_files: [alerts.yml]

scrape_configs:
  # Any HTTP process reports the whole service, so one name is enough, and its series outlive containers.
  - job_name: figpoint
    static_configs:
      - targets: ["api:8750"]

# Sends the alerts on:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["alertmanager:9093"]
