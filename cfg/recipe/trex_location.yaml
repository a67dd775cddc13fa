task: location
character: trex
motion: trex_gaits
tuned_for_hz: 30
initial_weights: trex_walk
max_iterations: 1000
train:
  discount: 0.98
  target_kl: 0.04
  guide_weight: 0
  action_noise: [0.13, 0.08]
  prior:
    gradient_penalty: [200, 20]
