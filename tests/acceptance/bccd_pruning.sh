#!/usr/bin/env bash
# Usage: tests/acceptance/bccd_pruning.sh BCCD yolo-fastest-1.1.weights WORK
# Fine-tunes Yolo-Fastest on BCCD, trains it sparse, prunes, fine-tunes and exports it, all in the
# folder WORK, where it resumes. Fails unless 70% of the parameters go for at most 0.02 of test AP50,
# the same request is refused without sparsity training, and OpenCV agrees with the export.
set -euo pipefail
data=$(realpath "${1:-.}")
weights=$(realpath "${2:-.}")
work=$(realpath "${3:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if (($# != 3)); then usage tests/acceptance/bccd_pruning.sh; fi

program=${LOCKSTEP:-build/lockstep}
recipe=inputs/detect/yolo-fastest-bccd.yaml
on_data=(--data "$data" --device cpu --threads 1)
request=(--ratio 0.7 --method slim --multiple 8 "${on_data[@]}")

"$program" train "$recipe" "${on_data[@]}" --out "$work/dense" --set model.weights="$weights"
"$program" train "$recipe" "${on_data[@]}" --out "$work/sparse" \
  --set model.weights="$work/dense/checkpoint.h5" --set steps=600 --set eval_every=0 \
  --set optimizer.lr=0.01 --set sparsity.mode=1 --set sparsity.strength=0.2

if "$program" prune "$work/dense/checkpoint.h5" "${request[@]}" --out "$work/ruined"; then
  echo "The model without sparsity training was not refused." >&2
  exit 1
fi
if [[ ! -d $work/pruned ]]; then
  "$program" prune "$work/sparse/checkpoint.h5" "${request[@]}" --out "$work/pruned"
fi
"$program" train "$work/pruned/recipe.yaml" "${on_data[@]}" --out "$work/tuned" \
  --set steps=400 --set optimizer.lr=0.003 --set distill.weight=1

for run in dense sparse pruned tuned; do
  "$program" eval "$work/$run/checkpoint.h5" "${on_data[@]}" --set eval.split=test \
    --out "$work/$run-test.h5"
done
"$program" export "$work/tuned/checkpoint.h5" --out "$work/tuned.weights"
PYTHONPATH=tests/peers "$(venv_path peers)/bin/python" tests/acceptance/lib/pruning_verdict.py "$work"
