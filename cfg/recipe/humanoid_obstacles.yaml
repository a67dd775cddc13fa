task: obstacles
character: humanoid
motion: deepmimic/run
tuned_for_hz: 30
initial_weights: humanoid_heading
max_iterations: 1850
task_weight: 0.7
style_weight: 0.3
train:
  hidden: [256, 128]
  discount: 0.97
  target_kl: 0.04
  guide_weight: 0
  action_noise: [0.14, 0.08]
  prior:
    gradient_penalty: [200, 50]
