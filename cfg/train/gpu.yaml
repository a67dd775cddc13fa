# For a simulator on a GPU, with thousands of environments. A new run there takes it by itself.
train:
  overlap: false # One CUDA stream does both jobs anyway.
  # An iteration takes a fraction of a second, and a save or an evaluation takes several.
  eval_every: 300
  save_every: 1000
  prior:
    batch_size: 2048
  world_model:
    starts: 256
    batch_size: 1024
