character: humanoid
motion: walk_with_wave
tuned_for_hz: 30
initial_weights: humanoid_heading
max_iterations: 500
task:
  name: heading
  min_speed: 1.0
  max_speed: 1.0
train:
  discount: 0.98
  guide_until: 0.5
  action_noise: [0.13, 0.08]
  prior:
    gradient_penalty: [100, 20]
