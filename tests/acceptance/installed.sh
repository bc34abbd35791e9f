#!/usr/bin/env bash
# Usage: tests/acceptance/installed.sh FASHION_MNIST WORK [STEPS]
# Clones the last commit from a local git URL into the new folder WORK and builds it. It installs
# that with `cmake --install` and unpacks its .deb, deletes the clone, and then runs the quick start's
# training with each, from elsewhere, on 1 rank and on 2. All four runs must have the same bits.
# STEPS is 50 unless given; the quick start takes 700.
set -euo pipefail
data=$(realpath -m "${1:-.}")
work=$(realpath -m "${2:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

if (($# < 2 || $# > 3)); then usage tests/acceptance/installed.sh; fi
steps=${3:-50}
export OMP_WAIT_POLICY=passive

install_packages dpkg-dev file
mkdir "$work"
git clone --quiet "file://$PWD" "$work/clone"
cd "$work"
clone/scripts/build.sh -DLOCKSTEP_CUDA=OFF -DLOCKSTEP_TESTS=OFF -DLOCKSTEP_WERROR=ON lockstep

say "Installing"
cmake --install clone/build --prefix "$work/from-clone" >/dev/null
cpack --config clone/build/CPackConfig.cmake -B packages
dpkg-deb --field packages/lockstep_*.deb Package Version Installed-Size Depends
apt-get install --simulate --quiet=2 ./packages/*.deb
dpkg-deb --extract packages/lockstep_*.deb from-deb
rm -rf clone

mkdir runs
cd runs
for install in from-clone from-deb/usr; do
  lockstep=$work/$install/bin/lockstep
  "$lockstep" --version
  for ranks in 1 2; do
    say "Training $install with mpirun -np $ranks"
    run=${install%/usr}-$ranks
    mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$ranks" \
      "$lockstep" train quickstart --data "$data" --out "$run" --set "steps=$steps" \
      --threads 1 --cache-dir cache
    "$lockstep" diff from-clone-1 "$run"
  done
done
say "Both installations train, to the same bits"
