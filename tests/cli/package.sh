#!/usr/bin/env bash
# Usage: tests/cli/package.sh CMAKE BUILD [OPTION OF CMAKE FOR THE CONSUMER]...
# Installs the build, moves the result, and uses it from elsewhere: its recipes, its job scripts, its
# completion, and its library from another CMake project.
set -euo pipefail
tests=$(realpath "$(dirname "$0")/..")
# shellcheck source=tests/cli/common.sh
source "$tests/cli/common.sh"

cmake=$1
build=$(realpath "$2")
folder=$(realpath "$(mktemp -d)")
trap 'rm -rf "$folder"' EXIT
cd "$folder"
export XDG_CACHE_HOME=$folder/cache HF_HUB_OFFLINE=1 CUDA_VISIBLE_DEVICES='' OMP_WAIT_POLICY=passive
unset LOCKSTEP

"$cmake" --install "$build" --prefix "$folder/first" >/dev/null
prefix="$folder/new place"
mv first "$prefix"
share=$prefix/share/lockstep
PATH=$prefix/bin:$PATH
write_tiny_task

check_recipes() {
  local train=(lockstep train quickstart --data images --out quickstart --threads 1 steps=2 batch=8)
  expect 0 "Recipes: $share/inputs" lockstep --version
  expect 0 "oneDNN" lockstep --version
  expect 0 "The recipe is $(realpath "$tests/../inputs")/quickstart.yaml" \
    "$build/lockstep" plan inputs/quickstart.yaml batch=8
  expect 0 "The recipe is $share/inputs/quickstart.yaml" "${train[@]}" --stop-after 1
  expect 0 "Resuming after step 1" "${train[@]}"
  expect 2 "Did you mean reid/small?" lockstep plan reid/smal
  expect 2 "detect/yolov4-tiny, " lockstep plan nothing

  expect 0 "needs no download" lockstep download reid/small.yaml
  mkdir reid
  echo 'task: mine' >reid/small.yaml
  expect 2 "task is 'mine'" lockstep download reid/small.yaml
}

# offers WORD...: what Tab offers for the last word, between bars.
offers() {
  COMP_WORDS=(lockstep "$@")
  COMP_CWORD=$#
  _lockstep lockstep "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
  local IFS='|'
  echo "|${COMPREPLY[*]}|"
}

check_completion() {
  touch "$share/inputs/odd \$(touch oops)'.yaml"
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/lockstep" lockstep
  expect 0 "|train|" offers tr
  expect 0 "|--version|" offers --v
  expect 0 "|--stop-after|" offers train quickstart --sto
  expect 0 "|cpu|cuda|" offers eval run --device c
  expect 0 "|reid/small|" offers train reid/sm
  expect 0 "|recipe.yaml|" offers train rec
  expect 0 "|detect|" offers keys d
  expect 0 "||" offers train quickstart --data ''
  expect 0 "|odd \$(touch oops)'|" offers train od
  expect 1 "" test -e oops
  expect 2 "SHELL must be bash" lockstep completion csh
}

check_job_script() {
  SEEDS=1 expect 0 "Time to 0.1" "$share/jobs/benchmark.sh" recipe.yaml images timed 0.1 --threads 1 \
    --set steps=100
}

check_library() {
  expect 0 "" "$cmake" -S "$tests/consumer" -B consumer -DLockstep_ROOT="$prefix" "$@"
  expect 0 "" "$cmake" --build consumer
  expect 0 "Done" consumer/consumer recipe.yaml images theirs
  expect 0 "Done" lockstep train recipe.yaml --data images --out ours --threads 1
  expect 0 "" lockstep diff ours theirs
}

check_recipes
check_completion
check_job_script
check_library "${@:3}"
