# shellcheck shell=bash
# What the job scripts share. They take their settings from these variables:
#
#   RECIPE, DATA, RUN   as in `lockstep train RECIPE --data DATA --out RUN`
#   OPTIONS             more options for `lockstep train`, separated by spaces
#   LAUNCHER_OPTIONS    more options for srun or mpirun, likewise
#   NETWORK             the network for all traffic, as 10.0.0.0/24
#   LOCKSTEP            the program; by default the checkout's, or the one installed with this
#   MAX_RETRIES         jobs in a row that may end without a new checkpoint (3)
#   MAX_JOBS            jobs in all (100)
#
# A recipe cuts its batch into lanes, at most 8 unless it says otherwise, and each rank takes whole
# lanes. So a job can have no more ranks than lanes. For 16 ranks, OPTIONS='--set lanes=16'. The
# lanes decide the result and the ranks do not, so choose them for the largest job of the run.

: "${RECIPE:?name a recipe}" "${DATA:?name a dataset}" "${RUN:?name the folder of the run}"
# shellcheck source=jobs/program.sh
source "$(dirname "${BASH_SOURCE[0]}")/program.sh"

read -ra launcher_options <<<"${LAUNCHER_OPTIONS:-}"
read -ra train <<<"${OPTIONS:-}"
if [[ " ${train[*]} " == *" --restart "* ]]; then
  echo "OPTIONS holds --restart, which would start again at every retry. Choose a new RUN." >&2
  exit 2
fi
train=("$LOCKSTEP" train "$RECIPE" --data "$DATA" --out "$RUN" "${train[@]}")

# Unbound, or a rank's threads may all share one core.
mpirun=(mpirun --bind-to none "${launcher_options[@]}")
# A scheduler sends SIGTERM to every process of a job. On that, mpirun and its daemons on the other
# hosts would kill the ranks within two seconds, saved or not. Open MPI 4 reads the first variable
# and 5 the second; both split it at spaces.
if [[ -v SLURM_JOB_ID || -v PBS_JOBID ]]; then
  mpirun=("$LOCKSTEP" shield "${mpirun[@]}")
  shield="${LD_LIBRARY_PATH:+env LD_LIBRARY_PATH=$LD_LIBRARY_PATH }$LOCKSTEP shield"
  if [[ $LOCKSTEP${LD_LIBRARY_PATH:-} != *" "* ]]; then
    export OMPI_MCA_orte_launch_agent="$shield orted" PRTE_MCA_prte_launch_agent="$shield prted"
  fi
fi
for name in PATH LD_LIBRARY_PATH "${!NCCL_@}" "${!HF_@}"; do
  if [[ -v $name ]]; then mpirun+=(-x "$name"); fi
done
if [[ -n ${NETWORK:-} ]]; then
  train+=(--network "$NETWORK")
  # Open MPI 5's daemons refuse the loopback network, and one host needs none between them.
  if [[ $NETWORK != 127.* ]]; then mpirun+=(--mca oob_tcp_if_include "$NETWORK"); fi
fi

# The value of a key of `lockstep status --json`.
reported() {
  { "$LOCKSTEP" status "$RUN" --json 2>/dev/null || true; } |
    sed -n "s/^  \"$1\": \"\{0,1\}\([^\",]*\).*/\1/p"
}

# What tells one job's results from those of the job before it.
last_report() {
  echo "$(reported status) $(reported saved_step) $(reported job_id)"
}

# Kills the launcher a minute after rank 0 has gone. mpirun would go on waiting for a lost host.
end_lingering_launcher() {
  local last_seen=
  while sleep 5 && kill -0 "$launcher"; do
    if [[ -n $(reported holder) ]]; then last_seen=$SECONDS; fi
    if [[ -n $last_seen ]] && ((SECONDS > last_seen + 60)); then kill -KILL "$launcher"; fi
  done
}

# launch COMMAND...: runs the launcher to its end, and sets `code`. Every request to stop reaches it
# as SIGUSR1, which it passes on; on SIGTERM or SIGINT it would kill the ranks before they had saved.
launch() {
  report_before=$(last_report)
  "$@" </dev/null &
  launcher=$!
  end_lingering_launcher &>/dev/null &
  local minder=$!
  trap 'kill -USR1 "$launcher" 2>/dev/null || true' "${go_on_signals[@]}"
  trap 'cancelled=true; kill -USR1 "$launcher" 2>/dev/null || true' TERM INT
  # A signal ends `wait` early.
  while kill -0 "$launcher" 2>/dev/null; do wait "$launcher" || true; done
  code=0
  wait "$launcher" || code=$?
  kill "$minder" 2>/dev/null || true
}
cancelled=false
# Those on which to save, and go on in another job.
go_on_signals=(USR1)

# Says why, forgets the retries, and exits.
finish() {
  rm -f "$RUN/.retries"
  # Ctrl-C also ends the `tee` that the output goes to.
  trap '' PIPE
  echo "$RUN: $2" 2>/dev/null || true
  exit "$1"
}

# Returns if the run needs another job, and exits if not. It goes by the run's status, because
# launchers do not reliably pass on exit code 75.
exit_unless_unfinished() {
  local status step jobs=0 fruitless=0 last_step=0
  status=$(reported status)
  step=$(reported saved_step)

  # A refused job leaves the status as it was, and its folder may be another job's.
  if ((code == 2)); then
    echo "$RUN: the job was refused."
    exit 2
  fi
  # A job that never began leaves an earlier job's "done", though it may have had more to do.
  if [[ $status == "done" ]]; then
    if [[ $(last_report) != "$report_before" ]] || { ((code == 0)) && ! $cancelled; }; then
      finish 0 "done."
    fi
    status=
  fi
  if ((code == 0)) && [[ $status == stopped && $(reported stopped_by) == --stop-after ]]; then
    finish 0 "stopped after step $step, as asked."
  fi
  if $cancelled; then finish 75 "cancelled; the checkpoint is of step ${step:=0}."; fi

  if [[ -f $RUN/.retries ]]; then read -r jobs fruitless last_step <"$RUN/.retries" || true; fi
  jobs=$((jobs + 1))
  fruitless=$((${step:=0} > last_step ? 0 : fruitless + 1))
  if ((fruitless >= ${MAX_RETRIES:-3})); then
    finish 1 "giving up at step $step, after $fruitless jobs in a row saved nothing new."
  fi
  if ((jobs >= ${MAX_JOBS:-100})); then finish 1 "giving up at step $step, after $jobs jobs."; fi
  mkdir -p "$RUN"
  echo "$jobs $fruitless $step" >"$RUN/.retries"
  echo "$RUN: ${status:-not started} with the checkpoint of step $step; going on in another job."
}
