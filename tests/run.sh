#!/usr/bin/env bash
# Usage: tests/run.sh [--peers]
# Sets up the host, builds with warnings as errors, and runs the tests. --peers adds the comparisons
# with PyTorch and other Python packages, which it installs under ~/.cache/lockstep (several GB).
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

case "$*" in
  '') peers=false ;;
  --peers) peers=true ;;
  *) usage tests/run.sh ;;
esac

set_up_host
scripts/build.sh -DLOCKSTEP_TESTS=ON -DLOCKSTEP_WERROR=ON

say "Testing"
ctest --test-dir build --parallel "$(job_count)" --output-on-failure --no-tests=error

if $peers; then
  if [[ -z ${LOCKSTEP_NO_INSTALL:-} ]]; then
    install_packages chromium chromium-driver || echo "The reports' tests may have no browser." >&2
  fi
  make_venv peers --requirement tests/peers/requirements.txt
  say "Comparing with peers"
  LOCKSTEP_BUILD=$PWD/build "$(venv_path peers)/bin/python" -m pytest -ra tests/peers
fi
