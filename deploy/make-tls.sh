#!/bin/sh
# Writes a Dask configuration file that holds a new key and certificate. A scheduler, worker or
# client with DASK_CONFIG set to that file talks only to others that have it.
#
# Whoever may connect to Dask may run code on all of it, so one key serves all three roles.
set -eu

file=${1:?usage: make-tls.sh FILE.yaml [DAYS]}
if [ -e "$file" ]; then
    echo "$file exists: remove it first to make a new key" >&2
    exit 2
fi

umask 077
key=$(openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256)
certificate=$(echo "$key" | openssl req -x509 -key /dev/stdin -subj /CN=distrep -days "${2:-365}")
indented() { echo "$1" | sed 's/^/          /'; }

cat > "$file" <<YAML
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: &certificate |
$(indented "$certificate")
      scheduler:
        cert: *certificate
        key: &key |
$(indented "$key")
      worker: {cert: *certificate, key: *key}
      client: {cert: *certificate, key: *key}
YAML
