# @package _global_
# One round of the plain method, with nothing to choose.
defaults:
  - override /embed: mdrl
  - override /graph: knn
  - override /propagate: harmonic

effort: fast
rounds: 1
graph:
  k: 10
