# For physics on the CPU and a learner on a GPU. A new run with those devices takes it by itself.
# Samples are then the scarce thing, and larger batches cost no time.
train:
  epochs: 4
  eval_every: 300
  save_every: 300
  prior:
    batch_size: 1024
  world_model:
    starts: 256
    batch_size: 1024
