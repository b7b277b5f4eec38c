# Files like this one must load, and mean the same, in every later release.
defaults:
  total_timeout: 10s
  headers:
    User-Agent: shop/1.0
  retry:
    max_retries: 1
    delay: 200ms

clients:
  inventory:
    base_url: https://inventory.internal/v1/
    headers: {Authorization: "Bearer ${INVENTORY_TOKEN}"}
    attempt_timeout: 1s
    retry: {max_retries: 2}
    breaker: {failure_ratio: 0.5, minimum_throughput: 20, sampling_duration: 30s}

  search.eu:
    base_url: https://eu.search.internal
    total_timeout: 2s
    total_timeout_covers_body: true
    attempt_timeout: 500ms
    body_idle_timeout: 5s
    stream_idle_timeout: 1m30s
    max_keys: 16
    concurrency:
      limit: 200
      per_host: 100
      queue_size: 50
      queue_timeout: 250ms
      shed_backlog: false
      adaptive: true
      adaptive_floor: 10
      hold_until_body_ends: true
    retry:
      max_retries: 4
      delay: 50ms
      max_delay: 1s
      backoff: linear
      jitter: 0.25
      max_retry_after: 3s
      budget: {ratio: 0.2, reserve: 30}
      writes: idempotent
      generate_idempotency_key: true
    breaker:
      failure_ratio: 0.4
      minimum_throughput: 12
      sampling_duration: 20s
      quiet_failures: 3
      consecutive_failures: 8
      break_duration: 2s
      max_break_duration: 8s
      probe_lease: 4s
      slow_call: 400ms
    hedge: {max_hedges: 1, delay: 80ms, quantile: 0.9}
    endpoints:
      - url: https://eu.search.internal
        weight: 3
      - url: https://us.search.internal
    rate_limit:
      per_second: 12.5
      burst: 5
      per_client: true
      max_wait: 300ms
      shared_pause: 6s
      follow_headers: true
    buffer: {max_bytes: 65536}
    resume: {max_resumes: 2}

  webhooks:
