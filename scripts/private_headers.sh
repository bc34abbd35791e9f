#!/usr/bin/env bash
# Usage: scripts/private_headers.sh FILE...
# Fails if one of these files of src/ or include/ includes a header that is private to another part,
# or if a header that others may include needs a private one. See docs/architecture.md.
set -euo pipefail

awk -F '"' '
  FNR == 1 { split(FILENAME, path, "/") }
  /^#include "/ {
    split($2, header, "/")
    if (header[1] == "lockstep" || (path[1] == "src" && header[1] == path[2])) next
    print FILENAME ":" FNR ": " $2 " is private to " header[1]
    failed = 1
  }
  END { exit failed }
' "$@"
