#!/usr/bin/env bash
# Usage: tests/cli/file_systems.sh LOCKSTEP MPIRUN NO_FLOCK_LIBRARY
# Packs, stages, trains, resumes and evaluates where flock fails and the data is mounted read-only.
set -euo pipefail

if [[ ${4:-} != --inside ]]; then
  if ! unshare --map-root-user --mount mount -t tmpfs none /tmp; then
    echo "Skipped: this host allows no mount namespace."
    exit 77
  fi
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  unshare --map-root-user --mount bash "$0" "$@" --inside "$folder"
  exit
fi

# shellcheck source=tests/cli/common.sh
source "$(dirname "$0")/common.sh"
lockstep=$1
on_two=("$2" --allow-run-as-root --oversubscribe --bind-to none -np 2 "$lockstep")
cd "$5"
export LD_PRELOAD=$3 OMP_WAIT_POLICY=passive

make_read_only() {
  mount --bind "$1" "$1"
  mount -o remount,bind,ro "$1"
  expect 1 "" touch "$1/new"
}

write_tiny_task
mkdir tiny
options=(--device cpu --threads 1)
train=(train recipe.yaml "${options[@]}")

if flock recipe.yaml true; then exit 1; fi
make_read_only images
mount -t tmpfs -o size=4k none tiny

expect 2 "choose another folder" "$lockstep" pack images --out images/shards
expect 1 "MiB free" "${on_two[@]}" pack images --out tiny/shards
expect 0 "in 2 shards" "${on_two[@]}" pack images --out shards
make_read_only shards

expect 0 "Done" "$lockstep" "${train[@]}" --data images --cache-dir cache --out plain
expect 1 "another --stage" "$lockstep" "${train[@]}" --data shards --stage tiny --out staged
expect 0 "Staged" "${on_two[@]}" "${train[@]}" --data shards --stage local --out staged --stop-after 2
expect 0 "already staged" "$lockstep" "${train[@]}" --data shards --stage local --out staged
expect 0 "" "$lockstep" diff plain staged
expect 0 "top1" "$lockstep" eval staged "${options[@]}" --data shards --out results.h5

# A copy is verified, and the fault put down to the original.
cp -r shards damaged
sed -i 's/zz/zy/' damaged/train-00000.shard.h5
expect 2 "/damaged/train-00000.shard.h5 is damaged" \
  "$lockstep" bench recipe.yaml "${options[@]}" --data damaged --stage other
expect 0 "" test -z "$(find other -name 'train-*')"
