#!/usr/bin/env bash
# Starts brokers in a scratch directory, and leaves nothing behind.

warren=${WARREN:-$(dirname "$0")/../../target/release/warren}
START_SECONDS_MAX=20

# What is known of each broker: its url, data directory, flags for TLS and process id.
declare -A ours=() peer=()

# The system's temporary directory is often in memory, where a sync costs nothing.
scratch=$(mktemp -d "${WARREN_BENCH_DIR:-.}/scratch-XXXXXX")

# The latest first, so that no load outlives its broker.
stop_children() {
  local child
  for child in $(jobs -p | tac); do
    # It may have ended by itself.
    kill "$child" 2>/dev/null || true
    wait "$child" || true
  done
}
trap 'stop_children; rm -rf "$scratch"' EXIT

# start_broker ours|peer [SETTING]: default settings, on free ports.
start_broker() {
  local -n started=$1
  local home=$scratch/$1 deadline=$((SECONDS + START_SECONDS_MAX))
  [[ -x $warren ]] || fail "there is no $warren; run 'cargo build --release -p warren', or set WARREN"
  mkdir "$home"
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \
    -keyout "$home/key.pem" -out "$home/certificate.pem" 2>"$home/log" || fail "$(<"$home/log")"
  cat >"$home/warren.conf" <<SETTINGS
listeners.tcp.default = 127.0.0.1:0
listeners.ssl.default = 127.0.0.1:0
ssl_options.certfile = $home/certificate.pem
ssl_options.keyfile = $home/key.pem
management.tcp.port = 0
${2:-}
SETTINGS
  "$warren" serve --data-dir "$home/data" --config "$home/warren.conf" 2>"$home/log" &
  started=([pid]=$! [data]=$home/data)
  until (($(grep -c 'listening for AMQP' "$home/log") == 2)); do
    [[ -d /proc/$! && $SECONDS -lt $deadline ]] || fail "the broker did not start: $(<"$home/log")"
    sleep 0.02
  done
  started[url]=amqp://$(sed -n 's/.*listening for AMQP on //p' "$home/log")
  started[tls]="-h amqps://$(sed -n 's/.*listening for AMQP over TLS on //p' "$home/log")"
  started[tls]+=" -sni localhost --ca-file $home/certificate.pem"
}

# words FLAGS: sets `words` to the command that loads `broker` with those flags.
words() {
  read -ra words <<<"$1"
  words=("$warren" perf -h "${broker[url]}" "${words[@]}")
}

# pattern N: the flags that name N queues.
pattern() {
  echo "-qp wide-%d -qpf 1 -qpt $1 --all-queues"
}
