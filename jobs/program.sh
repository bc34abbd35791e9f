# shellcheck shell=bash
# Sets LOCKSTEP to the program's full path. This file is in a checkout, or in share/lockstep/jobs.

top=$(dirname "${BASH_SOURCE[0]}")/..
if [[ -f $top/CMakeLists.txt ]]; then
  : "${LOCKSTEP:=$top/build/lockstep}"
else
  : "${LOCKSTEP:=$top/../../bin/lockstep}"
fi
LOCKSTEP=$(realpath "$LOCKSTEP")
