# Three clustered servers and the gateway. The profiles demo, direct and redis each add a
# shuffle job. docs/compose.md is the runbook.
name: weir

# A server that refills a lost volume needs about half of this memory: see docs/serve.md.
x-bounds: &bounds
  mem_limit: 1g
  logging: {driver: local, options: {max-size: 10m, max-file: "3"}}

x-weir: &weir
  <<: *bounds
  # nats-1 builds it for all. It is in no registry.
  image: weir:local
  pull_policy: never
  read_only: true
  tmpfs: ["/tmp:mode=1777,size=256m"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The image has no shell, so every check is a CMD.
x-check: &check
  interval: 5s
  timeout: 5s
  retries: 3
  start_period: 60s

x-server: &server
  <<: *weir
  command: [serve, --data, /data, --config, /etc/weir/nats.conf, --max-memory, 256MiB, --flight, "off", --http, "off"]
  healthcheck:
    <<: *check
    test: [CMD, /bin/weir, health, "http://127.0.0.1:8222"]
  restart: unless-stopped
  stop_grace_period: 30s

# NATS parses a variable as configuration. The inner quotes keep 123abc a string.
x-server-environment: &server-environment
  CLIENT_PASSWORD: '"${WEIR_NATS_PASSWORD:?see docs/compose.md}"'
  ROUTE_PASSWORD: '"${WEIR_ROUTE_PASSWORD:?see docs/compose.md}"'
  ROUTES: >-
    ["nats://route:${WEIR_ROUTE_PASSWORD}@nats-1:6222",
    "nats://route:${WEIR_ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${WEIR_ROUTE_PASSWORD}@nats-3:6222"]

x-cluster-url: &cluster-url "\
  nats://weir:${WEIR_NATS_PASSWORD}@nats-1:4222,\
  nats://weir:${WEIR_NATS_PASSWORD}@nats-2:4222,\
  nats://weir:${WEIR_NATS_PASSWORD}@nats-3:4222"

x-cluster-is-healthy: &cluster-is-healthy
  nats-1: {condition: service_healthy}
  nats-2: {condition: service_healthy}
  nats-3: {condition: service_healthy}

x-nats-task: &nats-task
  <<: *weir
  profiles: [demo]
  entrypoint: [/bin/shufflejob]
  environment:
    WEIR_URL: *cluster-url
  depends_on: *cluster-is-healthy

# Rows go straight from container to container. The prefix lets this job run beside the other.
x-direct-task: &direct-task
  <<: *nats-task
  profiles: [direct]
  environment:
    WEIR_URL: nats://weir:${WEIR_NATS_PASSWORD}@nats-1:4222,nats-2:4222,nats-3:4222?direct=true&prefix=direct

x-redis-task: &redis-task
  <<: *weir
  profiles: [redis]
  entrypoint: [/bin/shufflejob]
  environment:
    WEIR_URL: redis://:${WEIR_REDIS_PASSWORD}@redis:6379
  depends_on:
    redis: {condition: service_healthy}

services:
  nats-1:
    <<: *server
    build:
      context: .
      args:
        BUILDER: ${WEIR_BUILDER:-golang:1.26}
    environment:
      <<: *server-environment
      SERVER_NAME: nats-1
    volumes: ["nats-1:/data"]
    ports: ["127.0.0.1:4222:4222"]

  nats-2:
    <<: *server
    environment:
      <<: *server-environment
      SERVER_NAME: nats-2
    volumes: ["nats-2:/data"]
    ports: ["127.0.0.1:4223:4222"]

  nats-3:
    <<: *server
    environment:
      <<: *server-environment
      SERVER_NAME: nats-3
    volumes: ["nats-3:/data"]
    ports: ["127.0.0.1:4224:4222"]

  gateway:
    <<: *weir
    command: [serve, --flight, "0.0.0.0:8815", --http, "0.0.0.0:8816"]
    environment:
      WEIR_URL: *cluster-url
      WEIR_GATEWAY_TOKEN: ${WEIR_GATEWAY_TOKEN:?see docs/compose.md}
    healthcheck:
      <<: *check
      test: [CMD, /bin/weir, health, "http://127.0.0.1:8816"]
    depends_on: *cluster-is-healthy
    restart: unless-stopped
    ports: ["127.0.0.1:8815:8815", "127.0.0.1:8816:8816"]

  producer-0: {<<: *nats-task, command: [producer-0]}
  producer-1: {<<: *nats-task, command: [producer-1]}
  consumer-0: {<<: *nats-task, command: [consumer-0]}
  consumer-1: {<<: *nats-task, command: [consumer-1]}
  consumer-2: {<<: *nats-task, command: [consumer-2]}

  direct-producer-0: {<<: *direct-task, command: [producer-0]}
  direct-producer-1: {<<: *direct-task, command: [producer-1]}
  direct-consumer-0: {<<: *direct-task, command: [consumer-0]}
  direct-consumer-1: {<<: *direct-task, command: [consumer-1]}
  direct-consumer-2: {<<: *direct-task, command: [consumer-2]}

  # A live exchange outlasts a restart of Redis, so nothing is saved.
  redis:
    <<: *bounds
    image: redis:7
    profiles: [redis]
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "", --requirepass, "${WEIR_REDIS_PASSWORD:?see docs/compose.md}"]
    environment:
      REDISCLI_AUTH: ${WEIR_REDIS_PASSWORD}
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, -u, "redis://127.0.0.1:6379", ping]

  redis-producer-0: {<<: *redis-task, command: [producer-0]}
  redis-producer-1: {<<: *redis-task, command: [producer-1]}
  redis-consumer-0: {<<: *redis-task, command: [consumer-0]}
  redis-consumer-1: {<<: *redis-task, command: [consumer-1]}
  redis-consumer-2: {<<: *redis-task, command: [consumer-2]}

volumes:
  nats-1:
  nats-2:
  nats-3:
