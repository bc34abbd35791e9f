#!/usr/bin/env bash
# Checks Lockstep on a GPU host: every op against the CPU, the same bits on 1 to 8 ranks, and the
# time of a step. One GPU is enough; ranks then share it.
#
#   bench/gpu_check.sh [OPTION]... [tests] [promise] [bench] [loading]     default: all four
#   bench/gpu_check.sh [--market DIR] speed                      the targets, beside PyTorch
#   bench/gpu_check.sh --market DIR --weights FILE accuracy      whole runs, which take hours
#   bench/gpu_check.sh --icdar DIR [--epochs N] text             dbnet-r18 to a test hmean of 0.75,
#                   in 1200 epochs by default. It resumes the folder $RUN, if that is set
#
#   --market DIR    train on this Market-1501 folder. Default: a small generated one
#   --weights FILE  ResNet-50's ImageNet weights as safetensors, for both sides of a comparison
#   --models LIST   only these of the models below, for promise and bench
#   --icdar DIR     train on this ICDAR 2015 folder. Default: DBNet is only timed
#   --ranks LIST    compare these rank counts with one rank. Default: "2 3 4 8"
#   --out DIR       keep runs and logs in this new folder. Default: one under outputs/
#   --device cpu    rehearse at a small size, without a GPU
#
# Programs come from build/ (or $LOCKSTEP_BUILD), or else from PATH; Python is $PYTHON or python3.
# It goes on after a failed check, and exits with 1 at the end.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# A name, a recipe, the data to check the promise on (or -), and any settings.
models=(
  "bot-r50     inputs/reid/bot-r50.yaml       market"
  "agw-r50     inputs/reid/agw-r50.yaml       market"
  "sbs-r50     inputs/reid/sbs-r50.yaml       market freeze.steps=3 loss.memory.weight=0.1"
  "mgn-ibn     inputs/reid/mgn-r50-ibn.yaml   market freeze.steps=3"
  "resnet50    inputs/classify/resnet50.yaml  -"
  "ppyolo      inputs/detect/ppyolo.yaml      scenes"
  "ppyolo-r18  inputs/detect/ppyolo-r18.yaml  -"
  "ppyolov2    inputs/detect/ppyolov2.yaml    scenes"
  "ppyolo-tiny inputs/detect/ppyolo-tiny.yaml scenes"
  "yolov4-tiny inputs/detect/yolov4-tiny.yaml scenes"
  "yolov4      inputs/detect/yolov4.yaml      -      augment.multiscale=1"
  "dbnet-r18   inputs/text/dbnet-r18.yaml     icdar"
)
test_programs=(device_test graph_test nn_test tasks_test run_test)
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

device=cuda market="" icdar="" epochs=1200 weights="" chosen="" rank_counts="2 3 4 8" out="" stages=()
while (($#)); do
  case $1 in
    tests | promise | bench | loading | speed | accuracy | text) stages+=("$1") && shift && continue ;;
    -h | --help) usage && exit ;;
    --market) market=${2:-} ;;
    --weights) weights=${2:-} ;;
    --models) chosen=${2:-} ;;
    --icdar) icdar=${2:-} ;;
    --epochs) epochs=${2:-} ;;
    --ranks) rank_counts=${2:-} ;;
    --out) out=${2:-} ;;
    --device) device=${2:-} ;;
    *) refuse "'$1' is not an option or a stage; see --help" ;;
  esac
  [[ -n ${2:-} ]] || refuse "$1 needs a value"
  shift 2
