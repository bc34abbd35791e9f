#!/usr/bin/env bash
# Usage: tests/acceptance/chaos.sh [FAULTS [SEED]]
# Kills, stops and signals random ranks of jobs of 2 and 3 ranks at random moments, start-up
# included: 50 times, with seed 1. It fails if a job hangs, a checkpoint is lost or damaged, or a run
# ends with other bits than an undisturbed one.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/small_run.sh

faults=${1:-50}
RANDOM=${2:-1}
hang_timeout=4
# The watchdog's bound, its waits for an answer and for the speaker, and room for a busy machine.
longest_ending=$((4 * hang_timeout + 20))
signals=(KILL KILL STOP STOP TERM USR1 INT)

work=$(mktemp -d)
launcher=
trap 'if [[ -n $launcher ]]; then pkill -KILL -P "$launcher" || true; fi; rm -rf "$work"' EXIT
cd "$work"
small_dataset data
small_recipe recipe.yaml 60 7 20
train=("$lockstep" train recipe.yaml --data data --cache-dir cache --threads 1 --device cpu
  --hang-timeout "$hang_timeout")

# Sets `victim` to the process of a rank, or fails if that is not running.
find_rank() {
  for victim in $(pgrep -P "$launcher"); do
    if grep -qxz "OMPI_COMM_WORLD_RANK=$1" "/proc/$victim/environ" 2>/dev/null; then return; fi
  done
  return 1
}

ended() { ! kill -0 "$launcher" 2>/dev/null; }
begun() { ended || grep -q '^Training ' job.log; }
has_rank() { find_rank "$1" || ended; }
milliseconds() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }

# Starts a job in $run and disturbs it once. Sets `code`, and `struck` unless the job ended first.
disturb() {
  ranks=$((2 + RANDOM % 2))
  rank=$((RANDOM % ranks))
  signal=${signals[RANDOM % ${#signals[@]}]}
  local early=$((RANDOM % 4 == 0)) delay=$((RANDOM % 900))
  : >job.log
  mpirun --oversubscribe --bind-to none -np "$ranks" "${train[@]}" --out "$run" &>job.log &
  launcher=$!
  moment="start-up"
  if ((early)); then
    until has_rank "$rank"; do sleep 0.01; done
  else
    moment=training
    await 120 begun
  fi
  sleep "0.$(printf %03d "$delay")"
  struck=false
  if find_rank "$rank" && kill "-$signal" "$victim" 2>/dev/null; then struck=true; fi
  local start
  start=$(milliseconds)
  await "$longest_ending" ended
  took=$(($(milliseconds) - start))
  code=0
  wait "$launcher" || code=$?
  launcher=
}

check_job() {
  local step
  status=$(status_of "$run" status)
  step=$(status_of "$run" saved_step)
  if [[ $status == running || $status == starting ]]; then fail "an ended job passes for $status"; fi
  if ((${step:=0} < saved)); then fail "the checkpoint went back from step $saved to $step"; fi
  if grep damaged job.log; then fail "a file was damaged"; fi
  if (($(grep -c '^lockstep: ' job.log) > 1)); then fail "several messages: $(<job.log)"; fi
  if [[ $moment == training && $status != "done" ]]; then
    case $signal in
      KILL) ;;
      STOP) grep -q "^lockstep: rank $rank on " job.log || fail "rank $rank is not named: $(<job.log)" ;;
      *) [[ $code == 75 && $step == $(status_of "$run" step) ]] || fail "not saved: $(<job.log)" ;;
    esac
  fi
  saved=$step
}

finish_run() {
  "${train[@]}" --out "$run" >job.log
  "$lockstep" diff undisturbed "$run" >job.log || fail "$(<job.log)"
  cmp undisturbed/best.h5 "$run/best.h5"
  echo "$run ends with fingerprint $(status_of "$run" fingerprint)"
}

"${train[@]}" --out undisturbed >job.log
echo "Undisturbed, on one rank: fingerprint $(status_of undisturbed fingerprint)"

declare -A count=() slowest=()
runs=1 run=run-1 saved=0
for ((fault = 0; fault < faults;)); do
  disturb
  check_job
  if $struck; then
    fault=$((fault + 1))
    count[$signal]=$((${count[$signal]:-0} + 1))
    slowest[$signal]=$((took > ${slowest[$signal]:-0} ? took : ${slowest[$signal]:-0}))
    printf '%2d  %-4s to rank %d of %d in %-8s  exit %3d after %5d ms  %-7s  saved step %d\n' \
      "$fault" "$signal" "$rank" "$ranks" "$moment" "$code" "$took" "${status:-no run}" "$saved"
  elif [[ $status != "done" ]]; then
    fail "an undisturbed job ended early: $(<job.log)"
  fi
  if [[ $status == "done" ]] || ((fault == faults)); then
    finish_run
    runs=$((runs + 1)) run=run-$runs saved=0
  fi
done

say "$faults faults in $((runs - 1)) runs, all with the undisturbed run's bits"
for signal in "${!count[@]}"; do
  echo "$signal: ${count[$signal]} times; the slowest job ended after ${slowest[$signal]} ms"
done | sort
