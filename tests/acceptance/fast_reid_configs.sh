#!/usr/bin/env bash
# Usage: tests/acceptance/fast_reid_configs.sh FAST_REID_CHECKOUT [MARKET_1501]
# Plans every config in the checkout's configs/, which may be of master or of 94d85fe (June 2020).
# All must pass, but for 2020's ResNeSt, which is another network and must be refused by name. With
# MARKET_1501, fast-reid also dumps five configs with all its defaults filled in, and each dump must
# give the same recipe as its config; that needs a $PYTHON with yacs.
set -euo pipefail
checkout=$(realpath "${1:-.}")
data=$(realpath "${2:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
if (($# < 1 || $# > 2)); then usage tests/acceptance/fast_reid_configs.sh; fi

program=${LOCKSTEP:-build/lockstep}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# What a refusal must name, going by the config's path; nothing if it must pass.
unsupported() {
  if [[ $1 == *_S50.yml ]] && ! grep -q MAX_EPOCH "$checkout/fastreid/config/defaults.py"; then
    echo build_resnest_backbone
  fi
}

planned=0 refused=0 wrong=0
while IFS= read -r -u 3 config; do
  culprit=$(unsupported "$config")
  code=0
  "$program" plan "$checkout/configs/$config" --device cpu --threads 1 --memory-limit 64GiB \
    >/dev/null 2>"$scratch/error" || code=$?
  if [[ -z $culprit ]] && ((code == 0)); then
    planned=$((planned + 1))
  elif [[ -n $culprit ]] && ((code == 2)) && grep -q "$culprit.* is not supported" "$scratch/error"; then
    refused=$((refused + 1))
  else
    wrong=$((wrong + 1))
    echo "$config: exit $code: $(cat "$scratch/error")"
  fi
done 3< <(find "$checkout/configs" -name '*.yml' -printf '%P\n' | sort)
echo "$planned planned, $refused refused by name, $wrong wrong"
((planned > 0 && wrong == 0)) || exit 1
if (($# == 1)); then exit; fi

# Starts a run of a thin model, only for its recipe.yaml.
resolve() {
  "$program" train "$1" --data "$data" --out "$2" --device cpu --threads 1 --stop-after 0 \
    --set model.weights=none --set model.width=2 --set 'model.blocks=[1, 1, 2, 1]' >/dev/null
}

names=(bagtricks_R50 AGW_R50 sbs_R101-ibn mgn_R50-ibn)
if ((refused == 0)); then names+=(sbs_S50); fi
for name in "${names[@]}"; do
  config=$checkout/configs/Market1501/$name.yml
  PYTHONPATH=$checkout${PYTHONPATH:+:$PYTHONPATH} "${PYTHON:-python3}" -B -c '
import sys
from fastreid.config import get_cfg
settings = get_cfg()
settings.merge_from_file(sys.argv[1])
print(settings.dump())' "$config" >"$scratch/dump.yaml"
  resolve "$config" "$scratch/$name"
  resolve "$scratch/dump.yaml" "$scratch/$name-dump"
  diff "$scratch/$name/recipe.yaml" "$scratch/$name-dump/recipe.yaml"
  echo "$name: its dump gives the same recipe"
done
