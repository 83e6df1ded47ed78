#!/usr/bin/env bash
# Starts Ray on a batch job's nodes, runs `tqperf ARGUMENTS` on it, and ends what it started.
#
# The scheduler's job file sources this one and calls `run_on_ray ARGUMENTS`, after defining:
#   NODES      an array of the job's distinct hosts; the job file itself runs on the first
#   on_node    a function: `on_node HOST COMMAND...` replaces its shell with COMMAND on HOST
#
# The job's status is the command's, or 3 if Ray did not start. These variables are optional:
#   TQPERF_BATCH         the folder of the job files, when submitting from outside the checkout
#   TQPERF_RAY_HEAD      the head's address, to pick a network (default: the first node's name)
#   TQPERF_RAY_PORT      its port (default: a free one)
#   TQPERF_RAY_CPUS      each node's logical CPUs (default: the first node's cores, and at least 8)
#   TQPERF_RAY_START_S   the wait for all nodes (default: 300)
#
# Each job has a port, a token and a private temporary folder, and no dashboard or pages of metrics. A job of one node
# listens only on loopback, unless TQPERF_RAY_HEAD is set. With several nodes, Ray's head, raylets, workers and its
# agents' gRPC listen on every interface, since Ray binds no other way. The token guards them, and traffic is not
# encrypted. Ray's other agents and its client server on port 10001 listen on the node's address. So do TransferQueue
# and Mooncake while a command measures, and nothing guards those.

# For `sh -c SCRIPT FOLDER COMMAND...`. Two nodes may share a /tmp, but a folder of somebody else's is refused.
IN_PRIVATE_FOLDER='mkdir -m 700 "$0" 2>/dev/null; [ -O "$0" ] && [ ! -L "$0" ] && exec "$@"; echo "Cannot make $0" >&2; exit 1'

run_on_ray() {
  [ $# -gt 0 ] || { echo "Give the tqperf command to run, such as: analyze TRACES" >&2; return 2; }
  local bin port head node status=0
  bin=$(dirname "$(command -v tqperf)")
  [ -x "$bin/ray" ] || { echo "Activate the environment that has tqperf before submitting." >&2; return 2; }
  port=${TQPERF_RAY_PORT:-$("$bin/python" -c 'import socket; s = socket.socket(); s.bind(("", 0)); print(s.getsockname()[1])')}
  local settings=(RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_worker_niceness=0)
  # Ray's three pages of metrics listen on every interface and ask for no token. --no-monitor closes the autoscaler's.
  # The dashboard's has no switch, but Ray goes on without it if its port is impossible.
  settings+=(RAY_enable_metrics_collection=0 DASHBOARD_METRIC_PORT=-1)
  if [ ${#NODES[@]} -eq 1 ] && [ -z "${TQPERF_RAY_HEAD:-}" ]; then
    # One node needs no network. The variable keeps Ray from replacing this address with the host's outward one.
    head=127.0.0.1
    settings+=(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0)
  else
    head=${TQPERF_RAY_HEAD:-$("$bin/python" -c 'import socket; print(socket.gethostbyname(socket.gethostname()))')}
  fi

  # The submitting folder is shared by all nodes. A file keeps the token out of command lines, which any user can read.
  secrets=$(mktemp -d "$PWD/.tqperf-job.XXXXXX")
  "$bin/python" -c 'import secrets; print(secrets.token_hex(32), end="")' > "$secrets/token"
  # In its default folder Ray would leave this cluster's address, which a later ray.init() on the node would try.
  # It opens its folder to every user, so that lies inside this private one, on every node.
  scratch=$(mktemp -d /tmp/tqperf-ray.XXXXXX)
  started=() joined=()
  trap stop_ray EXIT
  trap 'exit 143' TERM INT

  unset RAY_AUTH_TOKEN
  settings+=("RAY_AUTH_TOKEN_PATH=$secrets/token")
  export "${settings[@]}"
  export RAY_ADDRESS="$head:$port"
  # TransferQueue reserves a logical CPU for each of its actors, so a small node declares more than it has.
  local cpus=${TQPERF_RAY_CPUS:-$(($(nproc) > 8 ? $(nproc) : 8))}
  local start=(/usr/bin/env "${settings[@]}" "PATH=$PATH" "$bin/ray" start --block --num-cpus "$cpus")

  # With this file in its home folder, Ray's head does not ask cloud metadata addresses where it runs. A profiled
  # program's workers need the real home folder.
  local private=()
  echo '{}' > "$secrets/ray_bootstrap_config.yaml"
  [ "$1" = profile ] || private=("HOME=$secrets" "PYTHONUSERBASE=$("$bin/python" -m site --user-base || true)")
  env "${private[@]}" RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    "${start[@]}" --head --node-ip-address "$head" --port "$port" --temp-dir "$scratch/ray" \
    --include-dashboard false --no-monitor >&2 &
  started+=($!)
  wait_for_nodes "$bin/python" 1 || return 3
  for node in "${NODES[@]:1}"; do
    joined+=("$node")
    on_node "$node" /bin/sh -c "$IN_PRIVATE_FOLDER" "$scratch" "${start[@]}" --address "$RAY_ADDRESS" >&2 &
    started+=($!)
  done
  [ ${#NODES[@]} -eq 1 ] || wait_for_nodes "$bin/python" ${#NODES[@]} || return 3

  # In the background, so that the scheduler's signal is handled at once.
  "$bin/tqperf" "$@" &
  started+=($!)
  wait $! || status=$?
  unset 'started[-1]'
  return $status
}

wait_for_nodes() {
  timeout "${TQPERF_RAY_START_S:-300}" "$1" - "$2" "${started[@]}" >&2 <<'PYTHON' && return
import os, socket, sys, time

wanted, *launchers = map(int, sys.argv[1:])
host, _, port = os.environ["RAY_ADDRESS"].rpartition(":")

def wait_until(done):
    while not done():
        if not all(os.path.exists(f"/proc/{pid}") for pid in launchers):
            sys.exit("A Ray node ended while starting.")
        time.sleep(0.5)

def listening():
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0

wait_until(listening)
import ray

ray.init(logging_level="error", log_to_driver=False)
wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) >= wanted)
PYTHON
  echo "Ray did not start on $2 of the job's nodes." >&2
  return 1
}

# Only by process id: `ray stop` would also end other jobs' Ray on a shared node.
stop_ray() {
  local index node
  for ((index = ${#started[@]} - 1; index >= 0; index--)); do
    kill "${started[index]}" 2>/dev/null && wait "${started[index]}" 2>/dev/null || true
  done
  rm -rf "$secrets" "$scratch"
  for node in ${joined[@]+"${joined[@]}"}; do
    on_node "$node" /bin/rm -rf "$scratch" >&2 &
  done
  wait
}

# PBS and LSF pass a job file no arguments. This splits TQPERF_ARGS into ARGUMENTS, with quotes but no expansion.
read_arguments() {
  mapfile -d '' -t ARGUMENTS < <(printf '%s' "${TQPERF_ARGS:-}" | xargs -r printf '%s\0')
}
