#!/usr/bin/env bash
# Usage: tests/sanitize.sh
# Builds the tests of io, config and data and the fuzz seeds in build-readers/, with the address,
# leak and undefined-behaviour sanitizers, and runs them. It installs Clang first.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

if (($# > 0)); then usage tests/sanitize.sh; fi
rm -f build-readers/ctest.xml
set_up_host
# LLVM's symbolizer names the frames of a report, by which leaks.supp knows Open MPI's.
if [[ -z ${LOCKSTEP_NO_INSTALL:-} ]]; then install_packages clang-22 libclang-rt-22-dev llvm-22; fi

say "Building in build-readers/"
cmake --preset readers
cmake --build --preset readers --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}"

say "Testing with the sanitizers"
run_ctest build-readers --preset readers
