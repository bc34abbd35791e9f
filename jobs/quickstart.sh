#!/usr/bin/env bash
# Usage: jobs/quickstart.sh
# Sets up the host, builds Lockstep, and trains on Fashion-MNIST on 1 rank and then on 2, on a GPU
# if there is one. It fails unless both runs end with the same bits. Without root or apt, it takes
# its libraries from conda-forge: see scripts/setup.sh.
set -euo pipefail
source "$(dirname "$0")/../scripts/common.sh"

if (($# > 0)); then usage jobs/quickstart.sh; fi

data=/usr/share/datasets/fashion-mnist
runs=outputs/quickstart

set_up_host
if [[ ! -d $data ]] && { [[ -n ${LOCKSTEP_NO_INSTALL:-} ]] || ! install_packages dataset-fashion-mnist; }; then
  data=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/fashion-mnist
  scripts/fetch.sh fashion-mnist "$data"
fi
# Without a GPU, CUDA would only double the wait. A build that has it keeps it.
options=()
if ! grep -qs '^CMAKE_CUDA_COMPILER:' build/CMakeCache.txt; then options=(-DLOCKSTEP_OTHER_GPUS=NONE); fi
scripts/build.sh "${options[@]}" lockstep

for ranks in 1 2; do
  say "Training with mpirun -np $ranks"
  # Open MPI would bind each rank, with all its threads, to one core. --restart, because runs left
  # by an earlier build would prove nothing about this one.
  mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$ranks" \
    build/lockstep train inputs/quickstart.yaml --data "$data" --out "$runs/ranks-$ranks" --restart
done

say "Comparing the two runs"
build/lockstep diff "$runs/ranks-1" "$runs/ranks-2"
