# Alerts for steady's metrics, for Prometheus 2.42 or later. Each is for one job
# and client, so that many instances or hosts do not make many alerts.
groups:
  - name: steady
    rules:
      # Open and half-open are one outage, and max_over_time bridges the moments
      # when a lucky probe closes the breaker. `for` is longer than that window,
      # so a short trip does not fire. A breaker stays open if no call comes; the
      # second condition lets the alert go once nothing has been probed for an hour.
      - alert: SteadyBreakerOpen
        expr: |
          max by (job, client) (max_over_time(steady_breakers{state=~"open|half_open"}[1m])) > 0
          and
          sum by (job, client) (increase(steady_breaker_transitions_total[1h])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot reach a host of {{ $labels.client }}"
          description: A circuit breaker is open. The status page of an instance names the host.

      # The floor of one call in ten seconds keeps a single failure from being a high share.
      - alert: SteadyCallsFailing
        expr: |
          sum by (job, client) (rate(steady_call_duration_seconds_count{outcome=~"failed|refused"}[5m]))
          /
          clamp_min(sum by (job, client) (rate(steady_call_duration_seconds_count{outcome!="canceled"}[5m])), 0.1)
          > 0.05
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Calls from {{ $labels.job }} to {{ $labels.client }} are failing"
          description: More than 5% failed or were refused, despite retries and fallbacks.

      - alert: SteadyCallsShed
        expr: sum by (job, client) (rate(steady_refusals_total{reason="concurrency_limit"}[5m])) > 0
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is shedding calls to {{ $labels.client }}"
          description: The concurrency limit is reached. The dependency is slow, or the limit is too low.

      - alert: SteadyRetryBudgetSpent
        expr: sum by (job, client) (rate(steady_retries_withheld_total{reason="budget"}[5m])) > 0
        for: 10m
        keep_firing_for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} is out of retries for {{ $labels.client }}"
          description: Too many attempts fail for retries to hide it.

      # The window bridges a missed scrape, which would otherwise start the hour again.
      - alert: SteadyBreakerLeftIsolated
        expr: max by (job, client) (max_over_time(steady_breakers{state="isolated"}[1m])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has had a host of {{ $labels.client }} isolated for an hour"
          description: Isolation lasts until somebody resets it or the instance restarts.
