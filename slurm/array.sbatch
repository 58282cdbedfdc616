#!/bin/bash
# The same job with a seed for each task of an array. The results go to FOLDER/0, FOLDER/1, ...
#   sbatch --array=0-9 --gpus-per-node=1 --cpus-per-task=8 slurm/array.sbatch FOLDER \
#     data.path=rows.parquet data.label=species
#SBATCH --job-name=mdrl-scale
#SBATCH --array=0-4
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

if [[ $# -eq 0 || $1 =~ ^[a-z_.]+= ]]; then
  echo "Name the folder for the results first: sbatch slurm/array.sbatch FOLDER KEY=VALUE ..." >&2
  exit 2
fi

srun --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  mdrl-scale output="$1/$SLURM_ARRAY_TASK_ID" cache="$1/stages" seed="$SLURM_ARRAY_TASK_ID" "${@:2}"
