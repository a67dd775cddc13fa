task: strike
character: humanoid
motion: gaits_and_punch
tuned_for_hz: 30
initial_weights: humanoid_location
max_iterations: 4200
task_weight: 0.8
style_weight: 0.2
train:
  hidden: [256, 128]
  discount: 0.98
  episode_seconds: 5
  guide_weight: 0.02
  action_noise: [0.15, 0.08]
  prior:
    gradient_penalty: [200, 50]
