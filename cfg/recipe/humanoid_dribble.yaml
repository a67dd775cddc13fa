task: dribble
character: humanoid
motion: gaits
tuned_for_hz: 30
initial_weights: humanoid_location
max_iterations: 3000
task_weight: 0.8
style_weight: 0.2
train:
  hidden: [256, 128]
  discount: 0.985
  target_kl: 0.04
  guide_weight: 0
  action_noise: [0.14, 0.08]
  prior:
    gradient_penalty: [200, 50]
