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
  make_venv lint ruff==0.17.8 mypy==2.5.0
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

# tidy TREE CUDA FILE...: clang-tidy cannot read nvcc's commands, so it gets trees of its own, which
# are configured and never built. Sources that the tree does not compile are named and left out.
tidy() {
  local tree=$trees/$1 cuda=$2 file sources=()
  shift 2
  cmake -S . -B "$tree" -G Ninja -DLOCKSTEP_CUDA="$cuda" -DLOCKSTEP_UNITY=OFF >/dev/null || return
  for file in "$@"; do
    if grep -qF "/$file\"" "$tree/compile_commands.json"; then
      sources+=("$file")
    else
      echo "$file is not built on this host, so it is left out."
    fi
  done
  if ((${#sources[@]} == 0)); then return; fi

  # Clang's own omp.h is in a package that conflicts with other versions of itself.
  mkdir -p "$trees/include"
  ln -sf "$(g++ -print-file-name=include/omp.h)" "$trees/include/"
  printf '%s\0' "${sources[@]}" | xargs -0 -n 1 -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" \
    "$clang_tidy" -p "$tree" --quiet --extra-arg="-idirafter$PWD/$trees/include"
}

tidy_for_cpu() {
  local sources
  mapfile -t sources < <(printf '%s\n' "$@" | grep -v /cuda/)
  tidy cpu OFF "${sources[@]}"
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
check shellcheck '(\.sh|^\.ci/run)$' shellcheck
check "ruff format" '\.py$' "$tools/ruff" format --diff
check "ruff check" '\.py$' "$tools/ruff" check
check mypy '\.py$' mypy_outside_tests
check clang-tidy '\.cpp$' tidy_for_cpu
check "clang-tidy with CUDA" '/cuda/.*\.cpp$' tidy cuda AUTO

if ((${#failed[@]} > 0)); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
say "All checks passed"
