#!/usr/bin/env bash
# A sweep on a Slurm cluster that outlives time limits and preemption:
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 scripts/slurm.sh CONFIG DIR [--set ...]
# Use one task for each GPU. `gequiv` must be on PATH, and DIR on a file system that all nodes share.
#SBATCH --job-name=gequiv
#SBATCH --requeue
#SBATCH --signal=TERM@120
#SBATCH --open-mode=append
set -uo pipefail
if [ $# -lt 2 ]; then
  echo "usage: sbatch [options] scripts/slurm.sh CONFIG DIR [gequiv options]" >&2
  exit 2
fi
options=("${@:3}")
[ "${SLURM_NTASKS:-1}" -gt 1 ] && options+=(--distributed)

trap : TERM # the tasks save and stop; this shell must outlive them
srun gequiv sweep "$1" --out "$2" ${options[@]+"${options[@]}"}
status=$?
if [ "$status" -eq 75 ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
