#!/bin/sh
# Writes the certificates of docker-compose.tls.yml into ./tls, good for a year.
# Arguments are further names for them, such as DNS:weir.example.com or IP:10.0.0.5.
# An authority that is there already is kept, so that clients go on trusting it.
set -eu
umask 077

names=DNS:localhost,IP:127.0.0.1
for name; do names=$names,$name; done

mkdir -p tls
chmod 700 tls
cd tls

# request NAME OPTION... makes NAME.key. OpenSSL's usual configuration would add extensions of its own.
request() {
  name=$1
  shift
  openssl ecparam -name prime256v1 -genkey -noout -out "$name.key"
  printf '[req]\ndistinguished_name=dn\n[dn]\n' |
    openssl req -config /dev/stdin -new -sha256 -key "$name.key" -subj "/CN=weir-$name" "$@"
}

# issue NAME USES NAMES makes NAME.pem.
issue() {
  request "$1" -out request.csr
  printf 'extendedKeyUsage=%s\nsubjectAltName=%s\nauthorityKeyIdentifier=keyid\n' "$2" "$3" > request.ext
  openssl x509 -req -sha256 -in request.csr -extfile request.ext -days 365 \
    -CA ca.pem -CAkey ca.key -CAcreateserial -out "$1.pem"
  rm request.csr request.ext
}

[ -f ca.pem ] || request ca -x509 -days 3650 -out ca.pem -addext subjectKeyIdentifier=hash \
  -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
# On a route, a server is also the client of another.
issue nats serverAuth,clientAuth "DNS:nats-1,DNS:nats-2,DNS:nats-3,$names"
issue gateway serverAuth "DNS:gateway,$names"

# Compose mounts each file with the host's owner and mode, and user 65532 must read
# it. The folder's mode is what keeps the host's other users out.
chmod 644 ca.pem nats.pem nats.key gateway.pem gateway.key
