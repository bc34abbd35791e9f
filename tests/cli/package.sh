#!/usr/bin/env bash
# Usage: tests/cli/package.sh CMAKE BUILD MPIRUN [OPTION OF CMAKE FOR THE CONSUMER]...
# Installs the build, moves the result, and uses it from elsewhere: its recipes, its job scripts, its
# completion, and its library from another CMake project, which extends it.
set -euo pipefail
tests=$(realpath "$(dirname "$0")/..")
# shellcheck source=tests/cli/common.sh
source "$tests/cli/common.sh"

cmake=$1
build=$(realpath "$2")
mpirun=$3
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
  expect 0 "" "$cmake" --build consumer --parallel 2
  expect 0 "Done" consumer/consumer recipe.yaml images theirs
  expect 0 "Done" lockstep train recipe.yaml --data images --out ours --threads 1
  expect 0 "" lockstep diff ours theirs
}

# on RANKS PROGRAM RUN OPTION...: trains the example's own task, backbone, loss and op.
on() {
  expect 0 "Done" "$mpirun" --allow-run-as-root --oversubscribe --bind-to none -np "$1" "$2" train \
    "$share/../doc/lockstep/examples/extension/recipe.yaml" --data images --out "$3" --threads 1 \
    batch=8 'image.size=[8, 8]' "${@:4}"
}

check_extension() {
  local brier=consumer/extension/brier
  on 1 $brier one steps=60
  on 3 $brier three steps=60
  expect 0 "" $brier diff one three
  expect 0 "top1 1.0000" $brier eval one --data images --out scored
  expect 0 "model.depth" $brier keys brier
  expect 0 "parameters" $brier plan detect/ppyolo-r18 model.backbone=plain model.family=ppyolo
  expect 2 "task is 'brier'" lockstep eval one --data images --out refused

  # Its own code is part of the build that a run's bits depend on.
  cp $brier rebuilt
  echo >>rebuilt
  expect 0 "stopped" $brier train one/recipe.yaml --data images --out resumed --stop-after 30
  expect 0 "not exact" ./rebuilt train one/recipe.yaml --data images --out resumed --threads 1

  if [[ -x consumer/brier-sim ]]; then
    CUDA_VISIBLE_DEVICES=0 on 1 consumer/brier-sim gpu-one steps=3 --device cuda
    CUDA_VISIBLE_DEVICES=0 on 3 consumer/brier-sim gpu-three steps=3 --device cuda
    expect 0 "" $brier diff gpu-one gpu-three
  fi
}

check_recipes
check_completion
check_job_script
check_library "${@:4}"
check_extension
