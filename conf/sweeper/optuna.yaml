# @package _global_
# Optuna proposes the trials. hydra/sweeper=optuna applies this file too.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize # a trial returns the estimate that `maximise` names
    max_failure_rate: 1.0
