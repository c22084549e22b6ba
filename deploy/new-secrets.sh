#!/bin/sh
# Writes new random values for the named variables into ./.env, or for all four
# secrets of docker-compose.yml. The file's other lines stay.
set -eu
umask 077

[ $# -gt 0 ] || set -- WEIR_NATS_PASSWORD WEIR_ROUTE_PASSWORD WEIR_REDIS_PASSWORD WEIR_GATEWAY_TOKEN
touch .env
for name; do
  secret=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
  awk -F= -v name="$name" '$1 != name' .env > .env.new
  echo "$name=${secret:?}" >> .env.new
  mv .env.new .env
done
