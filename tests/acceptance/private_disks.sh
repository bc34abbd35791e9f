#!/usr/bin/env bash
# Usage: tests/acceptance/private_disks.sh
# As root: trains with jobs/hostfile.sh on two hosts that share no disk and name their interfaces
# differently. Only the first has the recipe and the run; each has the raw dataset, or its shards.
# Then the second host gets other data, a link is slower than the watchdog's bound, and one is cut.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../../scripts/common.sh"
source tests/acceptance/lib/small_run.sh
source tests/acceptance/lib/hosts.sh

script=$PWD/jobs/hostfile.sh
hosts_up
hosts_link fast
hosts_link slow 400kbit
cd "$hosts_dir"
small_dataset alpha/data
small_dataset beta/data
small_dataset beta/other 1
cp -r alpha/data alpha/other
small_recipe alpha/recipe.yaml 40 10 20
printf 'alpha slots=1\nbeta slots=2\n' >alpha/hosts
"$lockstep" pack alpha/data --out alpha/shards --threads 1 >log
cp -r alpha/shards beta/shards

# job LINK DATA RUN [OPTION]...
job() {
  on_host alpha env LOCKSTEP="$lockstep" RECIPE=recipe.yaml NETWORK="${hosts_network[$1]}" \
    DATA="$2" RUN="$3" OPTIONS="--threads 1 --device cpu ${*:4}" MAX_JOBS=1 \
    LAUNCHER_OPTIONS="--mca plm_rsh_agent $hosts_dir/enter -x OMP_WAIT_POLICY" "$script" hosts &>log
}
show() { grep -- "$1" log || fail "no '$1' in: $(<log)"; }
sent() { ip netns exec "$hosts_prefix-alpha" cat "/sys/class/net/$1/statistics/tx_bytes"; }

on_host alpha "$lockstep" train recipe.yaml --data data --out alone --threads 1 --device cpu >log

say "A raw dataset on each host, stopped and resumed"
job fast data raw --stop-after 15 || fail "$(<log)"
job fast data raw || fail "$(<log)"
show "from its own disk"
show "Resuming"
"$lockstep" diff alpha/alone alpha/raw
[[ ! -e beta/raw ]] || fail "the second host wrote a run"
echo "Sent on the chosen link: $(sent eth0) bytes; on the other: $(sent eth1)"
(($(sent eth1) < 10000)) || fail "traffic strayed from NETWORK"

say "Shards on each host"
job fast shards packed || fail "$(<log)"
"$lockstep" diff alpha/alone alpha/packed

say "Other data on the second host"
if job fast other mixed; then fail "it was accepted"; fi
show "differ in their dataset"

say "A link on which a step takes longer than --hang-timeout"
start=$SECONDS
job slow shards crawling --hang-timeout 6 --stop-after 1 || fail "$(<log)"
on_the_wire=$(($(sent eth1) * 8 / 400000))
echo "One step, with $on_the_wire s of sending, in a job of $((SECONDS - start)) s; --hang-timeout 6"
((on_the_wire > 6)) || fail "the link is too fast to show anything"

say "A link that is cut"
job fast shards cut --hang-timeout 5 --set steps=1000000 &
await 60 test -e alpha/cut/checkpoint.h5
ip -n "$hosts_prefix-beta" link set enp0s0 down
start=$SECONDS
await 60 grep -q '^lockstep: ' log
show "on beta"
echo "Said after $((SECONDS - start)) s"
await 120 grep -q 'giving up' log
echo "Ended after $((SECONDS - start)) s"

say "Passed"
