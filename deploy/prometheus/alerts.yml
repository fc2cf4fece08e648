# docs/reference/alerts.md is the runbook, and alerts.test.yml holds the cases.
# Every HTTP process reports the same totals, hence `max`. `dependency_up` and `role_missing` are the
# health verdict that /readyz, `figpoint status` and the console report.
groups:
  - name: figpoint
    rules:
      - alert: FigpointDown
        expr: absent(figpoint_dependency_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape figpoint.
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointdown"

      - alert: FigpointDependencyDown
        expr: max by (dependency) (figpoint_dependency_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "figpoint cannot write to its {{ $labels.dependency }}."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointdependencydown"

      - alert: FigpointNoWorkers
        expr: min(figpoint_role_missing{role="worker"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive.
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointnoworkers"

      - alert: FigpointRoleMissing
        expr: min by (role) (figpoint_role_missing{role!="worker"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} is alive."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointrolemissing"

      - alert: FigpointStalled
        expr: >-
          max(figpoint_pending_figures{step="analysis"}) > 0
          and max(increase(figpoint_figures_total{outcome="done"}[2m])) == 0
          and max(figpoint_paused) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} figures wait for analysis, and none has been done for 10 minutes."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointstalled"

      - alert: FigpointIntakeStalled
        expr: max(figpoint_stream_lag) > 0 and max(increase(figpoint_events_total[2m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} events wait in Redis, and none has been taken for 5 minutes."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointintakestalled"

      - alert: FigpointBacklogOld
        expr: max(figpoint_oldest_waiting_seconds) > 30 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The oldest figure has waited for {{ $value | humanizeDuration }}."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointbacklogold"

      - alert: FigpointFailureRate
        expr: >-
          max(increase(figpoint_figures_total{outcome="failed"}[30m]))
          / sum(max by (outcome) (increase(figpoint_figures_total{outcome=~"done|failed"}[30m]))) > 0.05
          and max(increase(figpoint_figures_total{outcome="failed"}[30m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last 30 minutes' figures failed."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointfailurerate"

      # The last 3 hours against the week before them. With 100 figures in each, chance seldom costs a fifth.
      - alert: FigpointArrowsMissed
        expr: >-
          max(increase(figpoint_captioned_figures_total{arrows="found"}[3h]))
          / (sum(max by (arrows) (increase(figpoint_captioned_figures_total[3h]))) >= 100)
          < 0.8
          * max(increase(figpoint_captioned_figures_total{arrows="found"}[7d] offset 3h))
          / (sum(max by (arrows) (increase(figpoint_captioned_figures_total[7d] offset 3h))) >= 100)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Arrows were found in only {{ $value | humanizePercentage }} of the figures whose captions name some."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointarrowsmissed"

      - alert: FigpointRedisNearlyFull
        expr: max(figpoint_redis_memory_bytes) / (max(figpoint_redis_memory_limit_bytes) > 0) > 0.8
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Redis uses {{ $value | humanizePercentage }} of its memory limit."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointredisnearlyfull"

      - alert: FigpointWebhooksDelayed
        expr: max(figpoint_webhook_oldest_pending_seconds) > 30 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An outgoing webhook has been undelivered for {{ $value | humanizeDuration }}."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointwebhooksdelayed"

      - alert: FigpointWebhooksFailed
        expr: max(figpoint_webhook_deliveries{status="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} outgoing webhooks have failed and wait for a replay."
          runbook_url: "{{ $externalLabels.repository }}docs/reference/alerts.md#figpointwebhooksfailed"
