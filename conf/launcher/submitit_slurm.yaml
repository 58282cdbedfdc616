# @package _global_
# Each trial is a SLURM job. hydra/launcher=submitit_slurm applies this file too.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    max_num_timeout: 20 # a trial resumes where it stopped, so it may outlast many time limits
    stderr_to_stdout: true
