# shellcheck shell=bash disable=SC2154  # Its variables are those of gpu_check.sh.
# The stages `tests` and `promise`.

test_programs=(device_test graph_test nn_test tasks_test run_test)

# cuda_tests PROGRAM [LAUNCHER...]. GoogleTest passes when its filter matches nothing.
cuda_tests() (
  local program
  program=$(find_program "$1")
  shift
  if [[ $(limited "$program" --gtest_list_tests --gtest_filter='*Cuda*') != *Cuda* ]]; then
    echo "$program is missing, or has no CUDA tests"
    return 1
  fi
  cd "$root" || return
  "${@:-limited}" "$program" --gtest_filter='*Cuda*' --gtest_color=no --gtest_brief=1
)

stage_tests() {
  local program ranks
  for program in "${test_programs[@]}"; do check "$program" cuda_tests "$program"; done
  for ranks in 1 2; do
    check "comm_mpi_test on $ranks" cuda_tests comm_mpi_test on_ranks "$ranks"
  done
}

# train RUN RANKS [OPTION]..., for the model that keeps_promise has come to.
train() {
  on_ranks "$2" "$lockstep" train "$root/$recipe" --data "$out/$data" --out "$out/$name-$1" \
    "${common[@]}" "${settings[@]}" --set "steps=$steps" "${@:3}"
}

same_on() {
  train "on-$1" "$1" --restart && "$lockstep" diff "$out/$name-first" "$out/$name-on-$1"
}

same_after_resuming() {
  train resumed 2 --restart --stop-after "$stop_step" && train resumed 3 &&
    "$lockstep" diff "$out/$name-first" "$out/$name-resumed"
}

# keeps_promise LINE [resuming]
keeps_promise() {
  local ranks before=$((failures + unfinished))
  read_model "$1"
  [[ $data != - && ($data != icdar || -n $icdar) ]] || return 0
  need_data "$data"
  check "$name: $steps steps and an evaluation on 1 rank" train first 1 --restart
  ((failures + unfinished == before)) || return 0
  for ranks in ${rank_counts//,/ }; do check "$name: same bits on $ranks ranks" same_on "$ranks"; done
  [[ -n ${2:-} ]] || return 0
  check "$name: same bits when stopped at $stop_step on 2 ranks and resumed on 3" same_after_resuming
}

stage_promise() {
  local model
  for model in "${models[@]}"; do keeps_promise "$model" resuming; done
}

# The first model in full, and then whether each of the others agrees on two ranks.
part_correctness() {
  local model steps=6 stop_step=3 rank_counts=${given_ranks:-2 3}
  if $rehearsal; then steps=4 stop_step=2; fi
  stage_tests
  keeps_promise "${models[0]}" resuming
  rank_counts=${given_ranks:-2}
  for model in "${models[@]:1}"; do keeps_promise "$model"; done
}
