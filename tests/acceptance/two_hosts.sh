#!/usr/bin/env bash
# Usage: tests/acceptance/two_hosts.sh [fingerprint|doctor|compression]...
# As root, after scripts/build.sh. Joins two network namespaces by a link of 100 Mbit/s that delays
# packets by 1 ms, and checks, unless only some are named:
#   fingerprint  a run on both hosts ends with the bits of a run on one, and warns of the network
#   doctor       it names the slow link, predicts the step time within 25%, and finds a faster link
#   compression  PowerSGD makes a ResNet-18 step at least 5 times as fast
# It takes a few minutes. Times mean most on an idle machine, so each comes with the load.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/hosts.sh

parts=${*:-fingerprint doctor compression}
for part in $parts; do
  [[ $part =~ ^(fingerprint|doctor|compression)$ ]] || usage tests/acceptance/two_hosts.sh
done

lockstep=$PWD/build/lockstep
data=/usr/share/datasets/fashion-mnist
results=()
failures=0

# check DESCRIPTION COMMAND...
check() {
  local outcome=ok
  "${@:2}" || { outcome=FAILED && failures=$((failures + 1)); }
  results+=("$outcome: $1")
}

holds() {
  awk "BEGIN { exit !($1) }"
}

load() {
  echo "load $(cut -d ' ' -f 1 /proc/loadavg) on $(nproc) cores"
}

# on_both LOG COMMAND ARGUMENT...: a rank on each host.
on_both() {
  hosts_mpirun 2 "$lockstep" "${@:2}" --threads 1 | tee "$hosts_dir/$1"
}

says() {
  grep -qE -e "$2" "$hosts_dir/$1"
}

# measure NAME ARGUMENT...: sets `predicted` and `measured`, in ms, for the ResNet-18 recipe.
measure() {
  on_both "$1" doctor small.yaml "${@:2}"
  predicted=$(awk '/^Predicted step/ { print $3 * ($4 == "s" ? 1000 : 1) }' "$hosts_dir/$1")
  on_both bench bench small.yaml --warmup 2 --steps 5 "${@:2}"
  measured=$(awk '/^ms_per_step/ { print $2 }' "$hosts_dir/bench")
  check "$1: predicted $predicted ms, measured $measured ms, $(load)" \
    holds "$predicted >= 0.75 * $measured && $predicted <= 1.25 * $measured"
}

check_fingerprint() {
  say "Training on one host, then on two"
  [[ -d $data ]] || install_packages dataset-fashion-mnist
  "$lockstep" pack "$data" --out "$hosts_dir/alpha/data"
  cp -r "$hosts_dir/alpha/data" "$hosts_dir/beta/"
  local train=(train quickstart.yaml --data data --set batch=16 --stop-after 130) run
  on_host alpha "$lockstep" "${train[@]}" --out one --threads 1 | tee "$hosts_dir/one"
  on_both two "${train[@]}" --out two
  local -A fingerprint
  for run in one two; do fingerprint[$run]=$(grep -oP 'Fingerprint \K\w+' "$hosts_dir/$run"); done
  check "fingerprints: ${fingerprint[one]} on one host, ${fingerprint[two]} on two" \
    test "${fingerprint[one]}" = "${fingerprint[two]}"
  check "beta has neither the recipe nor the run" \
    test ! -e "$hosts_dir/beta/quickstart.yaml" -a ! -e "$hosts_dir/beta/two"
  check "train warns of the network, once" \
    test "$(grep -c 'The network is the limit' "$hosts_dir/two")" = 1
}

check_slow_link() {
  say "The slow link"
  measure uncompressed
  uncompressed=$measured
  check "doctor names the slow link" says uncompressed 'between alpha and beta is slow: [0-9.]+ Mbit'
  check "doctor sees its interfaces" says uncompressed 'alpha \(TCP on eth0\) to beta \(TCP on enp0s0\)'
  check "doctor recommends compression" says uncompressed 'gradients.compression=powersgd'
}

check_compression() {
  say "The slow link, with compression"
  measure powersgd --set gradients.compression=powersgd
  local gain
  gain=$(awk "BEGIN { printf \"%.2f\", $uncompressed / $measured }")
  check "powersgd is $gain times as fast, $(load)" holds "$gain >= 5"
}

check_faster_link() {
  say "A fast link beside the slow one"
  hosts_link fast
  local advice="wrong interface.*eth0.*enp0s0.*Add --network ${hosts_network[fast]}"
  on_both unaided doctor
  check "doctor names the wrong interface when Open MPI chooses" says unaided "$advice"
  on_both misled doctor --network "${hosts_network[slow]}"
  check "doctor names the wrong interface when the user chooses" says misled "$advice"
  on_both advised doctor --network "${hosts_network[fast]}"
  check "its advice moves the traffic" says advised 'alpha \(TCP on eth1\) to beta \(TCP on enp1s0\)'
  check "and is not repeated" test "$(grep -c 'wrong interface' "$hosts_dir/advised")" = 0
}

hosts_up
hosts_link slow 100mbit 1
cp inputs/quickstart.yaml inputs/reid/small.yaml "$hosts_dir/alpha/"

if [[ $parts == *fingerprint* ]]; then check_fingerprint; fi
if [[ $parts =~ doctor|compression ]]; then check_slow_link; fi
if [[ $parts == *compression* ]]; then check_compression; fi
if [[ $parts == *doctor* ]]; then check_faster_link; fi

say "Results"
printf '%s\n' "${results[@]}"
echo "$((${#results[@]} - failures)) passed, $failures failed"
((failures == 0))
