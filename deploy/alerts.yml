# Prometheus alert rules. Scrape /metrics as job "callrouter". The second group names routers, and
# needs a read-only key as the scrape's bearer token. docs/monitoring.md has the whole set-up.
groups:
  - name: callrouter
    rules:
      - alert: CallrouterDown
        expr: up{job="callrouter"} == 0 or absent(up{job="callrouter"})
        for: 1m
        labels: {severity: page}
        annotations:
          summary: '{{ or $labels.instance "Every replica" }} is down.'
      - alert: CallrouterCannotRecord
        expr: callrouter_redis_up == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis. Calls are routed, but not stored."
      - alert: CallrouterDropsRecords
        expr: sum(increase(callrouter_unrecorded_calls_total[5m])) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Calls keep going unrecorded. Redis is slow, or refuses some writes.
      - alert: CallrouterRefusesCalls
        expr: sum by (code) (rate(callrouter_errors_total{code=~"overloaded|internal"}[5m])) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Requests keep failing as {{ $labels.code }}."
      - alert: CallrouterSlow
        expr: >-
          histogram_quantile(0.95,
            sum by (le) (rate(callrouter_stage_seconds_bucket{stage="recognize"}[10m]))) > 2
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One call in twenty waits over 2 s for recognition. Add cores or replicas.
      - alert: CallrouterLosesWebhooks
        expr: sum(increase(callrouter_webhooks_total{outcome="lost"}[30m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: Screen pops were given up after their retries.

  - name: callrouter-routers
    rules:
      - alert: RouterTransfersFail
        expr: >-
          sum by (router) (increase(
            callrouter_router_dialogues_total{outcome=~"transfer_failed|no_target"}[15m])) >= 5
        labels: {severity: page}
        annotations:
          summary: "Callers of {{ $labels.router }} do not reach the desks that they chose."
      - alert: RouterHearsNothing
        expr: >-
          sum by (router) (increase(callrouter_router_calls_total{action="no_speech"}[15m]))
            / sum by (router) (increase(callrouter_router_calls_total[15m])) > 0.5
          and sum by (router) (increase(callrouter_router_calls_total[15m])) >= 10
        labels: {severity: page}
        annotations:
          summary: "Most calls to {{ $labels.router }} hold no speech. Check the audio's path."
      - alert: RouterRejectsMany
        expr: >-
          sum by (router) (increase(callrouter_router_calls_total{action="reject"}[1h]))
            / sum by (router) (increase(callrouter_router_calls_total[1h])) > 0.4
          and sum by (router) (increase(callrouter_router_calls_total[1h])) >= 30
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.router }} rejects many calls. Its Review page shows what they want."
      - alert: RouterFailsChecks
        expr: max by (router) (callrouter_router_failing_checks) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.router }} fails checks. `callrouter check` lists them."
      - alert: RouterTurnedAway
        expr: max by (router) (callrouter_router_turned_away_destinations) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Callers of {{ $labels.router }} have begun to decline a destination."
