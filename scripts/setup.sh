#!/usr/bin/env bash
# Usage: scripts/setup.sh
# Installs the Debian or Ubuntu packages that the build needs and the host lacks, with sudo unless
# run as root. Without root or apt, it creates environment.yml with micromamba, mamba or conda, and
# links it as build/conda for the other scripts. CUDA, cuDNN and NCCL are left to you.
#   LOCKSTEP_CONDA=1       takes the conda environment even so
#   LOCKSTEP_NO_INSTALL=1  installs nothing, for hosts whose libraries come from modules
set -euo pipefail
source "$(dirname "$0")/common.sh"

if (($# > 0)); then usage scripts/setup.sh; fi
if [[ -n ${LOCKSTEP_NO_INSTALL:-} ]]; then exit; fi

set_up_apt() {
  local libraries
  mapfile -t libraries < <(grep -v '^#' packaging/debian-libraries.txt)
  install_packages g++ cmake ninja-build ccache ca-certificates openmpi-bin "${libraries[@]}" \
    libboost-program-options-dev libgtest-dev libgmock-dev fonts-noto-core fonts-noto-cjk
}

# Conda's own `conda` is a shell function, which a script does not inherit.
conda_program() {
  type -P micromamba || type -P "${MAMBA_EXE:-mamba}" || type -P "${CONDA_EXE:-conda}"
}

set_up_conda() {
  local prefix conda
  # A changed environment.yml gets a new folder, since installed programs still load the old one.
  prefix=$(venv_path "conda-$(sha256sum environment.yml | cut -c 1-8)")
  if [[ ! -f $prefix/.complete ]]; then
    if ! conda=$(conda_program); then
      echo "There is no micromamba, mamba or conda for environment.yml. See docs/install.md." >&2
      exit 1
    fi
    say "Creating $prefix from environment.yml"
    rm -rf "$prefix"
    "$conda" env create --yes --quiet --prefix "$prefix" --file environment.yml
    touch "$prefix/.complete"
  fi
  if [[ ! build/conda -ef $prefix ]]; then
    mkdir -p build
    rm -f build/CMakeCache.txt # It remembers another compiler.
    ln -sfn "$prefix" build/conda
  fi
  use_conda_environment
  scripts/fetch.sh clipper "$LOCKSTEP_CLIPPER_SOURCE"
}

if [[ -n ${LOCKSTEP_CONDA:-} || -L build/conda ]]; then
  set_up_conda
elif ! set_up_apt; then
  if conda_program >/dev/null; then
    set_up_conda
  else
    echo "Going on, in case CMake finds them elsewhere. If not, install micromamba (it needs no" \
      "root) and run this again: see docs/install.md." >&2
  fi
fi
