# @package _global_
defaults:
  - override /task: strike

character: humanoid
motion: gaits_and_punch
initial_weights: humanoid_location
max_samples: 8000000
task_weight: 0.6
style_weight: 0.4
train:
  hidden: [256, 128]
  discount: 0.98
  episode_seconds: 6
  guide_weight: 0.5
  guide_until: 0.2
  action_noise: [0.13, 0.08]
  prior:
    gradient_penalty: [100, 20]
