# The shop's dependencies. The fakes get their ports at the start, so the code
# supplies each base_url. While the shop serves, SIGHUP reloads this file.
defaults:
  total_timeout: 2s
  attempt_timeout: 1s
  headers: {User-Agent: steady-shop}
  breaker: {minimum_throughput: 10, sampling_duration: 2s}

clients:
  # Reads, which are safe to retry.
  inventory:
    retry: {max_retries: 2, delay: 20ms, budget: {ratio: 0.5, reserve: 5}}

  # Writes, which are never repeated. The provider takes few at a time.
  payments:
    concurrency: {limit: 10}

  # Nice to have: a short wait, no retry, and a fallback in the code.
  recommendations:
    total_timeout: 500ms
    retry: {max_retries: 0}
