#!/usr/bin/env bash
# Usage: scripts/setup.sh
# Installs the Debian or Ubuntu packages that the build needs and the host lacks, with sudo unless
# run as root. CUDA, cuDNN and NCCL are not among them. LOCKSTEP_NO_INSTALL=1 skips this, for hosts
# whose libraries come from modules.
set -euo pipefail
source "$(dirname "$0")/common.sh"

if (($# > 0)); then usage scripts/setup.sh; fi
if [[ -n ${LOCKSTEP_NO_INSTALL:-} ]]; then exit; fi

packages=(
  g++ cmake ninja-build ca-certificates
  openmpi-bin libopenmpi-dev libhdf5-dev libdnnl-dev
  libboost-program-options-dev libfmt-dev libspdlog-dev libyaml-cpp-dev nlohmann-json3-dev
  libjpeg-dev libpng-dev zlib1g-dev libxxhash-dev librandom123-dev
  libopencv-imgproc-dev libpolyclipping-dev libpugixml-dev libonnx-dev libprotobuf-dev
  'libcurl4-openssl-dev|libcurl4-gnutls-dev' libgtest-dev libgmock-dev
)
install_packages "${packages[@]}" || echo "Going on, in case CMake finds them elsewhere." >&2
