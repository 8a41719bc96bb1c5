#!/usr/bin/env bash
# A Ray cluster of two nodes on this machine, for trying jobs. Linux only.
#
#   cluster/local.sh start     # prints what to export for `dmfg submit`
#   cluster/local.sh stop
#
# Ray opens most ports of a multi-node cluster on all interfaces. Its token guards them; to close
# them too, work inside `cluster/isolated.sh bash`.
set -euo pipefail

state=${DMFG_CLUSTER_DIR:-${TMPDIR:-/tmp}/dmfg-cluster-$UID}
head_cpus=${DMFG_HEAD_CPUS:-0} # jobs' drivers run here; runners and shards go to the worker
worker_cpus=${DMFG_WORKER_CPUS:-$(nproc)}
head=127.0.0.2 worker=127.0.0.3

repository=$(cd "$(dirname "$0")/.." && pwd)
if [[ -z ${VIRTUAL_ENV-} && -x $repository/.venv/bin/ray ]]; then
  PATH=$repository/.venv/bin:$PATH
fi

# Each node gets a session of its own, by which it is stopped: `ray stop` would end every Ray here.
start_node() {
  local name=$1
  shift
  # In a shared temporary directory, one node would delete a job's files under the other.
  setsid ray start --block --object-store-memory=1000000000 --temp-dir="$state/$name" "$@" \
    </dev/null >"$state/$name.log" 2>&1 &
  echo $! >"$state/$name.session"
  for _ in {1..600}; do
    grep -q "Ray runtime started" "$state/$name.log" && return
    kill -0 $! 2>/dev/null || break
    sleep 0.2
  done
  cat "$state/$name.log" >&2
  stop
  exit 1
}

start() {
  if [[ -e $state/head.session ]]; then
    echo "A cluster was started in $state. Stop it first." >&2
    exit 2
  fi
  mkdir -p "$state"
  chmod 700 "$state"
  # A Ray head asks cloud metadata addresses about the machine unless its home has this file, and
  # sends one ping even with usage statistics off.
  printf 'provider:\n  type: local\n' >"$state/ray_bootstrap_config.yaml"
  export HOME=$state RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1 DMFG_CLUSTER_DIR=$state RAY_worker_niceness=0
  python -c 'import secrets; print(secrets.token_hex(32))' >"$state/token"
  unset RAY_AUTH_TOKEN RAY_ADDRESS
  export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=$state/token
  start_node head --head --node-ip-address=$head --num-cpus="$head_cpus" --dashboard-host=127.0.0.1
  start_node worker --address=$head:6379 --node-ip-address=$worker --num-cpus="$worker_cpus" \
    --dashboard-agent-listen-port=0
  echo "The cluster is up; --address is http://127.0.0.1:8265. To use it:" >&2
  printf 'export RAY_AUTH_TOKEN_PATH=%q\n' "$state/token"
}

stop() {
  local name pid
  for name in worker head; do
    [[ -e $state/$name.session ]] || continue
    for pid in $(ps -o pid= -s "$(cat "$state/$name.session")"); do
      # After a reboot the number may belong to someone else.
      if grep -qsaF "DMFG_CLUSTER_DIR=$state" "/proc/$pid/environ"; then kill -9 "$pid" 2>/dev/null || true; fi
    done
    rm "$state/$name.session"
  done
}

case ${1-} in
  start | stop) "$1" ;;
  *) echo "Usage: $0 start|stop" >&2 && exit 2 ;;
esac
