#!/usr/bin/env bash
# Checks Lockstep on a GPU host: every op against the CPU, the same bits on 1 to 8 ranks, and the
# time of a step beside PyTorch's. One GPU is enough; ranks then share it.
#
#   bench/gpu_check.sh [OPTION]... [tests] [promise] [bench]     default: all three
#
#   --market DIR    train on this Market-1501 folder. Default: a small generated one
#   --ranks LIST    compare these rank counts with one rank. Default: "2 3 4 8"
#   --modes LIST    PyTorch's modes, as in pytorch_peer.py. Default: graph
#   --out DIR       keep runs and logs in this new folder. Default: one under outputs/
#   --device cpu    rehearse at a small size, without a GPU
#
# Programs come from build/ (or $LOCKSTEP_BUILD), or else from PATH; Python is $PYTHON or python3.
# It goes on after a failed check, and exits with 1 at the end.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A name, a recipe, the model in pytorch_peer.py, and the data to check the promise on (or -).
models=(
  "bot-r50  inputs/reid/bot-r50.yaml      bot-r50  market"
  "resnet50 inputs/classify/resnet50.yaml resnet50 -"
)
test_programs=(device_test graph_test nn_test tasks_test)
steps=20
stop_step=7
seconds_per_command=300

usage() {
  sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}"
}

refuse() {
  echo "gpu_check.sh: $*" >&2
  exit 2
}

device=cuda market="" rank_counts="2 3 4 8" modes="" out="" stages=()
while (($#)); do
  case $1 in
    tests | promise | bench) stages+=("$1") && shift && continue ;;
    -h | --help) usage && exit ;;
    --market) market=${2:-} ;;
    --ranks) rank_counts=${2:-} ;;
    --modes) modes=${2:-} ;;
    --out) out=${2:-} ;;
    --device) device=${2:-} ;;
    *) refuse "'$1' is not an option or a stage; see --help" ;;
  esac
  [[ -n ${2:-} ]] || refuse "$1 needs a value"
  shift 2
