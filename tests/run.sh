#!/usr/bin/env bash
# Usage: tests/run.sh [--peers] [-DOPTION=VALUE]...
# Sets up the host, builds, and runs the tests: wherever nvcc is, those of CUDA too, on a simulated
# GPU. --peers adds Lockstep's Python package, and the comparisons with PyTorch and other packages,
# which it installs under ~/.cache/lockstep (several GB). The other options are CMake's.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

peers=false
options=(-DLOCKSTEP_TESTS=ON -DLOCKSTEP_OTHER_GPUS=TESTED -DLOCKSTEP_PYTHON=OFF)
for argument in "$@"; do
  case $argument in
    --peers) peers=true ;;
    -D*) options+=("$argument") ;;
    *) usage tests/run.sh ;;
  esac
done

set_up_host
set_up_cutlass || echo "The test that needs CUTLASS will be skipped." >&2
if $peers; then
  if [[ -z ${LOCKSTEP_NO_INSTALL:-} ]]; then
    install_packages chromium chromium-driver || echo "The reports' tests may have no browser." >&2
    install_packages python3-dev || echo "Going on, in case Python has its headers anyway." >&2
  fi
  make_venv peers --requirement tests/peers/requirements.txt
  options+=(-DLOCKSTEP_PYTHON=ON -DPython_EXECUTABLE="$(venv_path peers)/bin/python")
fi
scripts/build.sh "${options[@]}"

say "Testing"
rm -f build/{ctest,peers}.xml
run_ctest build

if $peers; then
  say "Comparing with peers"
  LOCKSTEP_BUILD=$PWD/build "$(venv_path peers)/bin/python" -m pytest -ra tests/peers \
    --junitxml build/peers.xml
fi
