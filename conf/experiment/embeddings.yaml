# @package _global_
# For rows that are already good embeddings: no training, and cosine neighbours.
defaults:
  - override /embed: identity

embed:
  scaling: unit
