#!/usr/bin/env bash
# Usage: tests/acceptance/many_lanes.sh [RANKS]...
# After scripts/build.sh. Trains a small model with 64 lanes and LARS on 1 rank, then on 24 and on 64,
# and fails unless the checkpoints are equal byte for byte. It needs about 4 GiB of memory.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/small_run.sh

counts=("$@")
((${#counts[@]} > 0)) || counts=(24 64)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
small_dataset data
small_recipe recipe.yaml 4 0 0

for ranks in 1 "${counts[@]}"; do
  start=$SECONDS
  mpirun --oversubscribe --bind-to none -np "$ranks" "$lockstep" train recipe.yaml --data data \
    --out "run-$ranks" --cache-dir cache --threads 1 --device cpu \
    --set batch=64 --set lanes=64 --set optimizer.kind=lars --set optimizer.lr=2 \
    --set optimizer.weight_decay=5e-5 --set schedule.kind=polynomial &>log || fail "$(<log)"
  cmp run-1/checkpoint.h5 "run-$ranks/checkpoint.h5" || fail "$("$lockstep" diff run-1 "run-$ranks")"
  echo "$ranks ranks: $(grep -o 'Fingerprint .*' log), in $((SECONDS - start)) s"
done