done
((${#stages[@]})) || stages=(tests promise bench)
[[ $device == cuda || $device == cpu ]] || refuse "--device is '$device', but must be cuda or cpu"
[[ $rank_counts =~ ^[1-8]([\ ,][1-8])*$ ]] || refuse "--ranks takes counts from 1 to 8, as in '2 4'"
[[ -z $market || -d $market ]] || refuse "--market: $market is not a folder"

python=${PYTHON:-python3}
common=(--device "$device" --set model.weights=none)
bench_options=() peer_options=(--modes "${modes:-graph}")
if [[ $device == cuda ]]; then
  export LOCKSTEP_REQUIRE_CUDA=1
else
  common+=(--set model.backbone=resnet18 --set "image.size=[32,32]" --set batch=16 --threads 1)
  steps=4 stop_step=2
  bench_options=(--steps 2 --warmup 1)
  peer_options=(--modes "${modes:-tuned}" --batch 2)
fi

find_program() {
  local build=${LOCKSTEP_BUILD:-$root/build} path
  for path in "$build/$1" "$build/tests/$1"; do
    if [[ -f $path && -x $path ]]; then echo "$path" && return; fi
  done
  command -v "$1" || echo "$1"
}
lockstep=$(find_program lockstep)
command -v "$lockstep" >/dev/null || refuse "there is no lockstep in build/ or on PATH; build it first"

out=${out:-$root/outputs/gpu-check-$(date +%Y%m%d-%H%M%S)}
# A finished run is left as it is, so an old folder would pass without training.
[[ ! -e $out || -z $(ls -A "$out") ]] || refuse "--out: $out is not empty"
mkdir -p "$out"
failures=0

# check NAME COMMAND...: prints one line, and the end of the log if the command fails.
check() {
  local title=$1 log=$out/${1//[^[:alnum:]]/-}.log began=$SECONDS verdict=ok
  shift
  "$@" >"$log" 2>&1 </dev/null || verdict=FAILED
  printf '%-7s%4d s  %s\n' "$verdict" $((SECONDS - began)) "$title"
  if [[ $verdict == FAILED ]]; then
    failures=$((failures + 1))
    tail -n 25 "$log" | sed 's/^/    /'
  fi
}

# A hung collective must not hang the script.
limited() {
  timeout --foreground --kill-after 10 "$seconds_per_command" "$@"
}

on_ranks() {
  limited mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$@"
}

# cuda_tests PROGRAM [LAUNCHER...]. GoogleTest passes when its filter matches nothing.
cuda_tests() {
  local program
  program=$(find_program "$1")
  shift
  if [[ $(limited "$program" --gtest_list_tests --gtest_filter='*Cuda*') != *Cuda* ]]; then
    echo "$program is missing, or has no CUDA tests"
    return 1
  fi
  "${@:-limited}" "$program" --gtest_filter='*Cuda*' --gtest_color=no
}

stage_tests() {
  local program ranks
  for program in "${test_programs[@]}"; do check "$program" cuda_tests "$program"; done
  for ranks in 1 2; do
    check "comm_mpi_test on $ranks" cuda_tests comm_mpi_test on_ranks "$ranks"
  done
}

# train RUN RANKS [OPTION]..., for the model that stage_promise has come to.
train() {
  on_ranks "$2" "$lockstep" train "$root/$recipe" --data "$out/$data" --out "$out/$name-$1" \
    "${common[@]}" --set "steps=$steps" "${@:3}"
}

same_on() {
  train "on-$1" "$1" && "$lockstep" diff "$out/$name-first" "$out/$name-on-$1"
}

same_after_resuming() {
  train resumed 2 --stop-after "$stop_step" && train resumed 3 &&
    "$lockstep" diff "$out/$name-first" "$out/$name-resumed"
}

pack_market() {
  if [[ -z $market ]]; then
    market=$out/people
    "$python" "$root/bench/make_people.py" "$market" || return
  fi
  "$lockstep" pack "$market" --out "$out/market"
}

stage_promise() {
  local model name recipe data ranks before
  for model in "${models[@]}"; do
    read -r name recipe _ data <<<"$model"
    [[ $data != - ]] || continue
    before=$failures
    [[ -d $out/$data ]] || check "pack $data" "pack_$data"
    check "$name: $steps steps and an evaluation on 1 rank" train first 1
    ((failures == before)) || continue
    check "$name: same bits when stopped at $stop_step on 2 ranks and resumed on 3" same_after_resuming
    for ranks in ${rank_counts//,/ }; do check "$name: same bits on $ranks ranks" same_on "$ranks"; done
  done
}

# record FILE COMMAND...: keeps the command's standard output, a JSON object on each line.
record() {
  limited "${@:2}" >"$1"
}

# rows MODEL PROGRAM FILE
rows() {
  sed -E 's/[{}"]//g; s/: /:/g; s/, /,/g' "$3" | awk -F, -v model="$1" -v program="$2" '{
    for (i = 1; i <= NF; i++) { split($i, pair, ":"); field[pair[1]] = pair[2] }
    label = ("mode" in field) ? program ", " field["mode"] : program
    printf "| %s | %d | %s | %.2f |\n", model, field["batch"], label, field["ms_per_step"]
  }'
}

stage_bench() {
  local model name recipe peer table="" with_peer=true
  if ! "$python" -c 'import torch, torchvision' 2>/dev/null; then
    with_peer=false
    echo "skipped       PyTorch: $python cannot import torch and torchvision"
  fi
  for model in "${models[@]}"; do
    read -r name recipe peer _ <<<"$model"
    check "$name: benchmark" record "$out/$name.json" \
      "$lockstep" bench "$root/$recipe" "${common[@]}" "${bench_options[@]}" --json
    table+=$(rows "$name" Lockstep "$out/$name.json")$'\n'
    $with_peer || continue
    check "$name: PyTorch" record "$out/$name-peer.json" \
      "$python" "$root/bench/pytorch_peer.py" "$peer" --device "$device" "${peer_options[@]}"
    table+=$(rows "$name" PyTorch "$out/$name-peer.json")$'\n'
  done
  echo
  printf '| Model | Batch | Program | ms a step |\n|---|---|---|---|\n%s' "$table" |
    grep . | tee "$out/table.md"
  echo
}

if [[ $device == cuda ]]; then
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader 2>/dev/null || true
else
  echo "A rehearsal on the CPU: the CUDA tests skip, and the times mean nothing."
fi
for stage in "${stages[@]}"; do "stage_$stage"; done
echo "$failures checks failed, in $SECONDS s. Logs and runs: $out"
((failures == 0))
