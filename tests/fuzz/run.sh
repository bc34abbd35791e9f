#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh SECONDS [TARGET]...
# Fuzzes the targets, or all, for that long each, after `cmake --preset fuzz` and
# `cmake --build --preset fuzz`. LOCKSTEP_BUILD names another tree than build-fuzz. Each target's
# corpus, log and failing inputs are kept in the tree's fuzzing/, and the next run goes on from them.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"

[[ ${1:-} =~ ^[1-9][0-9]*$ ]] || usage tests/fuzz/run.sh
seconds=$1
shift
build=${LOCKSTEP_BUILD:-build-fuzz}
fuzzer=$build/tests/fuzz/fuzzer
work=$build/fuzzing
export UBSAN_OPTIONS=print_stacktrace=1
export TMPDIR=${TMPDIR:-/dev/shm}

# dictionary FILE...: their short string literals.
dictionary() {
  cat tests/fuzz/common.dict
  { grep -ohE '"[[:alnum:]_.#=:-]{2,32}"' "$@" || true; } | sort -u
}

# functions LOG FILE...: how many of their functions were reached, and how many there are.
functions() {
  printf '/%s:\n' "${@:2}" | { grep -Ff - "$1" || true; } |
    awk '/^COVERED_FUNC/ { reached++ } /COVERED_FUNC/ { all++ } END { print reached + 0 "/" all + 0 }'
}

# figure NAME LOG: the last value that libFuzzer printed for it.
figure() {
  grep -oE "$1: +[0-9]+" "$2" | tail -n 1 | grep -oE '[0-9]+$' || true
}

declare -A sources
while read -r name pattern; do sources[$name]=$pattern; done < <("$fuzzer" --list)
if (($# == 0)); then mapfile -t names < <(printf '%s\n' "${!sources[@]}" | sort); else names=("$@"); fi
"$fuzzer" --seeds="$work/corpus"

status=0
printf '%-18s %10s %7s %10s  %s\n' target inputs edges functions result
for name in "${names[@]}"; do
  log=$work/$name.log
  result=ok
  mapfile -t files < <(eval "ls src/${sources[$name]:?is no target}")
  dictionary "${files[@]}" >"$work/$name.dict"
  # A few compressed bytes may rightly stand for an image of the largest size that is read.
  if [[ $name =~ ^(webp|tiff)$ ]]; then megabytes=1100; else megabytes=256; fi
  if ! "$fuzzer" --target="$name" -dict="$work/$name.dict" -artifact_prefix="$work/$name-" \
    -max_total_time="$seconds" -max_len=8192 -timeout=20 -malloc_limit_mb=$megabytes \
    -print_funcs=0 -print_coverage=1 -print_final_stats=1 "$work/corpus/$name" &>"$log"; then
    result="FAILED: see $log"
    status=1
  fi
  printf '%-18s %10s %7s %10s  %s\n' "$name" "$(figure executed_units "$log")" \
    "$(figure cov "$log")" "$(functions "$log" "${files[@]}")" "$result"
done
exit $status
