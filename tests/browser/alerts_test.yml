rule_files: [../../conf/alerts.yml]
tests:
  # All is well for five minutes, but for one short herd. Then everything goes wrong.
  - interval: 1m
    input_series:
      - {series: 'corral_keep_warm_failing{instance="a"}', values: 0x5 1x15}
      - {series: 'corral_refresh_failures_total{instance="b"}', values: 0x5 60+60x15}
      - {series: 'corral_redis_up{instance="a"}', values: 1x5 0x15}
      - {series: 'corral_waiting_clients{instance="a"}', values: 0 0 0 0 3000 0 2000x15}
      - {series: 'corral_upstream_breaker_open{instance="a",upstream="shop"}', values: 0x5 1x15}
      - {series: 'corral_reload_failed{instance="a"}', values: 0x5 1x15}
      - {series: 'corral_upstream_requests_total{instance="a",upstream="shop",result="2xx"}', values: 0+60x5 300x15}
      - {series: 'corral_upstream_requests_total{instance="a",upstream="shop",result="5xx"}', values: 0+1x5 60+60x15}
      - {series: 'corral_rate_limit{limit="upstream shop",window="86400s"}', values: 1000x20}
      - {series: 'corral_rate_remaining{limit="upstream shop",window="86400s"}', values: 500x5 50x15}
      - {series: 'corral_rate_limit{limit="upstream shop",window="1s"}', values: 5x20}
      - {series: 'corral_rate_remaining{limit="upstream shop",window="1s"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: CorralQuotaRunningOut}
      - {eval_time: 5m, alertname: CorralOriginFailing}
      - {eval_time: 5m, alertname: CorralRefreshFailing}
      - {eval_time: 5m, alertname: CorralRedisLost}
      - {eval_time: 5m, alertname: CorralWaitersPilingUp}
      - {eval_time: 5m, alertname: CorralBreakerOpen}
      - {eval_time: 5m, alertname: CorralReloadRefused}
      - eval_time: 15m
        alertname: CorralRefreshFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot refresh its entries}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b cannot refresh its entries}
      - eval_time: 15m
        alertname: CorralRedisLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a fetches for itself and hears no purges}
      - eval_time: 15m
        alertname: CorralWaitersPilingUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has clients waiting for a slow origin}
      - eval_time: 15m
        alertname: CorralBreakerOpen
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: shop}
            exp_annotations: {summary: a finds upstream shop down}
      - eval_time: 15m
        alertname: CorralReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a has a conf file that it cannot start on}
      - eval_time: 15m
        alertname: CorralOriginFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, upstream: shop}
            exp_annotations: {summary: a finds most requests to upstream shop failing}
      - eval_time: 15m
        alertname: CorralQuotaRunningOut
        exp_alerts:
          - exp_labels: {severity: warning, limit: upstream shop, window: 86400s}
            exp_annotations: {summary: upstream shop has less than a tenth of its max_rate left}
