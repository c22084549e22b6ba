# Laid over docker-compose.yml, this turns TLS on for NATS's clients and routes, and
# for the gateway. deploy/new-certificates.sh makes the files; see docs/compose.md.

x-server: &server
  command: [serve, --data, /data, --config, /etc/weir/nats-tls.conf, --max-memory, 256MiB, --flight, "off", --http, "off"]
  secrets: [ca.pem, nats.pem, nats.key]

x-client: &client
  environment:
    WEIR_URL: "\
      tls://weir:${WEIR_NATS_PASSWORD}@nats-1:4222,\
      tls://weir:${WEIR_NATS_PASSWORD}@nats-2:4222,\
      tls://weir:${WEIR_NATS_PASSWORD}@nats-3:4222?ca=/run/secrets/ca.pem"
  secrets: [ca.pem]

x-direct-client: &direct-client
  environment:
    WEIR_URL: tls://weir:${WEIR_NATS_PASSWORD}@nats-1:4222,nats-2:4222,nats-3:4222?direct=true&prefix=direct&ca=/run/secrets/ca.pem
  secrets: [ca.pem]

services:
  nats-1: *server
  nats-2: *server
  nats-3: *server

  gateway:
    <<: *client
    command: [serve, --flight, "0.0.0.0:8815", --http, "0.0.0.0:8816",
      --tls-cert, /run/secrets/gateway.pem, --tls-key, /run/secrets/gateway.key]
    secrets: [ca.pem, gateway.pem, gateway.key]
    healthcheck:
      test: [CMD, /bin/weir, health, "https://127.0.0.1:8816", --tls-ca, /run/secrets/ca.pem, --tls-server-name, gateway]

  producer-0: *client
  producer-1: *client
  consumer-0: *client
  consumer-1: *client
  consumer-2: *client

  direct-producer-0: *direct-client
  direct-producer-1: *direct-client
  direct-consumer-0: *direct-client
  direct-consumer-1: *direct-client
  direct-consumer-2: *direct-client

secrets:
  ca.pem: {file: tls/ca.pem}
  nats.pem: {file: tls/nats.pem}
  nats.key: {file: tls/nats.key}
  gateway.pem: {file: tls/gateway.pem}
  gateway.key: {file: tls/gateway.key}
