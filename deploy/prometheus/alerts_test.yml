# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 15s

tests:
  - name: an outage fires once, through half-open, a lucky probe and a missed scrape, and then clears
    interval: 15s
    input_series:
      - series: steady_breakers{job="shop", instance="a", client="inventory", state="open"}
        values: 0 0 0 0  1 0 1 0  0 0 1 1  0 1 0 1  0 0 1 0  1 stale 0 1  0x20
      - series: steady_breakers{job="shop", instance="a", client="inventory", state="half_open"}
        values: 0 0 0 0  0 1 0 1  1 1 0 0  1 0 1 0  0 0 0 1  0 stale 1 0  0x20
      - series: steady_breaker_transitions_total{job="shop", instance="a", client="inventory", from="open", to="half_open"}
        values: _ _ _ _ 1+15x19 290x20
    alert_rule_test:
      - {eval_time: 3m, alertname: SteadyBreakerOpen}
      - eval_time: 3m15s
        alertname: SteadyBreakerOpen
        exp_alerts:
          - exp_labels: {job: shop, client: inventory, severity: critical}
            exp_annotations:
              summary: shop cannot reach a host of inventory
              description: A circuit breaker is open. The status page of an instance names the host.
      - {eval_time: 7m, alertname: SteadyBreakerOpen}
    promql_expr_test:
      # All 14 evaluations from 3m15s to 6m30s.
      - expr: sum(count_over_time(ALERTS{alertstate="firing"}[10m]))
        eval_time: 6m30s
        exp_samples: [{value: 14}]

  - name: a short trip does not fire
    interval: 15s
    input_series:
      - series: steady_breakers{job="shop", client="inventory", state="open"}
        values: 0 1 1 1 0x20
      - series: steady_breaker_transitions_total{job="shop", client="inventory", from="open", to="half_open"}
        values: 0 5 20 35 40x20
    promql_expr_test:
      - expr: count by (alertstate) (count_over_time(ALERTS[10m]))
        eval_time: 5m
        exp_samples: [{labels: '{alertstate="pending"}', value: 1}]

  - name: a breaker that nobody calls any more stops firing after an hour
    interval: 30s
    input_series:
      - series: steady_breakers{job="shop", client="webhooks", state="open"}
        values: 1x140
      - series: steady_breaker_transitions_total{job="shop", client="webhooks", from="open", to="half_open"}
        values: 1+10x4 41x135
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 1h, exp_samples: [{value: 1}]}
      - {expr: count(ALERTS), eval_time: 1h5m}

  - name: failures fire while they hover about the threshold, unless a fallback answers or they are few
    interval: 1m
    input_series:
      - series: steady_call_duration_seconds_count{job="shop", client="inventory", outcome="success"}
        values: 0+1000x50
      # 9% for 15 minutes, none for 5, 9% for 10 more, and then none.
      - series: steady_call_duration_seconds_count{job="shop", client="inventory", outcome="refused"}
        values: 0+100x15 1500x4 1600+100x9 2500x19
      - series: steady_call_duration_seconds_count{job="shop", client="recommendations", outcome="fallback"}
        values: 0+1000x50
      - series: steady_call_duration_seconds_count{job="shop", client="rare", outcome="failed"}
        values: 0+0.2x50
    promql_expr_test:
      # All 61 evaluations from 15m to 30m.
      - expr: sum by (alertname, client) (count_over_time(ALERTS{alertstate="firing"}[15m1s]))
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SteadyCallsFailing", client="inventory"}', value: 61}]
      - {expr: count(ALERTS), eval_time: 45m}

  - name: lasting shedding and a spent budget fire, and a burst or another reason does not
    interval: 1m
    input_series:
      - series: steady_refusals_total{job="shop", client="payments", reason="concurrency_limit"}
        values: 0+10x15 150x20
      - series: steady_retries_withheld_total{job="shop", client="inventory", reason="budget"}
        values: 0+10x15 150x20
      - series: steady_refusals_total{job="shop", client="burst", reason="concurrency_limit"}
        values: 0x5 500x25
      - series: steady_refusals_total{job="shop", client="other", reason="rate_limit"}
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname, client) (count_over_time(ALERTS{alertstate="firing"}[15m]))
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SteadyCallsShed", client="payments"}', value: 1}
          - {labels: '{alertname="SteadyRetryBudgetSpent", client="inventory"}', value: 1}
      - {expr: count(ALERTS), eval_time: 31m}

  - name: isolation fires after an hour, despite a missed scrape
    interval: 15s
    input_series:
      - series: steady_breakers{job="shop", client="payments", state="isolated"}
        values: 1x100 stale 1x150 0x10
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 59m}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h1m
        exp_samples: [{labels: '{alertname="SteadyBreakerLeftIsolated"}', value: 1}]
      - {expr: count(ALERTS), eval_time: 1h5m}
