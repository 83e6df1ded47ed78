#!/usr/bin/env bash
#SBATCH --job-name=tqperf
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --time=01:00:00
#
# Runs any tqperf command on a Ray cluster of the job's nodes. With tqperf's environment active:
#   sbatch --nodes=4 infra/batch/tqperf.slurm analyze /lustre/traces --preset dlio
# Schedulers run a copy of this file. To submit from outside the checkout, set TQPERF_BATCH to its folder.
set -euo pipefail
source "${TQPERF_BATCH:-$SLURM_SUBMIT_DIR/infra/batch}/ray-job.sh"

mapfile -t NODES < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
on_node() { exec srun --nodes=1 --ntasks=1 --cpu-bind=none --nodelist="$1" "${@:2}"; }

run_on_ray "$@"
