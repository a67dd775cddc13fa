# @package _global_
defaults:
  - override /task: imitate

character: humanoid
motion: deepmimic/spinkick
num_envs: 512
max_samples: 3000000
seed: 1
train:
  actor_learning_rate: 3.0e-4
  prior:
    steps: 2
