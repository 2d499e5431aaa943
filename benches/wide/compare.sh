#!/usr/bin/env bash
# Times shapes on Warren and on a peer, and prints the table.

row_seconds=${ROW_SECONDS:-2}
# A peer can take many minutes to declare what a shape needs.
patiently=(timeout --foreground --verbose 120)

# The steps of a shape. Each acts on `broker`.

# prepare FLAGS: a load that is not timed.
prepare() {
  words "$1"
  "${patiently[@]}" "${words[@]}" >/dev/null
}

# meanwhile FLAGS: a load that goes on until the shape ends.
meanwhile() {
  words "$1"
  "${words[@]}" >/dev/null &
}

# remove FLAGS: deletes the queues that the flags name.
remove() {
  prepare "-p -sb -x 0 -y 0 -z 0.001 --delete-queues $1"
}

# measure FIGURE FLAGS: prints the flags, and the rate in that row of the summary.
measure() {
  words "-z $row_seconds $transport $2"
  "${patiently[@]}" "${words[@]}" |
    awk -v figure="$1" -v flags="$2" '$1 == figure { print $3, flags }'
}

over_tls() {
  transport=${broker[tls]}
  [[ $transport ]] || ! echo "this shape needs PEER_TLS_FLAGS" >&2
}

forget_cached_files() {
  [[ ${broker[data]} ]] || ! echo "this shape needs PEER_DATA_DIR" >&2 || return
  sync -f "${broker[data]}"
  python3 - "${broker[data]}" <<'PYTHON'
import contextlib, os, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*"):
    # A running broker may delete a file before its turn.
    with contextlib.suppress(FileNotFoundError):
        if path.is_file():
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
PYTHON
}

# time_shape ours|peer NAME N: prints the rate and the flags, or nothing if the shape failed.
time_shape() (
  set -e
  declare -n broker=$1
  transport=
  trap stop_children EXIT
  shape "$2" "$3"
)

row() {
  local name=$1 size=$2 unit=$3 rate flags peer_rate=
  read -r rate flags <<<"$(time_shape ours "$name" "$size")"
  [[ $rate ]] || fail "$name:$size failed on Warren"
  if [[ ${peer[url]:-} ]]; then
    read -r peer_rate _ <<<"$(time_shape peer "$name" "$size")"
  fi
  awk -v start="| $name | $size $unit" -v ours="$rate" -v peer="$peer_rate" -v flags="$flags" 'BEGIN {
    ratio = peer > 0 ? sprintf("%.2f", ours / peer) : ""
    print start " | " ours " | " peer " | " ratio " | `" flags "` |"
  }'
}

# compare [SHAPE[:SIZE]...]
compare() {
  local wanted=("$@") choice size usual unit
  (($#)) || mapfile -t wanted < <(cut -d ' ' -f 1 <<<"$SHAPES")
  for choice in "${wanted[@]}"; do
    [[ $choice =~ ^([a-z0-9-]+)(:[1-9][0-9]*)?$ && $'\n'$SHAPES == *$'\n'"${BASH_REMATCH[1]} "* ]] ||
      fail "'$choice' is not a SHAPE or SHAPE:SIZE; '$0 list' names the shapes"
  done
  start_broker ours
  echo "| Shape | Size | Warren, a second | Peer | Ratio | Flags |"
  echo "|---|---|--:|--:|--:|---|"
  for choice in "${wanted[@]}"; do
    read -r _ usual unit < <(grep "^${choice%:*} " <<<"$SHAPES")
    local sizes=("$usual" $((10 * usual)))
    [[ $choice != *:* ]] || sizes=("${choice#*:}")
    for size in "${sizes[@]}"; do
      row "${choice%:*}" "$size" "$unit"
    done
  done
}
