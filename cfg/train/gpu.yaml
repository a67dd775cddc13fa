# For thousands of environments. A new run takes it when its simulator is on a GPU.
train:
  overlap: false # One CUDA stream does both jobs anyway.
  # An iteration takes a fraction of a second, and a save or an evaluation takes several.
  eval_every: 300
  save_every: 1000
  prior:
    batch_size: 2048
