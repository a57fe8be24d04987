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

      - alert: CorralReloadRefused
        expr: corral_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a conf file that it cannot start on"
