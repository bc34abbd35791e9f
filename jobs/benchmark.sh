#!/usr/bin/env bash
# Usage: [VARIABLE=VALUE]... jobs/benchmark.sh RECIPE DATA OUT TARGET [OPTION OF TRAIN]...
# Trains RECIPE once for each seed, until its score reaches TARGET, and reports the time that took.
# OUT gets each run, its MLPerf log, system.json and summary.txt. Run it again to go on.
#   SEEDS     default "1 2 3 4 5"
#   LAUNCHER  such as "mpirun --bind-to none -np 8" or "srun --mpi=pmix"; default none
#   LOCKSTEP  the program; default the checkout's, or the one installed with this
#   MLPERF_*  the submission's details: see docs/performance.md
set -euo pipefail

if (($# < 4)); then
  sed -n '2,/^set /s/^# //p' "$0" >&2
  exit 2
fi
recipe=$1 data=$2 out=$3 target=$4
shift 4
read -ra seeds <<<"${SEEDS:-1 2 3 4 5}"
read -ra launcher <<<"${LAUNCHER:-}"
# shellcheck source=jobs/program.sh
source "$(dirname "$0")/program.sh"

# field LOG KEY NAME: the field NAME of the last event KEY, as JSON spells it, without quotes.
field() {
  sed -En "/\"key\":\"$2\"/"'s/.*"'"$3"'":("(([^"\\]|\\.)*)"|([^,}]*)).*/\2\4/p' "$1" | tail -n 1
}

# A line for each seed: seed, status, seconds, epochs, score.
outcomes() {
  local seed log
  for seed in "${seeds[@]}"; do
    log=$out/result_$seed.txt
    echo "$seed" "$(field "$log" run_stop status)" \
      "$(($(field "$log" run_stop time_ms) - $(field "$log" run_start time_ms)))e-3" \
      "$(field "$log" eval_accuracy epoch_num)" "$(field "$log" eval_accuracy value)"
  done
}

# As MLPerf scores: the mean without the fastest and the slowest run, which may be one that failed.
score() {
  awk '{ print ($2 == "success" ? 0 : 1), $3 }' | sort -k1,1n -k2,2g | awk -v target="$target" '
    { missed += $1; seconds[NR] = $2 }
    END {
      dropped = NR >= 3
      if (missed > dropped) {
        printf "No time to %s: %d of %d runs did not reach it.\n", target, missed, NR
        exit 1
      }
      for (i = 1 + dropped; i <= NR - dropped; i++) sum += seconds[i]
      printf "Time to %s: %.2f s, the mean of %d%s.\n", target, sum / (NR - 2 * dropped), NR,
        dropped ? " without the fastest and the slowest" : ""
    }'
}

cpu() {
  LC_ALL=C lscpu | sed -n "s/^ *$1: *//p" | tr -d '"\134' | head -n 1
}

gpus() {
  nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null || true
}

# MLPerf's fields. The host is this one; what no program can find out is left for the submitter.
describe_system() {
  local log=$out/result_${seeds[0]}.txt name libraries=() stack device gpu_count=0
  fact() { field "$log" lockstep_provenance "$1"; }
  for name in MPI NCCL CUDA cuDNN cuBLASLt oneDNN HDF5 compiler; do
    if [[ -n $(fact "$name") ]]; then libraries+=("$name: $(fact "$name")"); fi
  done
  stack=$(printf '%s; ' "${libraries[@]}")
  local -A availability=([onprem]="Available on-premise" [cloud]="Available cloud"
    [preview]=Preview [research]="Research, Development, or Internal (RDI)")
  local -A system=(
    [submitter]=$(field "$log" submission_org value)
    [division]=$(field "$log" submission_division value)
    [status]=${availability[$(field "$log" submission_status value)]:-}
    [system_name]=$(field "$log" submission_platform value)
    [number_of_nodes]=$(fact hosts | wc -w)
    [host_processors_per_node]=$(cpu 'Socket(s)')
    [host_processor_model_name]=$(cpu 'Model name')
    [host_processor_core_count]=$(cpu 'Core(s) per socket')
    [host_processor_vcpu_count]=$(cpu 'CPU(s)')
    [host_memory_capacity]=$(awk '/^MemTotal:/ { printf "%.0f GiB", $2 / 1048576 }' /proc/meminfo)
    [framework]="Lockstep $(fact version), commit $(fact commit), build $(fact build)"
    [other_software_stack]=${stack%; }
    [operating_system]="$(sed -n 's/^PRETTY_NAME=//p' /etc/os-release | tr -d '"\134'), Linux $(uname -r)"
    [sw_notes]="ranks $(fact ranks), threads $(fact threads), $(fact precision) on $(fact device), dataset $(fact dataset_hash)"
  )
  if [[ -n $(fact CUDA) ]]; then
    device=$(fact device)
    gpu_count=$(($(fact ranks) / system[number_of_nodes]))
    system[accelerator_model_name]=$device
    system[accelerator_memory_capacity]=$(gpus memory.total | head -n 1)
  fi
  system[accelerators_per_node]=$gpu_count
  for name in submitter division status system_name number_of_nodes host_processors_per_node \
    host_processor_{model_name,core_count,vcpu_count,frequency,caches,interconnect} \
    host_{memory_{capacity,configuration},storage_{type,capacity},networking{,_topology}} \
    accelerators_per_node accelerator_{model_name,host_interconnect,frequency,on-chip_memories} \
    accelerator_{memory_{configuration,capacity},interconnect{,_topology}} cooling hw_notes \
    framework other_software_stack operating_system sw_notes; do
    printf '  "%s": "%s",\n' "$name" "${system[$name]:-}"
  done | sed '1s/^/{\n/; $s/,$/\n}/'
}

if [[ -s $out/summary.txt ]] && ! grep -Eq '^ +seed +status +seconds' "$out/summary.txt"; then
  echo "$out/summary.txt exists, and is not this script's. Choose another OUT." >&2
  exit 2
fi
for seed in "${seeds[@]}"; do
  "${launcher[@]}" "$LOCKSTEP" train "$recipe" --data "$data" --out "$out/seed-$seed" \
    --set "seed=$seed" --set "target=$target" --mlperf-log "$out/result_$seed.txt" "$@"
  if [[ -z $(field "$out/result_$seed.txt" run_stop status) ]]; then
    echo "The run of seed $seed has not ended, so it has no time." >&2
    exit 1
  fi
done

# It may have been filled in by hand since.
if [[ ! -s $out/system.json ]]; then describe_system >"$out/system.json"; fi
echo
{
  sed -En 's/^  "(.*)": "(.+)",?$/\1: \2/p' "$out/system.json" | sed 's/\\"/"/g'
  printf '\n%8s %8s %10s %8s %8s\n' seed status seconds epochs score
  outcomes | awk '{ printf "%8s %8s %10.2f %8.4g %8.4f\n", $1, $2, $3, $4, $5 }'
  outcomes | score
} | tee "$out/summary.txt"
