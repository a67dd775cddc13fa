# For thousands of environments. A new run takes it when its simulator is on a GPU.
defaults:
  - default

epochs: 4
overlap: false # one stream does both anyway
compile_features: true

prior:
  batch_size: 2048
  replay_size: 400000
