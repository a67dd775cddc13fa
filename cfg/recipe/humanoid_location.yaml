task: location
character: humanoid
motion: gaits
tuned_for_hz: 30
initial_weights: humanoid_heading
max_iterations: 750
task_weight: 0.6
style_weight: 0.4
train:
  hidden: [256, 128]
  discount: 0.98
  guide_weight: 0
  action_noise: [0.13, 0.08]
  prior:
    gradient_penalty: [100, 20]
