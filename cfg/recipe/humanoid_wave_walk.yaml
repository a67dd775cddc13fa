# @package _global_
defaults:
  - override /task: heading

character: humanoid
motion: walk_with_wave
max_samples: 3000000
task:
  min_speed: 1.0
  max_speed: 1.0
task_weight: 0.7 # at this speed, standing still earns 0.78 of the task's reward
style_weight: 0.3
train:
  guide_until: 0.4
