#!/usr/bin/env bash
# Usage: tests/acceptance/cold_loading.sh [IMAGES [THREADS]]
# Loads from shards of IMAGES ImageNet-sized JPEGs (10000: 1.1 GB), once with all of them in the page
# cache, and once with at most a tenth. Fails if that costs over 15% of the rate, or if the
# program's memory grows with the shards. Needs an idle machine, and TMPDIR on a disk.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

if (($# > 2)); then usage tests/acceptance/cold_loading.sh; fi

make_venv peers numpy pillow
folder=$(mktemp -d "${TMPDIR:-/var/tmp}/lockstep-cold.XXXXXX")
trap 'rm -rf "$folder"' EXIT
"$(venv_path peers)/bin/python" tests/acceptance/lib/cold_loading.py \
  build/lockstep "$folder" "${1:-10000}" "${2:-1}"
