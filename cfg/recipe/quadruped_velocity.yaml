task: velocity
randomisation: robot
character: quadruped
motion: quadruped_gaits
tuned_for_hz: 30
actor_inputs: onboard
max_iterations: 2500
task_weight: 0.5
style_weight: 0.5
engine:
  physics_hz: 120
train:
  discount: 0.98
  hidden: [256, 128]
  episode_seconds: 3
  target_kl: 0.04
  guide_until: 0.3
  guide_kept: 0.08 # the discriminator alone lets the steps grow hasty and wasteful
  follow_weight: [1, 0]
  action_noise: [0.15, 0.06]
  prior:
    window: 4
    learning_rate: 1.0e-3
    gradient_penalty: [20, 3]
