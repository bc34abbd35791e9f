#!/usr/bin/env bash
# Usage: scripts/private_names.sh FILE...
# Fails if two of these C++ files in one folder give a function in an anonymous namespace the same
# name. A folder's files are compiled together (cmake/Unity.cmake), so one file could call the
# other's overload without any error.
set -euo pipefail

awk '
  /^namespace \{$/ { private = 1 }
  /^\}  \/\/ namespace$/ || FNR == 1 { private = 0 }
  private && /^[A-Za-z[]/ && !/^(struct|class|using|template|static_assert|TEST|INSTANTIATE)/ {
    head = $0
    while (gsub(/<[^<>]*>|\[\[.*\]\]/, "", head)) continue
    if (!match(head, /^[^=({]*[ *&][a-z_0-9]+\(/)) next
    name = substr(head, 1, RLENGTH - 1)
    sub(/.*[ *&]/, "", name)
    folder = FILENAME
    sub(/[^\/]*$/, "", folder)
    if ((folder name) in owner && owner[folder name] != FILENAME) {
      print FILENAME ":" FNR ": " name " is also a private function of " owner[folder name]
      failed = 1
    }
    owner[folder name] = FILENAME
  }
  END { exit failed }
' "$@"
