#!/usr/bin/env bash
# Usage: tests/acceptance/slurm.sh
# As root: starts a Slurm of one node in a network namespace that has only loopback, and submits both
# Slurm scripts. Each job is signalled, requeues itself, and must end with the bits of an undisturbed
# run. A third job is cancelled, and must save and stay cancelled; a fourth, without PMIx, is refused.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/small_run.sh

if ((EUID != 0)); then usage tests/acceptance/slurm.sh; fi
if [[ ! -v LOCKSTEP_TEST_CLUSTER ]]; then
  install_packages slurm-wlm munge iproute2
  # With its own process ids too, so that nothing outlives this script.
  LOCKSTEP_TEST_CLUSTER=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc \
    tests/acceptance/slurm.sh
fi

export LOCKSTEP_DIR=$PWD LOCKSTEP=$lockstep
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

start_slurm() {
  ip link set lo up
  # With 127.0.0.1 alone, getaddrinfo takes the host to have no IPv4 at all.
  ip address add 127.0.0.2/8 dev lo
  hostname localhost
  export SLURM_CONF=$work/slurm.conf
  mkdir state spool
  cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
# A requeued job waits until its credential has expired.
AuthInfo=socket=$work/munge.socket,cred_expire=10
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2,batch_sched_delay=0
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=test Nodes=localhost Default=YES
CONF
  mungekey --create --keyfile=munge.key
  munged --key-file="$work/munge.key" --socket="$work/munge.socket" --pid-file="$work/munge.pid" \
    --log-file="$work/munge.log" --seed-file="$work/munge.seed"
  slurmctld -D &>slurmctld.log &
  slurmd -D &>slurmd.log &
  (await 30 node_is_idle) || fail "$(tail slurmctld.log slurmd.log)"
  sinfo --version
}

node_is_idle() { [[ $(sinfo -h -o %T 2>/dev/null) == idle ]]; }
left_the_queue() { [[ -z $(squeue -h -j "$job" 2>/dev/null) ]]; }
has_trained() {
  local step
  if left_the_queue; then fail "the job ended early: $(<"$RUN.log")"; fi
  step=$(status_of "$RUN" saved_step)
  ((${step:-0} > 0))
}
job_field() { scontrol -o show job "$job" | grep -o "\b$1=[^ ]*" | cut -d= -f2; }

# submit SCRIPT RUN: adapted as a site would, in its resource lines alone.
submit() {
  export RUN=$2
  sed '/--gpus-per-node/d' "$LOCKSTEP_DIR/jobs/$1" >job.sh
  job=$(sbatch --parsable --nodes=1 --ntasks-per-node=2 --cpus-per-task=1 --time=30 \
    --output="$RUN.log" job.sh)
}

expect_in_log() {
  grep -m1 -- "$1" "$RUN.log" || fail "no '$1' in: $(<"$RUN.log")"
}

start_slurm
small_dataset data
small_recipe recipe.yaml 800 50 400
export RECIPE=recipe.yaml DATA=data NETWORK=127.0.0.0/8
export OPTIONS="--cache-dir cache --threads 1 --device cpu"
"$lockstep" train recipe.yaml --data data --cache-dir cache --threads 1 --device cpu \
  --out undisturbed >undisturbed.log

for launcher in mpirun srun; do
  say "jobs/slurm-$launcher.sh, signalled"
  submit "slurm-$launcher.sh" "$launcher"
  await 120 has_trained
  scancel --batch --signal=USR1 "$job"
  await 400 left_the_queue
  expect_in_log "Slurm's time limit"
  expect_in_log "on a signal"
  expect_in_log "Resuming after"
  echo "$(job_field JobState) after $(job_field Restarts) requeue"
  [[ $(job_field JobState) == COMPLETED && $(job_field Restarts) == 1 ]] || fail "$(<"$RUN.log")"
  "$lockstep" diff undisturbed "$RUN"
done

say "scancel"
submit slurm-srun.sh cancelled
await 120 has_trained
scancel "$job"
await 120 left_the_queue
expect_in_log "on a signal"
echo "$(job_field JobState) after $(job_field Restarts) requeues"
[[ $(job_field JobState) == CANCELLED && $(job_field Restarts) == 0 ]] || fail "$(<"$RUN.log")"

say "srun without PMIx"
LAUNCHER_OPTIONS=--mpi=none submit slurm-srun.sh separate
await 120 left_the_queue
expect_in_log "each would be a job of one rank"
[[ $(job_field ExitCode) == 2:0 && ! -e $RUN ]] || fail "$(<"$RUN.log")"

say "Passed"
