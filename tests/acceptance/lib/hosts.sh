# shellcheck shell=bash
# Two hosts on one machine, for root. Each is a network namespace with its own name, interface names
# and folder, and neither has a route to anywhere else. Source this after scripts/common.sh.
#
#   hosts_up                            makes alpha and beta, and removes them when the script exits
#   hosts_link slow 100mbit 1           joins them: RATE and DELAY in ms, each way; 0 for no delay
#   hosts_link fast                     joins them again, as fast as the machine allows
#   on_host alpha COMMAND...            runs there, in its private folder
#   hosts_mpirun 2 PROGRAM ARGUMENT...  starts that many ranks from alpha, half on each host
#
# A host's folder is $hosts_dir/alpha or $hosts_dir/beta from outside, and $hosts_dir/home from
# within. A link's network is ${hosts_network[slow]}. A script with an EXIT trap of its own calls
# hosts_down from it.

declare -A hosts_network=()

hosts_up() {
  if ((EUID != 0)); then
    echo "Network namespaces need root." >&2
    return 1
  fi
  install_packages iproute2 vde-switch vde-wirefilter
  hosts_dir=$(mktemp -d "${TMPDIR:-/tmp}/lockstep-hosts.XXXXXX")
  hosts_prefix=${hosts_dir##*/}
  trap hosts_down EXIT
  trap 'exit 1' INT TERM

  local place
  for place in alpha beta wire; do
    ip netns add "$hosts_prefix-$place"
    ip -n "$hosts_prefix-$place" link set lo up
    mkdir "$hosts_dir/$place"
  done
  mkdir "$hosts_dir/home"

  # Stands in for ssh.
  cat >"$hosts_dir/agent" <<AGENT
#!/bin/sh
host=\$1
shift
exec ip netns exec "$hosts_prefix-\$host" unshare --uts --ipc --mount sh -ec '
  hostname "\$0"
  mount --bind "$hosts_dir/\$0" "$hosts_dir/home"
  mount -t tmpfs none /dev/shm
  cd "$hosts_dir/home"
  mount -t tmpfs none "$hosts_dir/alpha"
  mount -t tmpfs none "$hosts_dir/beta"
  export XDG_CACHE_HOME="$hosts_dir/home/cache"
  exec bash -c "\$1"' "\$host" "\$*"
AGENT
  chmod +x "$hosts_dir/agent"
  # Each host hides the other's folder, so the way into beta starts from this script's mounts.
  printf '#!/bin/sh\nexec nsenter --mount=/proc/%s/ns/mnt "%s" "$@"\n' $$ "$hosts_dir/agent" \
    >"$hosts_dir/enter"
  chmod +x "$hosts_dir/enter"
}

hosts_down() {
  local place pids
  for place in alpha beta wire; do
    mapfile -t pids < <(ip netns pids "$hosts_prefix-$place" 2>/dev/null)
    if ((${#pids[@]} > 0)); then kill -KILL "${pids[@]}" 2>/dev/null || true; fi
    ip netns delete "$hosts_prefix-$place" 2>/dev/null || true
  done
  rm -rf "$hosts_dir"
}

# hosts_link NAME [RATE [DELAY]]: link N is ethN on alpha and enpNs0 on beta.
hosts_link() {
  local name=$1 rate=${2:-} delay=${3:-0} number=${#hosts_network[@]}
  local alpha=$hosts_prefix-alpha beta=$hosts_prefix-beta
  local interfaces=("eth$number" "enp${number}s0") places=("$alpha" "$beta") side
  hosts_network[$name]=10.77.$number.0/24

  if [[ $delay == 0 ]]; then
    ip -n "$alpha" link add "${interfaces[0]}" type veth peer name "${interfaces[1]}" netns "$beta"
  else
    hosts_delay_line "$number" "$delay" "${interfaces[@]}"
  fi
  for side in 0 1; do
    local place=${places[side]} interface=${interfaces[side]}
    ip -n "$place" address add "10.77.$number.$((side + 1))/24" dev "$interface"
    ip -n "$place" link set "$interface" addrgenmode none up
    if [[ -n $rate ]]; then
      tc -n "$place" qdisc add dev "$interface" root tbf rate "$rate" burst 32kb latency 100ms
    fi
  done
  # The kernel takes up to a second to call a new link running.
  for _ in {1..50}; do
    if [[ $(ip -n "$alpha" -brief link && ip -n "$beta" -brief link) != *DOWN* ]]; then return; fi
    sleep 0.1
  done
  echo "The link $name did not come up." >&2
  return 1
}

# Joins two new interfaces through wirefilter, which works on kernels that lack netem.
hosts_delay_line() {
  local number=$1 delay=$2 interfaces=("$3" "$4") hosts=(alpha beta) wire=$hosts_prefix-wire side
  for side in 0 1; do
    local end=$number${hosts[side]}
    ip -n "$wire" link add "veth$end" type veth peer name "${interfaces[side]}" \
      netns "$hosts_prefix-${hosts[side]}"
    ip -n "$wire" tuntap add "tap$end" mode tap
    ip -n "$wire" link add "br$end" up type bridge
    ip -n "$wire" link set "veth$end" master "br$end" up
    ip -n "$wire" link set "tap$end" master "br$end" up
  done

  # wirefilter ends with its input, so it gets a pipe that never does.
  local hub=$hosts_dir/wire/hub$number input=$hosts_dir/wire/input$number
  mkfifo "$input"
  ip netns exec "$wire" vde_switch --daemon --hub --tap "tap${number}alpha" --sock "$hub" \
    </dev/null >>"$hosts_dir/wire/log" 2>&1
  ip netns exec "$wire" setsid -f wirefilter -v "$hub:tap://tap${number}beta" -d "$delay" \
    <>"$input" >>"$hosts_dir/wire/log" 2>&1
}

on_host() {
  "$hosts_dir/agent" "$1" "$(printf '%q ' "${@:2}")"
}

# Further options for mpirun may come before PROGRAM.
hosts_mpirun() {
  local ranks=$1
  on_host alpha mpirun --allow-run-as-root --bind-to none \
    --mca plm_rsh_agent "$hosts_dir/enter" -x OMP_WAIT_POLICY=passive \
    --host "alpha:$(((ranks + 1) / 2)),beta:$((ranks / 2))" -np "$ranks" "${@:2}"
}
