#!/usr/bin/env bash
# Usage: tests/acceptance/python_package.sh DATASET WORK [STEPS]
# Installs the last commit with pip into new environments in the new folder WORK: from a local git
# URL, and from a wheel that is built from a clone. The clone is then deleted. In each environment a
# notebook trains detect/small on DATASET, a detection dataset with JPEG images, and compares
# `predict` with the command's. mypy checks the installed package. STEPS is 800 unless given.
set -euo pipefail
data=$(realpath -m "${1:-.}")
work=$(realpath -m "${2:-.}")
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

if (($# < 2 || $# > 3)); then usage tests/acceptance/python_package.sh; fi
steps=${3:-800}
checkout=$PWD
export OMP_WAIT_POLICY=passive PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
CMAKE_BUILD_PARALLEL_LEVEL=$(job_count)
export CMAKE_BUILD_PARALLEL_LEVEL
# These are the compiler, folder and options of a developer's build, which a compiler cache may hold.
export SKBUILD_BUILD_DIR=build CMAKE_ARGS="-DLOCKSTEP_CUDA=OFF -DLOCKSTEP_WERROR=ON"

set_up_host
export CXX=${CXX:-c++}
mkdir "$work"
cd "$work"
for name in from-git from-wheel; do python3 -m venv "$name"; done

say "Building without two libraries"
hidden="-DCMAKE_DISABLE_FIND_PACKAGE_pugixml=ON -DCMAKE_DISABLE_FIND_PACKAGE_TIFF=ON"
if CMAKE_ARGS+=" $hidden" from-git/bin/pip install "git+file://$checkout" &>refusal.txt; then
  echo "pip did not notice." >&2
  exit 1
fi
grep 'apt install libpugixml-dev libtiff-dev$' refusal.txt

say "Installing from a git URL"
from-git/bin/pip install --quiet --no-compile "git+file://$checkout"

say "Installing from a wheel"
git clone --quiet "file://$checkout" clone
from-wheel/bin/pip wheel --quiet --no-deps ./clone
rm -rf clone
du -h lockstep-*.whl
from-wheel/bin/pip install --quiet --no-compile lockstep-*.whl

for name in from-git from-wheel; do
  say "A notebook $name"
  "$name/bin/pip" install --quiet --no-compile nbclient ipykernel pillow
  mkdir "$name/work"
  (
    cd "$name/work"
    export PATH=$work/$name/bin:$PATH
    lockstep --version
    python "$checkout/tests/acceptance/lib/notebook.py" "$data" "$steps"
  )
done
from-git/bin/lockstep diff from-git/work/run from-wheel/work/run

say "mypy"
from-wheel/bin/pip install --quiet --no-compile mypy pandas-stubs
from-wheel/bin/mypy --strict --package lockstep --exclude /share/ # The manual and its examples.
say "Both installations train and predict, to the same bits"
