#!/usr/bin/env bash
# Usage, on the first host of HOSTFILE:
#   RECIPE=inputs/reid/bot-r50.yaml DATA=market RUN=outputs/bot jobs/hostfile.sh HOSTFILE
# Trains on plain servers, and starts again after a failure. Ctrl-C saves and stops. HOSTFILE has a
# line "NAME slots=GPUS" for each host. Each needs ssh without a password, and Lockstep and DATA
# under the same paths. jobs/common.sh lists further settings, NETWORK among them, and says how
# many slots a recipe's lanes allow.
set -euo pipefail

hostfile=${1:?name a hostfile}
# shellcheck source=jobs/common.sh
source "$(dirname "$0")/common.sh"

# The launcher gets a process group of its own, so that Ctrl-C reaches this script alone.
set -m
while true; do
  launch "${mpirun[@]}" --hostfile "$hostfile" "${train[@]}"
  exit_unless_unfinished
  # A request to stop during the pause must not wait for another job.
  trap - TERM INT
  sleep "${RETRY_PAUSE:-30}"
done
