#!/usr/bin/env bash
# Usage: scripts/lint.sh [FILE]...
# Checks the files (relative to the top of the checkout), or all code, with clang-format,
# clang-tidy, shellcheck, ruff and mypy, and installs those first. Every warning is an error.
# A header is tidied through the sources that include it.
set -euo pipefail
source "$(dirname "$0")/common.sh"

# Versions differ in what they accept, so all hosts use this one: apt's, or else PyPI's build of it.
llvm=22
tools=$(venv_path lint)/bin
trees=build/lint
failed=()

install_tools() {
  set_up_host
  command -v shellcheck >/dev/null || install_packages shellcheck
  install_packages python3-dev || echo "Going on, in case Python has its headers anyway." >&2
  make_venv lint ruff==0.17.8 mypy==2.5.0 'nanobind>=3.1,<4' numpy
  clang_format=clang-format-$llvm
  clang_tidy=clang-tidy-$llvm
  if ! hash "$clang_format" "$clang_tidy" 2>/dev/null &&
    ! install_packages "$clang_format" "$clang_tidy"; then
    say "Taking clang-format and clang-tidy $llvm from PyPI instead"
    make_venv lint "clang-format==$llvm.*" "clang-tidy==$llvm.*"
    clang_format=$tools/clang-format
    clang_tidy=$tools/clang-tidy
  fi
}

# check NAME PATTERN COMMAND...: runs the command on the files that match, if there are any.
check() {
  local name=$1 pattern=$2 file matches=()
  shift 2
  for file in "${files[@]}"; do
    if [[ $file =~ $pattern ]]; then matches+=("$file"); fi
  done
  if ((${#matches[@]} == 0)); then return; fi
  say "$name"
  "$@" "${matches[@]}" || failed+=("$name")
}

# compiled_in TREE: prints "SOURCE UNIT" for each C++ source that the tree compiles. The unit is
# the source's group, or else the source itself.
compiled_in() {
  local unit top
  sed -n 's/^ *"file": "\(.*\.cpp\)",\{0,1\}$/\1/p' "$1/compile_commands.json" | sort -u |
    while read -r unit; do
      unit=${unit#"$PWD"/}
      if [[ $unit != *_group.cpp ]]; then
        echo "$unit $unit"
        continue
      fi
      top=${unit#"$1"/}
      sed "s|#include \"\(.*\)\"|${top%%/*}/\1 $unit|" "$unit"
    done
}

# For the kernels that have no form in plain C++.
tidy_as_cuda() {
  "$clang_tidy" --quiet "$1" -- -x cuda --cuda-host-only -nocudalib -Wno-unknown-cuda-version \
    --cuda-path="$(dirname "$(realpath "$(command -v nvcc)")")/.." -std=c++20 -fopenmp \
    -idirafter "$trees/include" -Iinclude -Isrc/include -Isrc
}

# clang-tidy cannot read nvcc's commands, so it gets trees of its own, which are configured and never
# built: one without CUDA, and one for the sources that only a build with CUDA has. Most of its time
# goes to headers, so it takes the sources in their groups.
tidy() {
  local cuda tree source unit status=0
  local -A left units
  for source in "$@"; do left[$source]=1; done
  # Clang's own omp.h is in a package that conflicts with other versions of itself.
  mkdir -p "$trees/include"
  ln -sf "$(g++ -print-file-name=include/omp.h)" "$trees/include/"

  for cuda in OFF AUTO; do
    if ((${#left[@]} == 0)); then break; fi
    tree=$trees/cuda-${cuda,,}
    cmake -S . -B "$tree" -G Ninja -DLOCKSTEP_CUDA=$cuda -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON \
      -DLOCKSTEP_PYTHON=ON -DPython_EXECUTABLE="$tools/python" >/dev/null || return
    units=()
    while read -r source unit; do
      if [[ -n ${left[$source]:-} ]]; then units[$unit]=1; fi
      unset 'left[$source]'
    done < <(compiled_in "$tree")
    if ((${#units[@]} == 0)); then continue; fi
    printf '%s\0' "${!units[@]}" | xargs -0 -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" \
      "$clang_tidy" -p "$tree" --quiet --extra-arg="-idirafter$PWD/$trees/include" || status=1
  done
  for source in "${!left[@]}"; do
    if [[ $source == */cuda/kernels/* ]] && hash nvcc 2>/dev/null; then
      tidy_as_cuda "$source" || status=1
    else
      echo "$source is not built on this host, so it is left out."
    fi
  done
  return "$status"
}

mypy_outside_tests() {
  local sources
  mapfile -t sources < <(printf '%s\n' "$@" | grep -v '^tests/')
  if ((${#sources[@]} == 0)); then
    echo "There is no Python outside tests/."
  else
    "$tools/mypy" "${sources[@]}"
  fi
}

files=("${@#./}")
for file in "${files[@]}"; do
  if [[ ! -f $file ]]; then
    echo "There is no file $file." >&2
    usage scripts/lint.sh
  fi
done
if ((${#files[@]} == 0)); then
  mapfile -t files < <(find . \( -path './build*' -o -path ./outputs -o -name '.?*' ! -name .ci \) \
    -prune -o -type f -printf '%P\n' | sort)
fi

install_tools
check clang-format '\.(cpp|hpp|cu|cuh)$' "$clang_format" --dry-run --Werror
check "private names" '^(src/.*|tests/.*_test)\.cpp$' scripts/private_names.sh
check "private headers" '^(src|include)/.*\.[ch]pp$' scripts/private_headers.sh
check shellcheck '(\.sh|^\.ci/run)$' shellcheck
check "ruff format" '\.pyi?$' "$tools/ruff" format --diff
check "ruff check" '\.pyi?$' "$tools/ruff" check
check mypy '\.pyi?$' mypy_outside_tests
check clang-tidy '\.cpp$' tidy

if ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
say "All checks passed"
