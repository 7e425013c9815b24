# The training loop's settings. Each network's recipe includes them under `training` and changes what it needs.
default:
  epochs: 40
  samples_an_epoch: null
  fewest_samples_an_epoch: 1
  batch_size: 128
  optimizer: adamw
  learning_rate: 0.002
  weight_decay: 0.01
  momentum: 0.9
  schedule: cosine
  clip_norm: 1.0
  keep: last
  patience: null
  precision: auto
  loader_workers: 0
tiny:
  epochs: 2
