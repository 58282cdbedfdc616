# Later entries win, and the command line wins over all.
defaults:
  - declared # the defaults of the dataclasses in mdrl_scale/config
  - given # the file named by --config
  - embed: null # these three groups get their options from mdrl_scale/config
  - graph: null
  - propagate: null
  - launcher: null
  - sweeper: null
  - _self_
  - experiment: null
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job:
    name: mdrl-scale
    chdir: false
  sweep:
    dir: ${output}
    subdir: . # each trial claims its own numbered folder
  hydra_logging:
    formatters:
      simple:
        format: "%(message)s"
    loggers:
      alembic: # which Optuna imports
        level: WARNING
