#!/usr/bin/env bash
# Usage: scripts/build.sh [-DOPTION=VALUE]... [TARGET]...
# Sets up the host, then configures and builds in build/: with CUDA if the toolkit, cuDNN and NCCL
# are there, unless -DLOCKSTEP_CUDA=ON or OFF says otherwise. Options are remembered, but for
# -DLOCKSTEP_OTHER_GPUS, by which the quick start and the tests shorten their builds.
set -euo pipefail
source "$(dirname "$0")/common.sh"

options=(-DLOCKSTEP_OTHER_GPUS=ALL)
targets=()
for argument in "$@"; do
  case $argument in
    -D*) options+=("$argument") ;;
    -*) usage scripts/build.sh ;;
    *) targets+=("$argument") ;;
  esac
done

set_up_host

say "Building in build/"
if [[ ! -f build/CMakeCache.txt ]] && command -v ninja >/dev/null; then options+=(-G Ninja); fi
cmake -S . -B build "${options[@]}"
cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" --target "${targets[@]:-all}"
