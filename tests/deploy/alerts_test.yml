# Input for `promtool test rules`. Each rule fires on its fault, and none fires on a healthy line.
rule_files: [../../deploy/alerts.yml]

tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="callrouter", instance="a"}', values: 1x60}
      - {series: callrouter_redis_up, values: 1x30 0 1x30}
      - {series: callrouter_unrecorded_calls_total, values: 0x30 3x30}
      - {series: 'callrouter_errors_total{code="overloaded"}', values: 0x30 2x30}
      - {series: 'callrouter_errors_total{code="invalid"}', values: 0+5x60}
      - {series: 'callrouter_stage_seconds_bucket{stage="recognize", le="1"}', values: 0+99x60}
      - {series: 'callrouter_stage_seconds_bucket{stage="recognize", le="+Inf"}', values: 0+100x60}
      - {series: 'callrouter_webhooks_total{outcome="lost"}', values: 0x60}
      - {series: 'callrouter_router_dialogues_total{router="bank", outcome="no_target"}', values: 0x30 1x30}
      - {series: 'callrouter_router_calls_total{router="bank", action="offer"}', values: 0+8x60}
      - {series: 'callrouter_router_calls_total{router="bank", action="reject"}', values: 0+1x60}
      - {series: 'callrouter_router_calls_total{router="bank", action="no_speech"}', values: 0+1x60}
      - {series: 'callrouter_router_failing_checks{router="bank"}', values: 0x60}
      - {series: 'callrouter_router_turned_away_destinations{router="bank"}', values: 0x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: faults
    interval: 1m
    input_series:
      - {series: 'up{job="callrouter", instance="a"}', values: 0x60}
      - {series: callrouter_redis_up, values: 0x60}
      - {series: callrouter_unrecorded_calls_total, values: 0+1x60}
      - {series: 'callrouter_errors_total{code="overloaded"}', values: 0+1x60}
      - {series: 'callrouter_stage_seconds_bucket{stage="recognize", le="2"}', values: 0+80x60}
      - {series: 'callrouter_stage_seconds_bucket{stage="recognize", le="5"}', values: 0+100x60}
      - {series: 'callrouter_stage_seconds_bucket{stage="recognize", le="+Inf"}', values: 0+100x60}
      - {series: 'callrouter_webhooks_total{outcome="lost"}', values: 0x50 1x10} # the first loss
      - {series: 'callrouter_router_dialogues_total{router="bank", outcome="no_target"}', values: 0+1x60}
      - {series: 'callrouter_router_calls_total{router="bank", action="reject"}', values: 0+1x60}
      - {series: 'callrouter_router_calls_total{router="shop", action="no_speech"}', values: 0+1x60}
      - {series: 'callrouter_router_failing_checks{router="bank"}', values: 1x60}
      - {series: 'callrouter_router_turned_away_destinations{router="bank"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="CallrouterDown"}', value: 1}
          - {labels: '{alertname="CallrouterCannotRecord"}', value: 1}
          - {labels: '{alertname="CallrouterDropsRecords"}', value: 1}
          - {labels: '{alertname="CallrouterRefusesCalls"}', value: 1}
          - {labels: '{alertname="CallrouterSlow"}', value: 1}
          - {labels: '{alertname="CallrouterLosesWebhooks"}', value: 1}
          - {labels: '{alertname="RouterTransfersFail"}', value: 1}
          - {labels: '{alertname="RouterHearsNothing"}', value: 1}
          - {labels: '{alertname="RouterRejectsMany"}', value: 1}
          - {labels: '{alertname="RouterFailsChecks"}', value: 1}
          - {labels: '{alertname="RouterTurnedAway"}', value: 1}

  - name: no replica is discovered
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - alertname: CallrouterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: callrouter, severity: page}
            exp_annotations: {summary: Every replica is down.}
