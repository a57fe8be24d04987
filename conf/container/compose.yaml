# Two instances that share one Redis, on ports 8080 and 8081:
#
#     export CORRAL_UPSTREAM=https://api.example.com CORRAL_TOKEN=$(openssl rand -hex 16)
#     docker compose -f conf/container/compose.yaml up --build
name: corral

x-instance: &instance
  build:
    context: ../..
    dockerfile: conf/container/Containerfile
  environment:
    CORRAL_UPSTREAM: ${CORRAL_UPSTREAM:?set it to the URL of your API}
    CORRAL_TOKEN: ${CORRAL_TOKEN:?set it to a secret for the admin listener}
  command: [-c, /etc/corral/corral.conf, --redis, "redis://redis:6379"]
  depends_on: [redis]
  restart: unless-stopped
  stop_grace_period: 40s # longer than drain_timeout
  mem_limit: 512m
  read_only: true
  cap_drop: [ALL]
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - bash
      - -c
      - exec 3<>/dev/tcp/127.0.0.1/9145 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && grep -qx ready <&3
    interval: 5s

services:
  corral-1:
    <<: *instance
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9145:9145"]

  corral-2:
    <<: *instance
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9146:9145"]

  redis:
    image: redis:7-alpine
    command: [--save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    restart: unless-stopped
