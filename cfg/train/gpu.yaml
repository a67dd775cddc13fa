# For thousands of environments. A new run takes it when its simulator is on a GPU.
train:
  epochs: 4
  overlap: false # One CUDA stream does both jobs anyway.
  compile_features: true
  prior:
    batch_size: 2048
    replay_size: 400000
