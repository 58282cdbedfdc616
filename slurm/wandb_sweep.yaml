# A W&B sweep. Add your data settings at the end of `command`, then:
#   wandb sweep slurm/wandb_sweep.yaml
#   wandb agent ENTITY/PROJECT/SWEEP_ID      # one agent for each job or node
project: mdrl-scale
method: bayes
run_cap: 30
metric:
  name: estimated_accuracy
  goal: maximize
parameters:
  embed.name:
    values: [identity, mdrl]
  graph.k:
    distribution: q_log_uniform_values
    min: 5
    max: 50
    q: 1
  propagate.name:
    values: [centred, harmonic, poisson, spreading]
command:
  # The agent sets WANDB_RUN_ID only as a trial starts, so a shell names the trial's folder.
  - sh
  - -c
  - exec mdrl-scale "$@" "output=runs/wandb-sweep/$WANDB_RUN_ID"
  - mdrl-scale
  - ${args_no_hyphens}
  - wandb.mode=online
  - cache=runs/wandb-sweep/stages
  # - data.path=rows.csv
  # - data.label=species
