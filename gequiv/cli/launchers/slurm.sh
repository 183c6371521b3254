#!/usr/bin/env bash
# A sweep on a Slurm cluster that outlives time limits and preemption:
#   gequiv launcher slurm > slurm.sh
#   sbatch --nodes 2 --ntasks-per-node 4 --gpus-per-node 4 slurm.sh CONFIG DIR [--set ...]
# Use one task for each GPU. `gequiv` must be on PATH, and DIR a bucket's URL, or
# on a file system that all nodes share.
# `scancel` saves and ends the job. It also ends after GEQUIV_MAX_RESTARTS restarts (default 100).
# After a cancel or a sudden preemption, the tasks have Slurm's KillWait (30 s by default) to save.
# An attempt that saves nothing ends the job too, but this script cannot see that in a bucket.
#SBATCH --job-name=gequiv
#SBATCH --requeue
#SBATCH --signal=TERM@120
#SBATCH --open-mode=append
set -uo pipefail
if [ $# -lt 2 ]; then
  echo "usage: sbatch [options] slurm.sh CONFIG DIR [gequiv options]" >&2
  exit 2
fi
directory=$2 options=("${@:3}")
[ "${SLURM_NTASKS:-1}" -gt 1 ] && options+=(--distributed)
# From Slurm 22.05 to early 23.11, srun does not inherit --cpus-per-task, and reads this instead.
if [ -n "${SLURM_CPUS_PER_TASK:-}" ]; then
  export SRUN_CPUS_PER_TASK=${SRUN_CPUS_PER_TASK:-$SLURM_CPUS_PER_TASK}
fi

checkpoints() { echo "$directory"/checkpoints/*/[0-9]*; }
end() {
  echo "Not requeued by this script, since $1. The same sbatch command continues the sweep." >&2
  exit "$status"
}

# A warning, of the time limit or of a preemption, reaches only the tasks. This shell gets SIGTERM
# only when Slurm is ending the job. It then waits while the tasks save, and leaves the rest to Slurm.
is_ending=false
trap 'is_ending=true' TERM

before=$(checkpoints)
srun gequiv sweep "$1" --out "$directory" ${options[@]+"${options[@]}"}
status=$?
[ "$status" -eq 75 ] || exit "$status"

job=$(scontrol show job "$SLURM_JOB_ID")
if $is_ending; then
  end "Slurm is ending the job"
elif [[ $directory != *://* && $(checkpoints) == "$before" && $job != *PreemptTime=[0-9]* ]]; then
  end "this attempt saved nothing, and needs a longer --time"
elif [ "${SLURM_RESTART_COUNT:-0}" -ge "${GEQUIV_MAX_RESTARTS:-100}" ]; then
  end "the job has restarted ${SLURM_RESTART_COUNT:-0} times; see GEQUIV_MAX_RESTARTS"
fi
scontrol requeue "$SLURM_JOB_ID"
exit "$status"
