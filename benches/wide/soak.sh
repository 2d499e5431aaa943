#!/usr/bin/env bash
# What a broker uses over time: under a mixed load, and under none.

SAMPLES=20
IDLE_SECONDS=10
IDLE_PERCENT_MAX=0.5

# The first two run as fast as they can, so they show any sag. Every queue has a bound, so that
# whatever keeps growing is the broker's fault.
BOUND=x-max-length=100000
LOADS=(
  "-f persistent -s 1024 -c 100 -q 1000 -qa $BOUND"
  "-s 256 -c 100 -a -qa $BOUND"
  "-f persistent -s 256 -c 1000 -q 100 -r 5000 --priority 0-9 -qa x-max-priority=9,$BOUND"
  "-f persistent -s 256 -c 1000 -q 100 -r 5000 --ttl 100-2000 -e amq.default -k expiring -u dead"
  "-f persistent -s 256 -c 1000 -q 100 -r 2000 --delay 0-2000 -t x-delayed-message --exchange-args x-delayed-type=direct"
  # A few of its messages are in every file of the log, so space comes back only by compaction.
  "-f persistent -s 4096 -c 1000 -q 10 -r 500 -R 100 -qa x-max-length=10000"
  "-x 0 -y 0 --churn-rate 200 --churn connection"
  "-x 0 -y 0 --churn-rate 200 --churn channel"
  "-x 0 -y 0 --churn-rate 200 --churn consumer"
  "-x 0 -y 0 --churn-rate 200 --churn queue -f persistent"
  "-x 0 -y 0 --churn-rate 200 --churn binding -f persistent -e amq.topic"
)

# latest_rate LOAD...: the sum of what those loads received or churned in their last interval.
latest_rate() {
  local load
  for load; do
    tail -n 1 "$scratch/load-$load"
  done | grep -oE '(received|churned) [0-9]+' | awk '{ sum += $2 } END { print sum }'
}

sample() {
  local process=/proc/${ours[pid]} descriptors
  descriptors=("$process"/fd/*)
  printf '| %d | %.1f | %d | %d | %d | %d | %d | %d |\n' "$1" \
    "$(awk '$1 == "RssAnon:" { print $2 * 1024 / 1e6 }' "$process/status")" \
    "${#descriptors[@]}" "$(wc -l <"$process/maps")" \
    "$(du -s -B MB "${ours[data]}" 2>/dev/null | cut -d M -f 1)" \
    "$(latest_rate 0)" "$(latest_rate 1)" "$(latest_rate "${paced[@]}")"
}

# Compares the last quarter of the samples with the second. The first is for warming up.
judge_soak() {
  awk -F '|' -v quarter=$((SAMPLES / 4)) '
    { for (column = 3; column <= 9; column++) sum[int((NR - 1) / quarter), column] += $column }
    END {
      printf "| Last quarter over second |"
      for (column = 3; column <= 9; column++) {
        ratio = sum[3, column] / sum[1, column]
        printf " %.2f |", ratio
        if (column <= 6 ? ratio > 1.25 : ratio < 0.8) failed = 1
      }
      print ""
      exit failed
    }' "$scratch/samples" || fail "something grew by over a quarter, or a rate fell by over a fifth"
}

# soak MINUTES
soak() {
  [[ $1 =~ ^[1-9][0-9]*$ ]] || fail "MINUTES must be a whole number above 0"
  local -n broker=ours
  local interval=$(($1 * 60 / SAMPLES)) load loads=() paced number
  start_broker ours
  prepare "-f persistent -x 0 -y 0 -z 0.001 -u expiring -qa x-dead-letter-exchange=amq.default,x-dead-letter-routing-key=dead"
  for load in "${!LOADS[@]}"; do
    words "${LOADS[load]} -i $interval"
    "${words[@]}" >"$scratch/load-$load" &
    loads+=($!)
  done
  mapfile -t paced < <(seq 2 $((${#LOADS[@]} - 1)))

  echo "| Seconds | Anonymous MB | Descriptors | Maps | Disk MB | Durable, a second | Transient | The paced loads |"
  echo "|--:|--:|--:|--:|--:|--:|--:|--:|"
  for ((number = 1; number <= SAMPLES; number++)); do
    for load in "${!LOADS[@]}"; do
      until (($(wc -l <"$scratch/load-$load") >= number)); do
        [[ -d /proc/${loads[load]} ]] || fail "this load ended early: ${LOADS[load]}"
        sleep 0.5
      done
    done
    sample $((number * interval)) | tee -a "$scratch/samples"
  done
  kill "${loads[@]}"
  wait "${loads[@]}"
  judge_soak
}

cpu_ns() {
  awk '{ sum += $1 } END { printf "%.0f", sum }' "/proc/${ours[pid]}"/task/*/schedstat
}

# idle_row LABEL
idle_row() {
  local before_ns
  # The work that the last change began comes to an end meanwhile.
  sleep 3
  before_ns=$(cpu_ns)
  sleep "$IDLE_SECONDS"
  awk -v label="$1" -v used_ns=$(($(cpu_ns) - before_ns)) -v seconds="$IDLE_SECONDS" -v limit="$IDLE_PERCENT_MAX" '
    BEGIN {
      percent = used_ns / seconds / 1e7
      printf "| %s | %.3f |\n", label, percent
      exit percent >= limit
    }' || fail "an idle broker used $IDLE_PERCENT_MAX% of a core or more"
}

idle() {
  local -n broker=ours
  start_broker ours
  echo "| An idle broker with | Percent of a core |"
  echo "|---|--:|"
  idle_row "nothing"
  prepare "-f persistent -c 1000 -y 0 -C 100000 $(pattern 10000)"
  idle_row "10,000 queues of 10 messages"
  meanwhile "-x 0 -y 0 --idle-connections 1000"
  idle_row "those, and 1,000 connections"
}
