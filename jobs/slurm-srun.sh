#!/usr/bin/env bash
# Usage, from the top of the checkout:
#   RECIPE=inputs/reid/bot-r50.yaml DATA=market RUN=outputs/bot jobs/submit.sh jobs/slurm-srun.sh
# Trains under srun, and requeues until the run is done. jobs/common.sh lists further settings.

# For your site: a rank for each GPU, and --partition or --account if need be.
# Each rank needs one of the recipe's lanes: see jobs/common.sh.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00

#SBATCH --job-name=lockstep
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# For your site: module load openmpi cuda

# shellcheck source=jobs/common.sh
source "${LOCKSTEP_DIR:-$SLURM_SUBMIT_DIR}/jobs/common.sh"

# srun does not inherit --cpus-per-task in all versions. Lockstep reads the time limit from Slurm.
launch srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  "${launcher_options[@]}" "${train[@]}"
exit_unless_unfinished
scontrol requeue "$SLURM_JOB_ID"
