task: label
output: finished
cache: null
model: null
ids: null
seed: 0
device: cpu
effort: standard
rounds: 2
class_shares: estimate
memory_gb: null
export: true
data:
  path: rows.csv
  label: species
  labels: null
  id: sample
  truth: null
  edges: null
  unlabelled: null
  merge_spellings: true
  features: null
  ignore: null
  categorical: null
  missing: null
  delimiter: null
  decimal: null
  day_first: null
  encoding: null
  header: null
  sheet: null
embed:
  name: auto
  scaling: auto
  join: null
  hidden:
  - 8
  width: 3
  encoder: null
  mining: null
  margin: null
  noise: null
  class_noise: null
  steps: 30
  batch_size: null
  learning_rate: null
  weight_decay: null
  patience: 8
trainer:
  devices: 1
  num_nodes: 1
  mixed_precision: true
  checkpoint_seconds: 60.0
graph:
  name: auto
  k: null
  epsilon: null
  degree: null
  recall: 0.95
  weights: local
  sigma: null
  max_edges: 100000000
  dense_gb: 1.0
  landmarks: 400
propagate:
  name: auto
  alpha: null
  ratio: null
  e: null
  clamp: null
  eta: null
  classifier: extra_trees
  a: null
  gamma: null
  tolerance: 0.0001
  max_iterations: 2000
  trees: 200
  depth: 6
  learning_rate: 0.1
  normalise: null
review:
  rows: 100
  suspects: 100
evaluate:
  labels_per_class:
  - 1
  - 2
  - 5
  - 10
  - 20
  - 50
  draws: 5
wandb:
  mode: disabled
  project: null
  entity: null
  name: null
  group: null
  tags: []
  log_model: false
  log_rows: false
