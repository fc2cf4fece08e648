# promtool test rules deploy/prometheus/alerts.test.yml
# A series has one sample a minute. "0+10x60" starts at 0 and then rises by 10, sixty times.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a service that works raises nothing, however many HTTP processes are scraped
    interval: 1m
    input_series:
      - {series: 'figpoint_dependency_up{dependency="redis", instance="a"}', values: 1+0x60}
      - {series: 'figpoint_dependency_up{dependency="redis", instance="b"}', values: 0+0x60}
      - {series: 'figpoint_role_missing{role="worker"}', values: 0+0x20 1 0+0x39} # a restart
      - {series: 'figpoint_role_missing{role="intake"}', values: 0+0x60}
      - {series: 'figpoint_pending_figures{step="analysis"}', values: 40+0x60}
      - {series: figpoint_paused, values: 0+0x60}
      - {series: figpoint_stream_lag, values: 3+0x60}
      - {series: 'figpoint_events_total{result="new"}', values: 0+100x60}
      - {series: 'figpoint_events_total{result="revised"}', values: 0+0x60}
      - {series: figpoint_oldest_waiting_seconds, values: 20+0x60}
      - {series: 'figpoint_figures_total{outcome="done", instance="a"}', values: 0+96x60}
      - {series: 'figpoint_figures_total{outcome="done", instance="b"}', values: 0+96x60}
      - {series: 'figpoint_figures_total{outcome="failed", instance="a"}', values: 0+4x60}
      - {series: 'figpoint_figures_total{outcome="failed", instance="b"}', values: 0+4x60}
      - {series: figpoint_redis_memory_bytes, values: 900+0x60}
      - {series: figpoint_redis_memory_limit_bytes, values: 0+0x60} # no limit
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: []}

  - name: scrapes stop
    interval: 1m
    external_labels: {repository: "https://git.example.org/figpoint/blob/main/"}
    input_series:
      - {series: 'figpoint_dependency_up{dependency="redis"}', values: 1+0x4 stale}
    alert_rule_test:
      - {alertname: FigpointDown, eval_time: 6m}
      - alertname: FigpointDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape figpoint.
              runbook_url: https://git.example.org/figpoint/blob/main/docs/reference/alerts.md#figpointdown

  - name: the database becomes unavailable
    interval: 1m
    input_series:
      - {series: 'figpoint_dependency_up{dependency="database"}', values: 1 0+0x5}
      - {series: 'figpoint_dependency_up{dependency="redis"}', values: 1+0x6}
    alert_rule_test:
      - alertname: FigpointDependencyDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, dependency: database}
            exp_annotations:
              summary: figpoint cannot write to its database.
              runbook_url: docs/reference/alerts.md#figpointdependencydown

  - name: the workers and the dispatcher die
    interval: 1m
    input_series:
      - {series: 'figpoint_role_missing{role="worker"}', values: 0 1+0x5}
      - {series: 'figpoint_role_missing{role="dispatcher"}', values: 0 1+0x5}
      - {series: 'figpoint_role_missing{role="intake"}', values: 0+0x6}
    alert_rule_test:
      - alertname: FigpointNoWorkers
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No worker is alive., runbook_url: "docs/reference/alerts.md#figpointnoworkers"}
      - alertname: FigpointRoleMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, role: dispatcher}
            exp_annotations: {summary: No dispatcher is alive., runbook_url: "docs/reference/alerts.md#figpointrolemissing"}

  - name: results stop while rejected events go on, and then an operator pauses
    interval: 1m
    input_series:
      - {series: 'figpoint_pending_figures{step="analysis"}', values: 70+0x40}
      - {series: 'figpoint_figures_total{outcome="done"}', values: 0+10x5 50+0x34}
      - {series: 'figpoint_figures_total{outcome="failed"}', values: 0+1x40}
      - {series: figpoint_paused, values: 0+0x20 1+0x19}
    alert_rule_test:
      - {alertname: FigpointStalled, eval_time: 14m}
      - alertname: FigpointStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 70 figures wait for analysis, and none has been done for 10 minutes.
              runbook_url: docs/reference/alerts.md#figpointstalled
      - {alertname: FigpointStalled, eval_time: 40m}

  - name: work that arrives after a quiet spell, or waits for a publisher, is no stall
    interval: 1m
    input_series:
      - {series: 'figpoint_pending_figures{step="analysis"}', values: 0+0x29 9 9 0+0x8}
      - {series: 'figpoint_pending_figures{step="fetch"}', values: 5+0x40}
      - {series: 'figpoint_figures_total{outcome="done"}', values: 50+0x31 59+0x8}
      - {series: figpoint_paused, values: 0+0x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertname="FigpointStalled", alertstate="firing"}[1h])
        eval_time: 40m
        exp_samples: []

  - name: the intake stops taking events, and Redis fills
    interval: 1m
    input_series:
      - {series: figpoint_stream_lag, values: 0+100x10}
      - {series: 'figpoint_events_total{result="new"}', values: 500+0x10}
      - {series: figpoint_redis_memory_bytes, values: 0+100x9 900}
      - {series: figpoint_redis_memory_limit_bytes, values: 1000+0x10}
    alert_rule_test:
      - alertname: FigpointIntakeStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 700 events wait in Redis, and none has been taken for 5 minutes.
              runbook_url: docs/reference/alerts.md#figpointintakestalled
      - {alertname: FigpointRedisNearlyFull, eval_time: 8m}
      - alertname: FigpointRedisNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis uses 90% of its memory limit.
              runbook_url: docs/reference/alerts.md#figpointredisnearlyfull

  - name: the backlog grows old, even during a pause
    interval: 1m
    input_series:
      - {series: figpoint_oldest_waiting_seconds, values: 0+60x40}
      - {series: figpoint_paused, values: 1+0x40}
    alert_rule_test:
      - {alertname: FigpointBacklogOld, eval_time: 35m}
      - alertname: FigpointBacklogOld
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The oldest figure has waited for 36m 0s.
              runbook_url: docs/reference/alerts.md#figpointbacklogold

  - name: one figure in ten fails, and retries do not count
    interval: 1m
    input_series:
      - {series: 'figpoint_figures_total{outcome="done"}', values: 0+9x40}
      - {series: 'figpoint_figures_total{outcome="failed"}', values: 0+1x40}
      - {series: 'figpoint_figures_total{outcome="retried"}', values: 0+50x40}
    alert_rule_test:
      - alertname: FigpointFailureRate
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 10% of the last 30 minutes' figures failed.
              runbook_url: docs/reference/alerts.md#figpointfailurerate

  - name: two bad files on a quiet night are no failure rate
    interval: 1m
    input_series:
      - {series: 'figpoint_figures_total{outcome="done"}', values: 100+0x30}
      - {series: 'figpoint_figures_total{outcome="failed"}', values: 0+0x9 2+0x20}
    alert_rule_test:
      - {alertname: FigpointFailureRate, eval_time: 30m}

  - name: after six hours, the fraction of captioned figures with arrows falls from 90% to 50%
    interval: 1m
    input_series:
      - {series: 'figpoint_captioned_figures_total{arrows="found"}', values: 0+9x360 3245+5x199}
      - {series: 'figpoint_captioned_figures_total{arrows="missing"}', values: 0+1x360 365+5x199}
    alert_rule_test:
      - {alertname: FigpointArrowsMissed, eval_time: 6h}
      - alertname: FigpointArrowsMissed
        eval_time: 9h10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Arrows were found in only 50% of the figures whose captions name some.
              runbook_url: docs/reference/alerts.md#figpointarrowsmissed

  - name: a fraction that was always low has not fallen
    interval: 1m
    input_series:
      - {series: 'figpoint_captioned_figures_total{arrows="found"}', values: 0+5x420}
      - {series: 'figpoint_captioned_figures_total{arrows="missing"}', values: 0+5x420}
    alert_rule_test:
      - {alertname: FigpointArrowsMissed, eval_time: 7h}

  - name: a few misses say nothing about the fraction
    interval: 1m
    input_series:
      - {series: 'figpoint_captioned_figures_total{arrows="found"}', values: 0+9x60 540+0x359}
      - {series: 'figpoint_captioned_figures_total{arrows="missing"}', values: 0+1x60 60+0x299 80+0x59}
    alert_rule_test:
      - {alertname: FigpointArrowsMissed, eval_time: 7h}

  - name: an endpoint stops answering, its deliveries fail, and they are replayed
    interval: 1m
    input_series:
      - {series: figpoint_webhook_oldest_pending_seconds, values: 0+60x40 0+0x19}
      - {series: 'figpoint_webhook_deliveries{status="failed"}', values: 0+0x40 3+0x9 0+0x9}
    alert_rule_test:
      - {alertname: FigpointWebhooksDelayed, eval_time: 35m}
      - alertname: FigpointWebhooksDelayed
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An outgoing webhook has been undelivered for 36m 0s.
              runbook_url: docs/reference/alerts.md#figpointwebhooksdelayed
      - alertname: FigpointWebhooksFailed
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 3 outgoing webhooks have failed and wait for a replay.
              runbook_url: docs/reference/alerts.md#figpointwebhooksfailed
      - {alertname: FigpointWebhooksFailed, eval_time: 55m}
