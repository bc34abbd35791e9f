#!/usr/bin/env bash
# Usage: tests/acceptance/market_promise.sh MARKET_1501
# Trains inputs/reid/small.yaml for 20 steps and evaluates it on 1, 2, 3, 4 and 8 ranks, on two
# threads, and stopped at step 7 on 2 ranks and resumed on 3. Fails unless all are identical.
set -euo pipefail
data=$(realpath "${1:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if (($# != 1)); then usage tests/acceptance/market_promise.sh; fi

program=${LOCKSTEP:-build/lockstep}
runs=$(mktemp -d)
trap 'rm -rf "$runs"' EXIT

train() {
  local name=$1 ranks=$2 threads=$3
  shift 3
  mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$ranks" "$program" train \
    inputs/reid/small.yaml --set steps=20 --data "$data" --out "$runs/$name" --device cpu \
    --threads "$threads" "$@" >/dev/null
}

train ranks-1 1 1
for ranks in 2 3 4 8; do
  train "ranks-$ranks" "$ranks" 1
  "$program" diff "$runs/ranks-1" "$runs/ranks-$ranks"
done
train threads-2 1 2
"$program" diff "$runs/ranks-1" "$runs/threads-2"
train resumed 2 1 --stop-after 7
train resumed 3 1
"$program" diff "$runs/ranks-1" "$runs/resumed"
