# shellcheck shell=bash
# What the scripts share. Sourcing it changes to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

say() {
  printf '\n== %s\n' "$*"
}

# Prints the usage lines of a script's opening comment, and exits as for bad input.
usage() {
  sed -n 's/^# \{0,1\}//; 2,/^set /{/^set /!p}' "$1" >&2
  exit 2
}

# Whether a package, or one of the alternatives in "a|b", is installed.
is_installed() {
  local alternatives states
  IFS='|' read -ra alternatives <<<"$1"
  states=$(dpkg-query --show --showformat='${db:Status-Status}\n' "${alternatives[@]}" 2>/dev/null) || true
  grep -qx installed <<<"$states"
}

# It avoids asking for a password in vain, which sudo would report to the administrators.
can_use_apt() {
  command -v apt-get >/dev/null || return
  ((EUID == 0)) || [[ " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]] || sudo -n true 2>/dev/null
}

apt_get() {
  local sudo=()
  if ((EUID != 0)); then sudo=(sudo); fi
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -q "$@"
}

# Installs the Debian or Ubuntu packages that are missing, and fails if it cannot.
install_packages() {
  local package missing=()
  for package in "$@"; do
    if ! is_installed "$package"; then missing+=("${package%%|*}"); fi
  done
  if ((${#missing[@]} == 0)); then return; fi

  if can_use_apt; then
    say "Installing ${missing[*]}"
    # One unreachable source makes the update fail, though the others may have all that is needed.
    apt_get update || true
    if apt_get install --yes --no-install-recommends --no-remove "${missing[@]}"; then return; fi
  fi
  echo "Could not install these Debian packages: ${missing[*]}" >&2
  return 1
}

# Prints the folder of the Python or conda environment with this name.
venv_path() {
  echo "${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/$1"
}

# make_venv NAME PIP_ARGUMENT...: creates the environment if need be, and installs what it lacks.
make_venv() {
  local venv
  venv=$(venv_path "$1")
  shift
  if ! "$venv/bin/python" -m pip --version &>/dev/null; then
    say "Creating $venv"
    python3 -c 'import ensurepip' &>/dev/null || install_packages python3 python3-venv
    python3 -m venv --clear "$venv"
  fi
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# One for each core, as far as there are 2 GiB of memory for each.
job_count() {
  local cores by_memory
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  by_memory=$(awk '/^MemAvailable:/ { print int($2 / 2097152) }' /proc/meminfo)
  echo $((by_memory < 1 ? 1 : by_memory < cores ? by_memory : cores))
}

# Puts first the conda environment that scripts/setup.sh has chosen, if it has.
use_conda_environment() {
  local prefix
  prefix=$(realpath --quiet -e build/conda) || return 0
  if [[ $PATH == "$prefix/bin:"* && ${CXX:-} == "$prefix/bin/c++" ]]; then return; fi
  export PATH=$prefix/bin:$PATH CC=$prefix/bin/cc CXX=$prefix/bin/c++ \
    CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH} \
    LOCKSTEP_CLIPPER_SOURCE=$prefix/src/clipper
}
use_conda_environment

set_up_host() {
  scripts/setup.sh
  use_conda_environment
}

# Installs the headers of CUTLASS, one of whose kernels tests the simulated GPU, and names them in
# CUTLASS_ROOT. It does nothing on a host without CUDA.
set_up_cutlass() {
  if [[ -n ${CUTLASS_ROOT:-}${LOCKSTEP_NO_INSTALL:-} ]]; then return; fi
  command -v nvcc >/dev/null || [[ -x ${CUDAToolkit_ROOT:-/usr/local/cuda}/bin/nvcc ]] || return 0
  make_venv cutlass --no-deps nvidia-cutlass==4.2.0.0 || return
  CUTLASS_ROOT=$(echo "$(venv_path cutlass)"/lib/python*/site-packages/cutlass_library/source)
  export CUTLASS_ROOT
}

# run_ctest TREE [OPTION]...: leaves TREE/ctest.xml, with the output that tests/check_skips.py reads.
run_ctest() {
  GTEST_COLOR=no ctest --test-dir "$1" --parallel "$(job_count)" --output-on-failure --no-tests=error \
    --output-junit "$PWD/$1/ctest.xml" --test-output-size-passed 1000000 "${@:2}"
}
