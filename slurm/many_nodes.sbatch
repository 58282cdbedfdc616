#!/bin/bash
# One job across nodes. With the environment that has mdrl-scale active:
#   sbatch --nodes=8 --ntasks-per-node=4 --gpus-per-node=4 --cpus-per-task=8 slurm/many_nodes.sbatch \
#     data.path=features.npy data.labels=labels.npy output=run1
# Give as many GPUs as tasks on a node, or none to run on CPUs.
#SBATCH --job-name=mdrl-scale
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Each task is a rank. srun does not inherit --cpus-per-task.
tasks_per_node=$((SLURM_NTASKS / SLURM_JOB_NUM_NODES))
srun --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  mdrl-scale output="runs/$SLURM_JOB_ID" \
  trainer.num_nodes="$SLURM_JOB_NUM_NODES" trainer.devices="$tasks_per_node" "$@"
