#!/usr/bin/env bash
# Usage: cluster/isolated.sh COMMAND [ARGUMENT...]
# Runs a command in a network namespace that has only loopback, so that nothing in it can be
# reached from outside or send anything there. Exits with 77 where it cannot make one.
set -euo pipefail

unshare=(unshare --net)
if ((EUID != 0)); then unshare+=(--map-root-user); fi
if ! "${unshare[@]}" ip link set lo up 2>/dev/null; then
  echo "Cannot make a network namespace: that needs Linux, unshare, ip, and root or user namespaces." >&2
  exit 77
fi
export DMFG_ISOLATED=1
exec "${unshare[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
