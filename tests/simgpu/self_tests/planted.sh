#!/usr/bin/env bash
# Usage: planted.sh PROGRAM
# The simulator must find each of the program's mistakes in any order of work, and nothing once the
# mistake is left out.
set -u
ulimit -c 0
cases=0 failures=0

while read -r name message; do
  ((++cases))
  for seed in 1 2 3; do
    found=$(SIMGPU_SEED=$seed timeout 60 "$1" "$name" 2>&1 || echo "status $?")
    clean=$(SIMGPU_SEED=$seed timeout 60 "$1" "$name" fixed 2>&1 || echo "status $?")
    if [[ $found != *"$message"* || -n $clean ]]; then
      printf '%s with seed %d should give "%s", and gave: %s\nFixed, it gave: %s\n' \
        "$name" "$seed" "$message" "$found" "$clean"
      ((++failures))
    fi
  done
done < <("$1")
echo "$cases mistakes, $failures failures"
((cases > 0 && failures == 0))
