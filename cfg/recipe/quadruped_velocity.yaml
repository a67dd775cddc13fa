# @package _global_
defaults:
  - override /task: velocity
  - override /randomisation: robot

character: quadruped
motion: quadruped_gaits
actor_inputs: onboard
max_samples: 6000000
task_weight: 0.5
style_weight: 0.5
train:
  hidden: [256, 128]
  episode_seconds: 12
  target_kl: 0.03
  guide_until: 0.25
  action_noise: [0.15, 0.06]
  prior:
    gradient_penalty: [200, 10]
