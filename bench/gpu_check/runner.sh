# shellcheck shell=bash disable=SC2154  # Its variables are those of gpu_check.sh.
# Runs checks within a time limit, and writes the report.

seconds_per_command=300

# Shows its input, and adds it to the report.
tell() {
  tee -a "$out/report.md"
}

# The same, as a block that Markdown leaves as it is.
tell_verbatim() {
  { echo && sed 's/^/    /' && echo; } | tell
}

out_of_time() {
  [[ -n $deadline ]] && ((SECONDS >= deadline))
}

# check NAME COMMAND...: reports one line, and the end of the log if the command fails.
check() {
  local title=$1 log=$out/${1//[^[:alnum:]]/-}.log began=$SECONDS verdict=ok
  shift
  if out_of_time || ! "$@" >"$log" 2>&1 </dev/null; then verdict=FAILED; fi
  if [[ $verdict == FAILED ]] && out_of_time; then verdict="NO TIME" && ((++unfinished)); fi
  printf -- '- %-8s%4d s  %s\n' "$verdict" $((SECONDS - began)) "$title" | tell
  if [[ $verdict == FAILED ]]; then
    ((++failures))
    tail -n 25 "$log" | tell_verbatim
  fi
}

# Runs a command until the part's time is up, if it has a limit.
until_deadline() {
  if [[ -z $deadline ]]; then
    "$@"
  else
    timeout --foreground --kill-after 10 $((deadline > SECONDS ? deadline - SECONDS : 1)) "$@"
  fi
}

# A hung collective must not hang the script.
limited() {
  until_deadline timeout --foreground --kill-after 10 "$seconds_per_command" "$@"
}

on_ranks() {
  limited mpirun --allow-run-as-root --oversubscribe --bind-to none -np "$@"
}

# record FILE COMMAND...: keeps the command's standard output, a JSON object on each line.
record() {
  limited "${@:2}" >"$1"
}

# figure NAME FILE: the first number that a JSON file gives that name.
figure() {
  grep -m 1 -oP "\"$1\": ?\K[-+.e0-9]+" "$2"
}

describe_host() {
  printf '\n# Lockstep on a GPU host, %s\n' "$(date -u +%FT%RZ)" | tell
  if $rehearsal; then
    printf '\nThis is a rehearsal on %s. No figure below is that of a GPU.\n' "$stand_in" | tell
  fi
  {
    "$lockstep" --version | grep -v ^Recipes:
    if ! $rehearsal; then
      nvidia-smi --query-gpu=name,driver_version,memory.total,memory.used --format=csv
      nvidia-smi topo -m | sed '/^Legend/,$d'
    fi
    echo "$(nproc) cores"
  } 2>&1 | tell_verbatim || true
}
