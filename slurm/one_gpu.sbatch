#!/bin/bash
# One GPU. With the environment that has mdrl-scale active:
#   sbatch slurm/one_gpu.sbatch data.path=rows.parquet data.label=species output=run1
# Options before the script's name replace those below: sbatch --partition=P --mem=64G ...
#SBATCH --job-name=mdrl-scale
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Only what srun starts gets the warning signal. It does not inherit --cpus-per-task.
srun --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  mdrl-scale output="runs/$SLURM_JOB_ID" "$@"
