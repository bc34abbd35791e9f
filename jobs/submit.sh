#!/usr/bin/env bash
# Usage, from the top of the checkout:
#   RECIPE=inputs/reid/bot-r50.yaml DATA=market RUN=outputs/bot jobs/submit.sh SCRIPT [OPTION]...
# Submits a job script with sbatch or qsub, which get the OPTIONs. First it checks that the recipe
# has a lane for each rank, since the job itself could only say so after its wait in the queue.
set -euo pipefail

script=${1:?name a job script, such as jobs/slurm-srun.sh}
shift
# shellcheck source=jobs/common.sh
source "$(dirname "$0")/common.sh"

# requests MARK OPTION...: the script's lines that start so, and then the options, on one line.
requests() {
  echo " $(sed -n "s/^$1\([^#]*\).*/\1/p" "$script" | tr '\n\t' '  ') ${*:2} "
}

# number TEXT NAME: the last number after the regular expression NAME; of a range, its end.
number() {
  sed -En "s/.*($2)[= ]*([0-9]+-)?0*([0-9]+).*/\3/p" <<<"$1"
}

slurm_ranks() {
  local tasks nodes each
  tasks=$(number "$1" ' --ntasks| -n')
  nodes=$(number "$1" ' --nodes| -N')
  each=$(number "$1" ' --ntasks-per-node')
  echo "${tasks:-$((${nodes:-1} * ${each:-1}))}"
}

# As select=2:mpiprocs=4+1:mpiprocs=2, or as Torque's nodes=2:ppn=4.
pbs_ranks() {
  local chunks chunk count each ranks=0
  IFS=+ read -ra chunks < <(sed -En 's/.*(select|nodes)=([^ ,]+).*/\2/p' <<<"$1") || true
  for chunk in "${chunks[@]}"; do
    count=$(number "=$chunk" '^=')
    each=$(number "$chunk" 'mpiprocs|ppn')
    ranks=$((ranks + ${count:-1} * ${each:-1}))
  done
  echo $((ranks > 0 ? ranks : 1))
}

if grep -q '^#PBS' "$script"; then
  submit=qsub ranks=$(pbs_ranks "$(requests '#PBS' "$@")")
elif grep -q '^#SBATCH' "$script"; then
  submit=sbatch ranks=$(slurm_ranks "$(requests '#SBATCH' "$@")")
else
  echo "$script has no #SBATCH or #PBS line, so it is no script for a scheduler." >&2
  exit 2
fi
"${train[@]}" --check-ranks "$ranks" >&2
exec "$submit" "$@" "$script"
