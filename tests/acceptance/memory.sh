#!/usr/bin/env bash
# Usage: tests/acceptance/memory.sh MARKET_1501
# For inputs/reid/bot-r50.yaml on the CPU: compares planned with measured memory on two ranks, then
# trains with 40% of the activation memory and compares time and result. It needs 6 GiB.
set -euo pipefail
data=$(realpath "${1:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if (($# != 1)); then usage tests/acceptance/memory.sh; fi
install_packages time jq hdf5-tools

program=${LOCKSTEP:-build/lockstep}
job=(inputs/reid/bot-r50.yaml --set model.weights=none --data "$data" --device cpu --threads 1)
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT

# Runs the program on two ranks; their peak resident sizes, in KiB, go to the file $1.
measured() {
  local sizes=$1
  shift
  mpirun --allow-run-as-root --oversubscribe --bind-to none -np 2 \
    /usr/bin/time --append --output "$sizes" --format %M "$program" "$@" >/dev/null
}

# Prints a figure, a jq expression, and fails unless it is at most the bound.
at_most() {
  echo "$1: $(jq -n "$2 * 1000 | round / 1000") (at most $3)"
  jq -en "$2 <= $3" >/dev/null
}

step_seconds() {
  h5dump -y -o /dev/stdout -O /dev/null -d /timing/step -c 1 "$runs/$1/results.h5" | tr -d ' \n'
}

plan=$("$program" plan "${job[@]}" --ranks 2 --json 2>/dev/null | jq '.shares[0]')
planned=$(jq '.peak_bytes / 1024 | round' <<<"$plan")
limit=$(jq '.state_bytes + .activation_bytes * 0.4 | floor' <<<"$plan")

measured "$runs/bench.kib" bench "${job[@]}" --warmup 0 --steps 1
sizes=$(jq -sc . "$runs/bench.kib")
echo "KiB planned: $planned; resident on each rank: $sizes"
at_most "measured over planned" "($sizes | max) / $planned" 1.1
at_most "planned over measured" "$planned / ($sizes | min)" 1.1
at_most "largest rank over smallest" "($sizes | max / min)" 1.02

measured "$runs/free.kib" train "${job[@]}" --stop-after 3 --out "$runs/free"
measured "$runs/tight.kib" train "${job[@]}" --stop-after 3 --out "$runs/tight" \
  --memory-limit "${limit}B"
grep -o 'To fit.*' "$runs/tight/log.txt"
echo "KiB resident, with rank 0 writing a checkpoint: $(jq -sc . "$runs/free.kib")," \
  "and with the limit $(jq -sc . "$runs/tight.kib")"
"$program" diff "$runs/free" "$runs/tight"
at_most "time with the limit over time without" "$(step_seconds tight) / $(step_seconds free)" 1.4
