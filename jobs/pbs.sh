#!/usr/bin/env bash
# Usage, from the top of the checkout:
#   RECIPE=inputs/reid/bot-r50.yaml DATA=market RUN=outputs/bot jobs/submit.sh jobs/pbs.sh
# Trains under mpirun, and submits itself again until the run is done. jobs/common.sh lists further
# settings. Put requests in the lines below: the next job does not get the options given to qsub.

# For your site: a rank for each GPU, and -q or -A if need be. Torque says nodes=2:ppn=4:gpus=4.
# Each rank needs one of the recipe's lanes: see jobs/common.sh.
#PBS -l select=2:ncpus=32:mpiprocs=4:ngpus=4
#PBS -l walltime=04:00:00

#PBS -N lockstep
#PBS -V
#PBS -j oe
#PBS -r y
set -euo pipefail

# For your site: the walltime again, since PBS gives a job no warning; module load openmpi cuda
: "${TIME_LIMIT:=04:00:00}"

# The copy that PBS keeps of the script as it was submitted, edits included.
script=$(realpath "$0")
cd "$PBS_O_WORKDIR"
# shellcheck source=jobs/common.sh
source "${LOCKSTEP_DIR:-.}/jobs/common.sh"

# qsig signals every process of the job, and the login shell that PBS runs this in dies of USR1.
go_on_signals+=(WINCH)

# The node file has a line for each rank.
launch "${mpirun[@]}" --hostfile "$PBS_NODEFILE" -np "$(grep -c . "$PBS_NODEFILE")" \
  "${train[@]}" --time-limit "$TIME_LIMIT"
exit_unless_unfinished
qsub -W "depend=afterany:$PBS_JOBID" ${PBS_O_QUEUE:+-q "$PBS_O_QUEUE"} "$script"
