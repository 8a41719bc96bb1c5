#!/usr/bin/env bash
# Starts Ray on the job's nodes, passes its arguments to `dmfg train`, and exits with its status:
#   sbatch cluster/slurm.sh battle --minutes 10 --out /shared/runs/x --set runners=4 --set shards=2
# Activate the environment first. It and --out must be on storage that all nodes share.
#
#SBATCH --job-name=dmfg
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00
# Whole nodes, since Ray uses fixed ports and sizes its object store from the node's memory.
#SBATCH --exclusive
#SBATCH --mem=0
# A lost worker node should not end the job.
#SBATCH --no-kill
# Warns only this script of the time limit, so that Ray is still up while the run saves.
#SBATCH --signal=B:TERM@180
set -euo pipefail

if [[ $# -eq 0 || -z ${SLURM_JOB_ID-} ]]; then
  echo "Usage: sbatch cluster/slurm.sh GAME --out DIR [dmfg train options]" >&2
  exit 2
fi

# A new token for each job. It reaches the other nodes only through the environment.
RAY_AUTH_TOKEN=$(od -An -v -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

cpus=$SLURM_CPUS_PER_TASK
workers=$((SLURM_JOB_NUM_NODES - 1))
port=6379

# One core is kept for the driver. /tmp/ray may belong to another user.
# Slurm ends Ray's processes with the job.
ray start --head --port="$port" --num-cpus=$((cpus - 1)) --include-dashboard=false \
  --temp-dir="/tmp/ray-$SLURM_JOB_ID"
RAY_ADDRESS=$(hostname):$port
export RAY_ADDRESS

if ((workers > 0)); then
  # The last three options keep the other workers going when one is lost.
  srun --nodes="$workers" --ntasks="$workers" --cpus-per-task="$cpus" \
    --exclude="$SLURMD_NODENAME" --export=ALL --kill-on-bad-exit=0 --wait=0 --no-kill \
    ray start --address="$RAY_ADDRESS" --num-cpus="$cpus" --block &
fi

# In the background, because bash runs no trap until a foreground command ends.
dmfg train --set cluster_wait_seconds=120 "$@" &
driver=$!
trap 'signalled=1; kill -TERM "$driver" 2>/dev/null || true' TERM

# A signal ends `wait` early, while the driver is still saving.
signalled=1
while ((signalled)); do
  signalled=0 status=0
  wait "$driver" || status=$?
done
exit "$status"
