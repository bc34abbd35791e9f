#!/usr/bin/env bash
# Checks Lockstep on a GPU host, and writes one report. One GPU is enough; ranks then share it.
#
#   bench/gpu_check.sh [OPTION]... [PART]...      default: these three, each within ten minutes
#     correctness   the CUDA tests, and the same bits on 1, 2 and 3 ranks and across a resume
#     timing        a profile of a step, and step times beside PyTorch's
#     training      bot-r50 in full on Market-1501; it needs --market and --weights
#
#   bench/gpu_check.sh [OPTION]... STAGE...       without a time limit
#     tests, promise, bench, switches, speed, loading, peer, accuracy, text: see docs/gpu.md
#
#   --market DIR    train on this Market-1501 folder. Default: a small generated one
#   --weights FILE  ResNet-50's ImageNet weights as safetensors, for both sides of a comparison
#   --models LIST   only these models of bench/gpu_check/models.sh, for the promise and bench
#   --icdar DIR     train on this ICDAR 2015 folder. Default: DBNet is only timed
#   --epochs N      of the stage text, which resumes the folder $RUN if that is set. Default: 1200
#   --ranks LIST    compare these rank counts with one rank. Default for promise: "2 3 4 8"
#   --minutes N     for each part. Default: 10
#   --out DIR       for runs, logs and report.md, which a later call adds to. Default: in outputs/
#   --device NAME   cuda; or sim or cpu, to rehearse at a small size without a GPU
#
# Programs come from build/ (or $LOCKSTEP_BUILD), or else from PATH; Python is $PYTHON or python3.
# It goes on after a failed check. It exits with 1 if one failed, or else 3 if one was not finished.
# shellcheck disable=SC2034  # The files of gpu_check/ read these variables.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
for file in runner models correctness timing training; do
  # shellcheck source=/dev/null
  source "$root/bench/gpu_check/$file.sh"
done

usage() {
  sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}"
}

refuse() {
  echo "gpu_check.sh: $*" >&2
  exit 2
}

device=cuda market="" icdar="" epochs=1200 weights="" chosen="" given_ranks="" minutes=10 out=""
work=()
while (($#)); do
  case $1 in
    correctness | timing | training) work+=("part_$1") && shift && continue ;;
    tests | promise | bench | switches | loading | speed | peer | accuracy | text) work+=("stage_$1") && shift && continue ;;
    -h | --help) usage && exit ;;
    --market) market=${2:-} ;;
    --weights) weights=${2:-} ;;
    --models) chosen=${2:-} ;;
    --icdar) icdar=${2:-} ;;
    --epochs) epochs=${2:-} ;;
    --ranks) given_ranks=${2:-} ;;
    --minutes) minutes=${2:-} ;;
    --out) out=${2:-} ;;
    --device) device=${2:-} ;;
    *) refuse "'$1' is not an option, a part or a stage; see --help" ;;
  esac
  [[ -n ${2:-} ]] || refuse "$1 needs a value"
  shift 2
done
((${#work[@]})) || work=(part_correctness part_timing part_training)
rank_counts=${given_ranks:-2 3 4 8}
[[ $device =~ ^(cuda|sim|cpu)$ ]] || refuse "--device is '$device', but must be cuda, sim or cpu"
[[ $rank_counts =~ ^[1-8]([\ ,][1-8])*$ ]] || refuse "--ranks takes counts from 1 to 8, as in '2 4'"
[[ $minutes =~ ^[1-9][0-9]*$ ]] || refuse "--minutes takes a whole number from 1 up"
[[ -z $market || -d $market ]] || refuse "--market: $market is not a folder"
[[ -z $weights || -f $weights ]] || refuse "--weights: $weights is not a file"
[[ -z $icdar || -d $icdar ]] || refuse "--icdar: $icdar is not a folder"
[[ -n $icdar || ${work[*]} != *stage_text* ]] || refuse "the stage text needs --icdar"
if [[ ${work[*]} =~ stage_(peer|accuracy) && (-z $market || -z $weights) ]]; then
  refuse "the stage ${BASH_REMATCH[1]} needs --market DIR and --weights FILE"
fi

all_models=("${models[@]}")
if [[ -n $chosen ]]; then
  models=()
  for name in ${chosen//,/ }; do
    model=$(printf '%s\n' "${all_models[@]}" | awk -v name="$name" '$1 == name')
    [[ -n $model ]] || refuse "--models: there is no $name in bench/gpu_check/models.sh"
    models+=("$model")
  done
fi

python=${PYTHON:-python3}
rehearsal=true peer_device=cpu suffix="" stand_in="the CPU, where the CUDA tests skip"
case $device in
  cuda) rehearsal=false peer_device=cuda ;;
  sim) device=cuda suffix=-sim stand_in="the simulated GPU" ;;
esac
if [[ $device == cuda ]]; then export LOCKSTEP_REQUIRE_CUDA=1; fi
common=(--device "$device" --set model.weights=none)
steps=20 stop_step=7 bench_options=()
scenes=300 loading_options=(--steps 300 --threads 8) detector_peer_options=()
if $rehearsal; then
  common+=(--threads 1)
  steps=4 stop_step=2 bench_options=(--steps 2 --warmup 1)
  scenes=4 loading_options=(--steps 2 --warmup 1) detector_peer_options=(--batch 2 --sizes 96)
fi

find_program() {
  local build=${LOCKSTEP_BUILD:-$root/build} path
  for path in "$build/$1$suffix" "$build/tests/$1$suffix"; do
    if [[ -f $path && -x $path ]]; then realpath -s "$path" && return; fi
  done
  command -v "$1$suffix" || echo "$1$suffix"
}
lockstep=$(find_program lockstep)
command -v "$lockstep" >/dev/null || refuse "there is no $lockstep in build/ or on PATH; build it first"

out=${out:-$root/outputs/gpu-check-$(date +%Y%m%d-%H%M%S)}
mkdir -p "$out"
out=$(realpath "$out")
# Shards and finished runs are used again, so they must be of this program and this data.
conditions=$("$lockstep" --version && echo "$device $market $icdar $weights")
if [[ -n $(ls -A "$out") && $(cat "$out/conditions" 2>/dev/null) != "$conditions" ]]; then
  refuse "--out: $out is neither empty nor that of a check of the same program and data"
fi
echo "$conditions" >"$out/conditions"

failures=0 unfinished=0 deadline=""
describe_host
for item in "${work[@]}"; do
  printf '## %s\n\n' "${item#*_}" | tell
  deadline=""
  # Twenty seconds are left for ending a command and for the report.
  if [[ $item == part_* ]]; then deadline=$((SECONDS + 60 * minutes - 20)); fi
  "$item"
  echo | tell
done
echo "$failures checks failed and $unfinished were not finished, in $SECONDS s." | tell
echo "The report is $out/report.md, beside the logs and runs."
exit $((failures > 0 ? 1 : unfinished > 0 ? 3 : 0))