done
((${#stages[@]})) || stages=(tests promise bench loading)
[[ $device == cuda || $device == cpu ]] || refuse "--device is '$device', but must be cuda or cpu"
[[ $rank_counts =~ ^[1-8]([\ ,][1-8])*$ ]] || refuse "--ranks takes counts from 1 to 8, as in '2 4'"
[[ -z $market || -d $market ]] || refuse "--market: $market is not a folder"
[[ -z $icdar || -d $icdar ]] || refuse "--icdar: $icdar is not a folder"
[[ -n $icdar || " ${stages[*]} " != *" text "* ]] || refuse "the stage text needs --icdar"
if [[ " ${stages[*]} " == *" accuracy "* ]]; then
  [[ -n $market && -f $weights ]] || refuse "accuracy needs --market DIR and --weights FILE"
fi

if [[ -n $chosen ]]; then
  all_models=("${models[@]}") models=()
  for name in ${chosen//,/ }; do
    model=$(printf '%s\n' "${all_models[@]}" | awk -v name="$name" '$1 == name')
    [[ -n $model ]] || refuse "--models: there is no $name; the script lists them at its top"
    models+=("$model")
  done
fi

python=${PYTHON:-python3}
common=(--device "$device" --set model.weights=none)
bench_options=() speed_options=(${market:+--market "$market"})
# For a rehearsal.
small=(model.backbone=resnet18 "image.size=[32,32]" batch=32)
small_detector=(batch=8 "image.size=[64,64]")
thin_ppyolo=("augment.sizes=[64,96]" model.width=0.0625 model.neck.width=0.0625)
scenes=300 loading_options=(--steps 300 --threads 8) detector_peer_options=()
if [[ $device == cuda ]]; then
  export LOCKSTEP_REQUIRE_CUDA=1
else
  common+=(--threads 1)
  scenes=4 loading_options=(--steps 2 --warmup 1) detector_peer_options=(--batch 2 --sizes 96)
  steps=4 stop_step=2
  bench_options=(--steps 2 --warmup 1)
  speed_options+=(--rehearse)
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

# read_model LINE: sets name, recipe, data and settings from a line of `models`. Detectors
# get the batch of one GPU.
read_model() {
  local words word
  read -ra words <<<"$1"
  name=${words[0]} recipe=${words[1]} data=${words[2]} settings=()
  case $device:$recipe in
    cuda:*/detect/*) words+=(batch=24) ;;
    cpu:*/detect/ppyolo*) words+=("${small_detector[@]}" "${thin_ppyolo[@]}") ;;
    cpu:*/detect/*) words+=("${small_detector[@]}") ;;
    cpu:*) words+=("${small[@]}") ;;
  esac
  for word in "${words[@]:3}"; do settings+=(--set "$word"); done
}

# train RUN RANKS [OPTION]..., for the model that stage_promise has come to.
train() {
  on_ranks "$2" "$lockstep" train "$root/$recipe" --data "$out/$data" --out "$out/$name-$1" \
    "${common[@]}" "${settings[@]}" --set "steps=$steps" "${@:3}"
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

pack_scenes() {
  "$python" "$root/bench/ppyolo_peer.py" scenes "$out/jpegs" --count "$scenes" &&
    "$lockstep" pack "$out/jpegs" --out "$out/scenes"
}

pack_icdar() {
  "$lockstep" pack "$icdar" --out "$out/icdar"
}

stage_promise() {
  local model ranks before
  for model in "${models[@]}"; do
    read_model "$model"
    [[ $data != - && ($data != icdar || -n $icdar) ]] || continue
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

# figure NAME FILE: the number that a JSON file gives that name.
figure() {
  grep -oP "\"$1\": ?\K[-+.e0-9]+" "$2"
}

stage_bench() {
  local model file table=$'| Model | Batch | ms a step |\n|---|---|---|'
  for model in "${models[@]}"; do
    read_model "$model"
    file=$out/$name.json
    check "$name: benchmark" record "$file" \
      "$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" "${bench_options[@]}" --json
    [[ -s $file ]] || continue
    table+=$(printf '\n| %s | %d | %.2f |' "$name" "$(figure batch "$file")" "$(figure ms_per_step "$file")")
  done
  echo && tee "$out/table.md" <<<"$table" && echo
}

# torch.compile takes minutes, so it has no time limit.
stage_speed() {
  "$python" "$root/bench/speed.py" cuda --program "$lockstep" "${speed_options[@]}" |
    tee "$out/speed.md" || failures=$((failures + 1))
}

# whole_run RUN RECIPE [OPTION]...: trains without a time limit, and keeps the figures in RUN.json.
whole_run() {
  "$lockstep" train "$root/inputs/reid/$2.yaml" --data "$out/market" --out "$out/$1" \
    --device "$device" "${@:3}" && "$lockstep" status "$out/$1" --json >"$out/$1.json"
}

# Lockstep's bot-r50 with reid_peer.py's settings, then that script.
beside_peer() {
  local length=24240 height=256 width=128 ours theirs
  [[ $device == cuda ]] || length=$steps height=32 width=16
  whole_run as-peer bot-r50 --set "model.weights=$weights" --set "steps=$length" \
    --set "image.size=[$height,$width]" --set sampler.kind=random --set model.classifier_std=0.001 \
    --set loss.smoothing_over=all --set schedule.kind=cosine --set "schedule.milestones=[]" \
    --set schedule.warmup_fraction=0.1 --set schedule.warmup_factor=0 \
    --set "augment.pad=$(((width * 8 + 50) / 100))" || return
  "$python" "$root/bench/reid_peer.py" "$market" --backbone resnet50 --weights "$weights" \
    --size "$height" "$width" --steps "$length" --lr 3.5e-4 --erase 0.5 >"$out/peer.json" || return
  ours=$(figure mAP "$out/as-peer.json") && theirs=$(figure mAP "$out/peer.json") || return
  echo "mAP $ours, and PyTorch's $theirs"
  # A rehearsal's few steps, on other random batches, say nothing.
  [[ $device == cuda ]] || return 0
  awk -v a="$ours" -v b="$theirs" 'BEGIN { exit !(a - b <= 0.01 && b - a <= 0.01) }'
}

# accuracy_row RUN WEIGHTS PUBLISHED
accuracy_row() {
  [[ -s $out/$1.json ]] || return 0
  printf '| %s | %s | %.4f | %.4f | %s |\n' "$1" "$2" "$(figure rank1 "$out/$1.json")" \
    "$(figure mAP "$out/$1.json")" "$3"
}

stage_accuracy() {
  local published source options=()
  [[ $device == cuda ]] || options=("${common[@]:2}" "${small[@]/#/--set=}" --set "steps=$steps")
  [[ -d $out/market ]] || check "pack market" pack_market
  check "bot-r50 beside PyTorch; on a GPU, within 0.01 mAP" beside_peer
  {
    printf "| Run | Weights | Rank-1 | mAP | fast-reid's mAP |\n|---|---|---|---|---|\n"
    accuracy_row as-peer "$weights" -
    accuracy_row peer "$weights" -
  } >"$out/accuracy.md"
  for published in bot-r50=0.861 sbs-r50=0.882 mgn-r50-ibn=0.898; do
    name=${published%=*}
    check "$name: the whole recipe" whole_run "$name" "$name" "${options[@]}"
    source=$(sed -n 's/^ *weights: //p' "$out/$name/recipe.yaml" 2>/dev/null || true)
    accuracy_row "$name" "$source" "${published#*=}" >>"$out/accuracy.md"
  done
  echo && cat "$out/accuracy.md" && echo
}

# A pause at a change of size would show as a step far longer than one of the largest size.
judge_loading() {
  "$python" - "$out"/loading-{fed,resident,peer}.json "$device" <<'PYTHON'
import json, sys
fed, resident, peer = (json.load(open(name)) for name in sys.argv[1:4])
wait, pause = fed["data_wait"], fed["ms_max"] / resident["ms_per_step"]
speed = fed["batch"] / fed["ms_mean"] / (peer["batch"] / peer["ms_per_step"])
print(f"{wait:.1%} waiting for data (aim: under 5%)")
print(f"the longest step is {pause:.2f} times one of the largest size (aim: under 1.5)")
print(f"{1000 * fed['batch'] / fed['ms_mean']:.0f} images/s, {speed:.2f} times PyTorch's (aim: 1.5)")
sys.exit(sys.argv[4] == "cuda" and not (wait < 0.05 and pause < 1.5 and speed >= 1.5))
PYTHON
}

stage_loading() {
  local before=$failures bench
  read_model "ppyolo inputs/detect/ppyolo.yaml scenes"
  bench=("$lockstep" bench "$root/$recipe" "${common[@]}" "${settings[@]}" --json)
  [[ -d $out/scenes ]] || check "pack scenes" pack_scenes
  check "ppyolo: from JPEGs" record "$out/loading-fed.json" \
    "${bench[@]}" --data "$out/scenes" --image-cache off "${loading_options[@]}"
  check "ppyolo: resident" record "$out/loading-resident.json" "${bench[@]}" "${bench_options[@]}"
  check "ppyolo: PyTorch" record "$out/loading-peer.json" \
    "$python" "$root/bench/ppyolo_peer.py" step --device "$device" "${detector_peer_options[@]}"
  ((failures > before)) || judge_loading || failures=$((failures + 1))
}

# It takes hours, so it has no time limit. The last evaluation counts, not the best.
learn_text() {
  "$lockstep" train "$root/inputs/text/dbnet-r18.yaml" --data "$out/icdar" --device "$device" \
    --out "${RUN:-$out/dbnet-r18}" --set "epochs=$epochs" | tee "$out/text.log" &&
    grep -oE 'hmean [0-9.]+' "$out/text.log" | awk '{ last = $2 } END { exit !(last >= 0.75) }'
}

stage_text() {
  [[ -d $out/icdar ]] || check "pack icdar" pack_icdar
  check "dbnet-r18: test hmean of 0.75 after $epochs epochs" learn_text
  grep hmean "$out/text.log" | tail -n 1 || true
}

if [[ $device == cuda ]]; then
  nvidia-smi --query-gpu=name,driver_version,memory.total --format=csv,noheader 2>/dev/null || true
else
  echo "A rehearsal on the CPU: the CUDA tests skip, and the times mean nothing."
fi
for stage in "${stages[@]}"; do "stage_$stage"; done
echo "$failures checks failed, in $SECONDS s. Logs and runs: $out"
((failures == 0))
