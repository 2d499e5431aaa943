#!/usr/bin/env bash
# The shapes of load. Each is timed at its usual size N, and at ten times that.

# The name, the usual N, and what N counts.
SHAPES="\
prefetch-1 1 consumers
prefetch-1-flooded 1 consumers
get 1 pollers
rpc 1 callers
transactions 10 messages in each
small-transactions 1 publishers
tls 1024 bytes
headers 20 headers
topic 10000 bindings
headers-exchange 100 bindings
headers-routed 20 headers, to 1000 bindings
cc 100 keys, to 100 queues
fanout 1000 queues
consumers 100 on one queue
queues 100 on one channel
shared-prefetch 100 queues on one channel
priority 10 levels
ttl 256 bytes
expiry 10 ms to live
rejection 1000 messages going round
delay 10 ms at most
lazy 256 bytes
requeue 1000 messages going round
interleaved 100 messages in each of 1000 queues
compacting 30000 messages to drain
connection-churn 1 clients
channel-churn 1 clients
queue-churn 1 clients
durable-queue-churn 1 clients
binding-churn 1 clients
durable-binding-churn 1 clients
consumer-churn 1 clients
one-by-one 1024 bytes
fifty-by-one 50 publishers
durable 1024 bytes"

# shape NAME N. The steps are in compare.sh.
shape() {
  local n=$2 durable="-f persistent -s 256" flowing="-c 1000 -q 1000"
  local fill="-f persistent -s 256 -c 1000 -y 0" drain="-p -u wide -x 0"
  local churn="-x 0 -y 0 --churners $n --churn"
  local dead_letters=x-dead-letter-exchange=amq.default,x-dead-letter-routing-key
  case $1 in
    prefetch-1)
      prepare "$fill -u wide -ad false -C 100000"
      measure received "$drain -q 1 -y $n -D $((100000 / n))"
      remove "-u wide"
      ;;
    prefetch-1-flooded) measure received "$durable -u wide -c 100 -q 1 -y $n" ;;
    get)
      prepare "$fill -u wide -ad false -C 100000"
      measure received "$drain --polling -y $n -D $((100000 / n))"
      remove "-u wide"
      ;;
    rpc) measure replied "-s 256 -u wide --rpc 1 -a -x $n" ;;
    transactions) measure received "$durable -m $n -n $n -q 1000" ;;
    small-transactions) measure confirmed "$durable -m 1 -n 1 -q 100 -x $n" ;;
    tls) over_tls && measure received "-f persistent -s $n $flowing" ;;
    headers) measure received "$durable $flowing --headers $n" ;;
    topic) measure received "$flowing -t topic --bindings $n" ;;
    headers-exchange) measure received "$flowing -t headers --bindings $n" ;;
    headers-routed) measure received "$flowing -t headers --bindings 1000 --headers $n" ;;
    cc) measure received "-c 10 -q 1000 -t topic -k # --cc $n $(pattern 100)" ;;
    fanout) measure received "$durable -c 10 -q 100 -t fanout -y 10 $(pattern "$n") -z 5" ;;
    consumers) measure received "$durable -u wide -c 1000 -q 10 -y $n" ;;
    queues) measure received "$durable -c 1000 -q 100 $(pattern "$n")" ;;
    shared-prefetch) measure received "$durable -c 1000 -Q 100 $(pattern "$n")" ;;
    priority)
      measure received "$durable $flowing -qa x-max-priority=$((n - 1)) --priority 0-$((n - 1))"
      ;;
    ttl) measure received "-f persistent -s $n $flowing --ttl 10000-60000" ;;
    expiry)
      prepare "$durable -x 0 -y 0 -z 0.001 -u wide -qa x-message-ttl=$n,$dead_letters=wide-dead"
      measure received "$durable $flowing -e amq.default -k wide -u wide-dead"
      remove "-u wide"
      ;;
    rejection)
      prepare "$fill -u wide -C $n -qa $dead_letters=wide"
      measure received "$drain -q $n --nack --requeue false"
      ;;
    delay)
      # Scheduling outruns release, and what was left waiting would spoil the next rows.
      measure received "$durable $flowing -z 60 -C 300000 -D 300000 -t x-delayed-message --exchange-args x-delayed-type=direct --delay 1-$n"
      ;;
    lazy) measure received "-f persistent -s $n $flowing -qa x-queue-mode=lazy" ;;
    requeue)
      prepare "$fill -u wide -C $n"
      measure received "$drain -q $n --nack"
      ;;
    interleaved)
      prepare "$fill $(pattern 1000) -C $((1000 * n))"
      forget_cached_files && measure received "-p -u wide-500 -x 0 -q 1000 -D $n"
      remove "$(pattern 1000)"
      ;;
    compacting)
      # Once two of the three are gone, what is left of the log is sparse.
      prepare "-f persistent -s 1024 -c 1000 -y 0 $(pattern 3) -C $((3 * n))"
      meanwhile "-f persistent -s 1024 $flowing"
      remove "$(pattern 2)"
      measure received "-p -u wide-3 -x 0 -q 1000 -D $n"
      ;;
    connection-churn | channel-churn | queue-churn | binding-churn | consumer-churn)
      measure churned "$churn ${1%-churn}"
      ;;
    durable-queue-churn) measure churned "$churn queue -f persistent" ;;
    durable-binding-churn) measure churned "$churn binding -f persistent -e amq.topic" ;;
    one-by-one) measure confirmed "-f persistent -s $n -c 1 -q 100" ;;
    fifty-by-one) measure confirmed "-f persistent -s 1024 -c 1 -q 100 -x $n -y $n $(pattern "$n")" ;;
    durable) measure received "-f persistent -s $n $flowing" ;;
  esac
}

list_shapes() {
  echo "$SHAPES"
}
