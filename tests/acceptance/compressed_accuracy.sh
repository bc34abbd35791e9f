#!/usr/bin/env bash
# Usage: tests/acceptance/compressed_accuracy.sh MARKET_1501 [FOLDER]
# After scripts/build.sh. Trains inputs/reid/small.yaml on 2 ranks without compression and with
# PowerSGD, and fails if that costs more than 0.015 mAP. It takes about 40 CPU-minutes. Given a
# FOLDER, it keeps the runs there, and resumes them.
set -euo pipefail
data=${1:+$(realpath "$1")}
work=${2:+$(realpath -m "$2")}
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/small_run.sh
[[ -n $data ]] || usage tests/acceptance/compressed_accuracy.sh

if [[ -z $work ]]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
fi

declare -A map
for kind in none powersgd; do
  mpirun --oversubscribe --bind-to none -np 2 "$lockstep" train inputs/reid/small.yaml \
    --data "$data" --out "$work/$kind" --set checkpoint_every=250 --set gradients.compression="$kind"
  map[$kind]=$(grep -oP 'mAP \K[0-9.]+' "$work/$kind/log.txt" | tail -n 1)
done
echo "mAP: ${map[none]} uncompressed, ${map[powersgd]} with PowerSGD"
awk "BEGIN { exit !(${map[powersgd]} >= ${map[none]} - 0.015) }" || fail "PowerSGD costs too much"
