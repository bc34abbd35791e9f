#!/usr/bin/env bash
# Usage: tests/acceptance/paddle_configs.sh CONFIGS_PPYOLO_FOLDER... [-- OPTION...]
# Runs `lockstep plan` on every config in those folders of PaddleDetection, of either age. Fails
# unless each is planned, or is refused with a message. Readers are parts of other configs.
set -euo pipefail
folders=()
while (($#)) && [[ $1 != -- ]]; do folders+=("$(realpath "$1")") && shift; done
if (($#)); then shift; fi
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if ((${#folders[@]} == 0)); then usage tests/acceptance/paddle_configs.sh; fi

program=${LOCKSTEP:-build/lockstep}
planned=0 refused=0
for folder in "${folders[@]}"; do
  for config in "$folder"/*.yml; do
    [[ $config != *_reader.yml ]] || continue
    code=0
    output=$("$program" plan "$config" --device cpu "$@" 2>&1) || code=$?
    case $code in
      0) planned=$((planned + 1)) verdict=$(grep 'parameters, for' <<<"$output") ;;
      2) refused=$((refused + 1)) verdict="refused: ${output##*lockstep: }" ;;
      *) echo "$config: $output" && exit 1 ;;
    esac
    printf '%-38s %s\n' "$(basename "$config")" "$verdict"
  done
done
echo "$planned planned, $refused refused."
((planned > 0))
