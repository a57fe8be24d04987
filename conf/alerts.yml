groups:
  - name: corral
    rules:
      - alert: CorralRefreshFailing
        expr: corral_keep_warm_failing > 0 or rate(corral_refresh_failures_total[2m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot refresh its entries"

      - alert: CorralRedisLost
        expr: corral_redis_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fetches for itself and hears no purges"

      - alert: CorralWaitersPilingUp
        expr: avg_over_time(corral_waiting_clients[1m]) > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has clients waiting for a slow origin"

      - alert: CorralBreakerOpen
        expr: corral_upstream_breaker_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds upstream {{ $labels.upstream }} down"

      - alert: CorralOriginFailing
        expr: >
          sum without (result) (rate(corral_upstream_requests_total{result=~"5xx|error"}[2m]))
          / sum without (result) (rate(corral_upstream_requests_total[2m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} finds most requests to upstream {{ $labels.upstream }} failing"

      # A window of a few seconds runs out at every burst, so only those of 1,000 s or more count.
      - alert: CorralQuotaRunningOut
        expr: corral_rate_remaining{window=~"[0-9]{4,}s"} < 0.1 * corral_rate_limit
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.limit }} has less than a tenth of its max_rate left"

      - alert: CorralReloadRefused
        expr: corral_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a conf file that it cannot start on"
